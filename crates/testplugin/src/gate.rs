//! What every call passes through: the journal, the rule of one call at a time, and the faults.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use model::PluginRole;
use model::controller::Code;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::fault::Action;
use crate::state::{State, Store};
use crate::{Call, Method, Outcome};

const POLL: Duration = Duration::from_millis(10);
/// How long the news that a caller has gone may lag behind its next call.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) enum Refusal {
    /// The caller has broken the protocol.
    Violation(String),
    Failure(Code, String),
}

pub(crate) type Verdict<T> = Result<T, Refusal>;

/// Refuses the call as a violation if `is_broken`.
pub(crate) fn forbid(is_broken: bool, rule: &str) -> Verdict<()> {
    if is_broken { Err(Refusal::Violation(rule.into())) } else { Ok(()) }
}

pub(crate) fn fail<T>(code: Code, reason: impl ToString) -> Verdict<T> {
    Err(Refusal::Failure(code, reason.to_string()))
}

impl From<linux::Error> for Refusal {
    fn from(error: linux::Error) -> Self {
        Self::Failure(Code::Internal, error.to_string())
    }
}

/// A call that is under way.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Flight {
    number: u64,
    call: Call,
    /// Its instance holds a lock on this for as long as it lives.
    lifeline: PathBuf,
}

impl Flight {
    /// The controller, and each node, may have one call on a volume.
    fn is_in_way_of(&self, call: &Call) -> bool {
        let side = |call: &Call| call.method.is_for_node().then(|| call.node.clone());
        self.call.volume == call.volume && side(&self.call) == side(call)
    }

    fn is_alive(&self) -> bool {
        File::open(&self.lifeline).is_ok_and(|file| file.try_lock_shared().is_err())
    }
}

/// An undoing that has begun, and whose caller has not been told that it is done.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Undo {
    method: Method,
    volume: String,
    node: String,
    place: String,
}

impl Undo {
    fn of(call: &Call) -> Option<Self> {
        let (node, place) = match call.method {
            Method::Detach => (call.place.clone(), String::new()),
            Method::Unstage | Method::Unpublish => (call.node.clone(), call.place.clone()),
            _ => return None,
        };
        Some(Self { method: call.method, volume: call.volume.clone(), node, place })
    }

    fn forbids(&self, call: &Call) -> bool {
        let is_here = self.node == call.node;
        self.volume == call.volume
            && match (self.method, call.method) {
                (Method::Detach, Method::Attach) => self.node == call.place,
                (Method::Detach | Method::Unstage, Method::Stage | Method::Publish) => is_here,
                (Method::Unpublish, Method::Publish) => is_here && self.place == call.place,
                _ => false,
            }
    }

    pub fn is_by(&self, node: &str) -> bool {
        self.method.is_for_node() && self.node == node
    }
}

/// One running plugin.
pub(crate) struct Instance {
    pub store: Store,
    pub role: PluginRole,
    pub node: String,
    lifeline: PathBuf,
    _lock: File,
}

/// What is known of a call before it is looked at.
pub(crate) struct Arrival {
    pub method: Method,
    pub volume: String,
    pub place: String,
    /// Its secrets and mount flags, for [`Action::EchoSecrets`].
    pub confidences: String,
}

impl Instance {
    pub fn new(store: Store, role: PluginRole, node: String) -> Self {
        let lifeline = store.0.join("instances").join(uuid::Uuid::new_v4().to_string());
        fs::create_dir_all(lifeline.parent().unwrap()).unwrap();
        let lock = File::create(&lifeline).unwrap();
        lock.lock().unwrap();
        Self { store, role, node, lifeline, _lock: lock }
    }

    /// As in a real plugin, the work goes on when its caller leaves.
    pub async fn serve<T: Send + 'static>(
        self: &Arc<Self>,
        Arrival { method, volume, place, confidences }: Arrival,
        effect: impl FnOnce(&Self, &mut State) -> Verdict<T> + Send + 'static,
    ) -> Verdict<T> {
        let call = Call { method, volume, node: self.node.clone(), place, outcome: None };
        let number = self.store.change(|state| {
            let boot = linux::boot_id().unwrap();
            if state.boots.insert(self.node.clone(), boot).is_some_and(|last| last != boot) {
                state.lose_mounts_of(&self.node);
            }
            self.store.note_arrival(&call)
        });
        let mut caller = Caller { store: &self.store, number, is_answered: false };
        let (sender, receiver) = oneshot::channel();
        let instance = self.clone();
        std::thread::spawn(move || {
            let verdict = instance
                .admit(number, &call)
                .and_then(|fault| instance.carry_out(number, fault, confidences, effect));
            instance.conclude(number, &call, &verdict);
            drop(sender.send(verdict));
        });
        let verdict = receiver.await.unwrap();
        caller.is_answered = true;
        verdict
    }

    /// Returns the fault that the call meets.
    fn admit(&self, number: u64, call: &Call) -> Verdict<Option<(usize, Action)>> {
        loop {
            let admitted = self.store.change(|state| {
                if !call.method.is_read_only() && !call.volume.is_empty() {
                    state.flights.retain(Flight::is_alive);
                    if let Some(other) = state.flights.iter().find(|it| it.is_in_way_of(call)) {
                        return Err(other.clone());
                    }
                    let lifeline = self.lifeline.clone();
                    state.flights.push(Flight { number, call: call.clone(), lifeline });
                }
                if let Some(undo) = state.undoing.iter().find(|undo| undo.forbids(call)) {
                    let rule = format!("an interrupted {:?} must be finished first", undo.method);
                    return Ok(Err(Refusal::Violation(rule)));
                }
                // A Docker plugin never says that a repeat is done.
                state.undoing.extend(Undo::of(call).filter(|_| !state.is_docker));
                Ok(Ok(state.fault_for(call)))
            });
            match admitted {
                Ok(verdict) => return verdict,
                Err(other) => self.give_way(number, &other)?,
            }
        }
    }

    fn give_way(&self, number: u64, other: &Flight) -> Verdict<()> {
        let patience = Instant::now() + GRACE;
        let is_excused = |state: &State| {
            [other.number, number].iter().any(|it| state.abandoned.contains(it))
                || !other.is_alive()
        };
        self.wait_until(|state| is_excused(state) || Instant::now() > patience);
        let state = self.store.read();
        let clash = format!("a {:?} of the volume is under way", other.call.method);
        forbid(!is_excused(&state), &clash)?;
        if !state.is_docker {
            return fail(Code::Aborted, clash);
        }
        // Docker's protocol has no way to say "later", so its plugins queue on a lock.
        self.wait_until(|state| !state.flights.contains(other) || !other.is_alive());
        Ok(())
    }

    fn carry_out<T>(
        &self,
        number: u64,
        fault: Option<(usize, Action)>,
        confidences: String,
        effect: impl FnOnce(&Self, &mut State) -> Verdict<T>,
    ) -> Verdict<T> {
        let apply = || self.store.change(|state| effect(self, state));
        let Some((rule, action)) = fault else { return apply() };
        let hit = || self.store.change(|state| state.rules[rule].hits += 1);
        let is_released = |state: &State| state.rules[rule].is_released;
        if let Action::FailAfter(_) | Action::HangAfter | Action::DieAfter = action {
            let answer = apply()?;
            hit();
            match action {
                Action::FailAfter(code) => return fail(code, "an injected fault"),
                Action::DieAfter => std::process::exit(1),
                _ => self.wait_until(is_released),
            }
            return Ok(answer);
        }
        hit();
        match action {
            Action::Fail(code) => return fail(code, "an injected fault"),
            Action::EchoSecrets => return fail(Code::Invalid, format!("cannot use {confidences}")),
            Action::Late => self.wait_until(|it| is_released(it) || it.abandoned.contains(&number)),
            _ => self.wait_until(is_released),
        }
        apply()
    }

    fn conclude<T>(&self, number: u64, call: &Call, verdict: &Verdict<T>) {
        self.store.change(|state| {
            state.flights.retain(|flight| flight.number != number);
            if let (Ok(_), Some(undo)) = (verdict, Undo::of(call))
                && !state.abandoned.contains(&number)
            {
                state.undoing.remove(&undo);
            }
            if let Err(Refusal::Violation(rule)) = verdict {
                let Call { method, volume, node, place, .. } = call;
                state
                    .violations
                    .push(format!("{method:?} of {volume:?} at {node} {place}: {rule}"));
            }
        });
        let outcome = match verdict {
            Ok(_) => Outcome::Done,
            Err(Refusal::Failure(code, _)) => Outcome::Failed(*code),
            Err(Refusal::Violation(_)) => Outcome::Violation,
        };
        // Only now, so that a test that has seen the outcome finds the state to match.
        self.store.change(|_| self.store.note_outcome(number, outcome));
    }

    fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        while !condition(&self.store.read()) {
            std::thread::sleep(POLL);
        }
    }
}

/// The server drops a call's future when its caller hangs up or its deadline passes.
struct Caller<'a> {
    store: &'a Store,
    number: u64,
    is_answered: bool,
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.store.change(|state| state.abandoned.insert(self.number));
        }
    }
}
