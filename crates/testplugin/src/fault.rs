//! What a test can make a plugin do wrong.

use model::controller::Code;
use serde::{Deserialize, Serialize};

use crate::state::{State, Store};
use crate::{Call, Method};

/// It meets every call of its method until it is released, unless it is narrowed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Fault {
    method: Method,
    action: Action,
    volume: Option<String>,
    node: Option<String>,
    times: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Action {
    Fail(Code),
    FailAfter(Code),
    HangBefore,
    HangAfter,
    Late,
    DieAfter,
    EchoSecrets,
}

impl Fault {
    fn new(method: Method, action: Action) -> Self {
        Self { method, action, volume: None, node: None, times: None }
    }

    /// The call has no effect. Docker's protocol has no codes, so there any is a plain error.
    pub fn fail(method: Method, code: Code) -> Self {
        Self::new(method, Action::Fail(code))
    }

    /// The call has its effect, and then fails.
    pub fn fail_after(method: Method, code: Code) -> Self {
        Self::new(method, Action::FailAfter(code))
    }

    /// Once released, the call has its effect, even if its caller has gone.
    pub fn hang_before(method: Method) -> Self {
        Self::new(method, Action::HangBefore)
    }

    /// The call has its effect, and its answer waits for the release.
    pub fn hang_after(method: Method) -> Self {
        Self::new(method, Action::HangAfter)
    }

    /// The call has its effect just after its caller has given up.
    pub fn late(method: Method) -> Self {
        Self::new(method, Action::Late)
    }

    /// The call has its effect, and the instance exits without answering.
    pub fn die_after(method: Method) -> Self {
        Self::new(method, Action::DieAfter)
    }

    /// The call fails as [`Code::Invalid`], quoting its secrets and mount flags.
    pub fn echo_secrets(method: Method) -> Self {
        Self::new(method, Action::EchoSecrets)
    }

    pub fn on(self, volume: &str) -> Self {
        Self { volume: Some(volume.into()), ..self }
    }

    /// Only at this node's instance.
    pub fn at(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    pub fn times(self, times: u32) -> Self {
        Self { times: Some(times), ..self }
    }

    pub fn once(self) -> Self {
        self.times(1)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rule {
    fault: Fault,
    met: u32,
    /// How many of those have got as far as the fault.
    pub hits: u32,
    pub is_released: bool,
}

impl State {
    /// The first rule that applies, by its index, which then counts the call.
    pub(crate) fn fault_for(&mut self, call: &Call) -> Option<(usize, Action)> {
        let (index, rule) = self.rules.iter_mut().enumerate().find(|(_, rule)| {
            let Fault { method, volume, node, times, .. } = &rule.fault;
            !rule.is_released
                && *method == call.method
                && volume.as_ref().is_none_or(|volume| *volume == call.volume)
                && node.as_ref().is_none_or(|node| *node == call.node)
                && times.is_none_or(|times| rule.met < times)
        })?;
        rule.met += 1;
        Some((index, rule.fault.action))
    }
}

/// A fault that is in force. Dropping this leaves it so.
pub struct Injected {
    store: Store,
    index: usize,
}

impl Injected {
    pub(crate) fn new(store: &Store, fault: Fault) -> Self {
        let index = store.change(|state| {
            state.rules.push(Rule { fault, met: 0, hits: 0, is_released: false });
            state.rules.len() - 1
        });
        Self { store: store.clone(), index }
    }

    /// How many calls it has held or failed.
    pub fn hits(&self) -> u32 {
        self.store.read().rules[self.index].hits
    }

    /// A fault that strikes after the effect is hit only after the effect.
    #[track_caller]
    pub fn wait_until_hit(&self) {
        let fault = self.store.read().rules.swap_remove(self.index).fault;
        testkit::wait_until(&format!("a call meets {fault:?}"), || self.hits() > 0);
    }

    /// Lets go the calls that it holds, and meets no more.
    pub fn release(&self) {
        self.store.change(|state| state.rules[self.index].is_released = true);
    }
}
