//! The state machine's entry points.

use model::protocol::{FromNode, ToNode};
use model::{NodeId, Now, SessionId, Uptime};

use crate::{Batch, Command, Config, Rejection, Reply, State};

pub struct Core {
    state: State,
}

/// Commit `batches`, in order. Only then publish `state`, send `messages` and answer commands.
#[derive(Debug)]
pub struct Output {
    pub batches: Vec<Batch>,
    pub messages: Vec<(NodeId, ToNode)>,
    pub state: State,
}

impl Core {
    /// Takes the lead. `seed` must be fresh each time, as ids come from it.
    pub fn new(state: State, _config: Config, _seed: u64, _now: Now) -> Self {
        Self { state }
    }

    pub fn command(&mut self, _command: Command, _now: Now) -> Result<Reply, Rejection> {
        Err(Rejection::Invalid { place: "command".into(), reason: "not built yet".into() })
    }

    pub fn receive(&mut self, _message: FromNode, _now: Now) {}

    /// The connection that carried this session has closed. The node keeps its grace period.
    pub fn disconnected(&mut self, _node: NodeId, _session: SessionId) {}

    /// Does a bounded amount of the work that is due.
    pub fn tick(&mut self, _now: Now) {}

    /// When to tick next. It is not in the future while work remains.
    pub fn next_wake(&self) -> Option<Uptime> {
        None
    }

    pub fn take_output(&mut self) -> Output {
        Output { batches: Vec::new(), messages: Vec::new(), state: self.state.clone() }
    }
}
