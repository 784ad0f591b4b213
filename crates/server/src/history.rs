//! The latest durable state, and the few before it from which events are told.
//!
//! States share all that did not change between them, so keeping one costs what its commit wrote.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use control::State;
use model::Index;
use tokio::sync::watch;

use crate::lock;
use crate::meter::Meter;

/// The changed keys that are kept for each transition of the depth, on average. Each holds a few KiB
/// that the latest state does not share, and a sync of a busy server has thousands.
const CHANGES_PER_TRANSITION: usize = 256;

/// The one way in which a state becomes visible. Its last clone's end tells that the server has
/// stopped.
#[derive(Clone)]
pub(crate) struct Publisher {
    latest: watch::Sender<State>,
    history: History,
    pub meter: Meter,
}

impl Publisher {
    /// It remembers `depth` transitions, or fewer if they are large.
    pub fn new(state: State, depth: usize) -> Self {
        let history = History { states: Arc::default(), depth };
        history.push(state.clone(), 0);
        Self { latest: watch::Sender::new(state), history, meter: Meter::default() }
    }

    /// `changes` counts the keys in which it may differ from the last.
    pub fn publish(&self, state: State, changes: usize) {
        self.history.push(state.clone(), changes);
        self.latest.send_replace(state);
    }

    pub fn latest(&self) -> State {
        self.latest.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<State> {
        self.latest.subscribe()
    }

    pub fn history(&self) -> History {
        self.history.clone()
    }
}

/// A state is here before anyone who watches the server is woken for it.
#[derive(Clone)]
pub struct History {
    /// By rising index, and never empty.
    states: Arc<Mutex<VecDeque<Kept>>>,
    depth: usize,
}

struct Kept {
    state: State,
    /// Counts the keys that were changed on the way to it, since the server started.
    changes: usize,
}

/// What one sync changed.
pub struct Transition {
    pub before: State,
    pub after: State,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the changes after index {0} are no longer kept")]
pub struct Overtaken(Index);

impl History {
    pub fn is_kept(&self) -> bool {
        self.depth > 0
    }

    /// The index nearest to `wanted` after which all transitions can be had.
    pub fn nearest(&self, wanted: Index) -> Index {
        let states = lock(&self.states);
        let index = |kept: Option<&Kept>| kept.map_or(wanted, |kept| kept.state.index());
        wanted.clamp(index(states.front()), index(states.back()))
    }

    /// The first that ends later than `seen`, if there is one yet.
    pub fn after(&self, seen: Index) -> Result<Option<Transition>, Overtaken> {
        let states = lock(&self.states);
        let next = states.partition_point(|kept| kept.state.index() <= seen);
        let before = next.checked_sub(1).and_then(|it| states.get(it)).ok_or(Overtaken(seen))?;
        let transition =
            |after: &Kept| Transition { before: before.state.clone(), after: after.state.clone() };
        Ok(states.get(next).map(transition))
    }

    fn push(&self, state: State, changes: usize) {
        let mut states = lock(&self.states);
        let (kept, changes) = match states.back() {
            Some(last) if last.state.index() == state.index() => return,
            Some(Kept { state: last, changes: earlier })
                if last.cluster() == state.cluster() && last.index() < state.index() =>
            {
                // The newest transition is not counted, so that one large one evicts nobody at once.
                let most = self.depth.saturating_mul(CHANGES_PER_TRANSITION);
                let too_old = states.partition_point(|kept| earlier - kept.changes > most);
                ((states.len() - too_old).min(self.depth), earlier + changes)
            }
            // A first load is not news.
            _ => (0, 0),
        };
        let surplus = states.len() - kept;
        let evicted: Vec<_> = states.drain(..surplus).collect();
        states.push_back(Kept { state, changes });
        // Freeing what only an old state held can take a while.
        drop(states);
        drop(evicted);
    }
}
