//! The node's side of its talk with the server: registering, heartbeats, and which orders count.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use model::protocol::{Assignment, FromNode, NodeMessage, ServerMessage, ToNode};
use model::{AllocId, ClusterId, Epoch, Index, NodeInfo, SessionId, Uptime};

use crate::Position;

/// A registration that goes unanswered is made anew, ever less often, so that a slow server is not
/// outrun. The longest wait is still short of the time that it takes to be marked down.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_PATIENCE: Duration = Duration::from_secs(16);

/// Something that an operator should hear of.
#[derive(Debug, Clone, PartialEq)]
pub enum Notice {
    Registered { cluster: ClusterId },
    Refused { reason: String },
    Moved { from: ClusterId, to: ClusterId },
    ForeignAssignment { ours: ClusterId, theirs: ClusterId },
    OldAssignment { ours: Position, theirs: Position },
}

impl Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registered { cluster } => write!(f, "registered with cluster {cluster}"),
            Self::Refused { reason } => write!(f, "the server refused this node: {reason}"),
            Self::Moved { from, to } => {
                write!(f, "moving from cluster {from} to {to}, on an operator's order")
            }
            Self::ForeignAssignment { ours, theirs } => {
                write!(f, "ignoring orders from cluster {theirs}: this node belongs to {ours}")
            }
            Self::OldAssignment { ours, theirs } => write!(
                f,
                "ignoring orders of epoch {} and index {}: this node has obeyed epoch {} and index {}",
                theirs.epoch.0, theirs.index, ours.epoch.0, ours.index
            ),
        }
    }
}

/// What a message from the server comes to.
pub(super) enum Heard {
    Assignment(Assignment, Position),
    Renewed { sent_at: Uptime },
    Confirmed(u64),
    Invited { from: ClusterId, to: Position },
    Notice(Notice),
}

pub(super) struct Session {
    info: Arc<NodeInfo>,
    id: SessionId,
    stage: Stage,
    patience: Duration,
    position: Option<Position>,
    /// The cluster that the host's traces name, where the ledger is lost.
    traced_cluster: Option<ClusterId>,
    /// How often leases are renewed, while there are any.
    renewal_interval: Option<Duration>,
    /// When that was last asked for in this session.
    renewal_sent_at: Option<Uptime>,
    /// The server has refused the node as another cluster's, and has yet to be told what it runs.
    owes_petition: bool,
    /// It has been invited, and does not register until the ledger has its new cluster.
    is_moving: bool,
    pub outgoing: Vec<FromNode>,
}

#[derive(Debug, Clone, Copy)]
enum Stage {
    Disconnected,
    Registering { retry_at: Uptime },
    Open { next_sequence: u64, interval: Duration, heartbeat_at: Uptime },
}

impl Session {
    pub fn new(
        info: Arc<NodeInfo>,
        id: SessionId,
        position: Option<Position>,
        traced_cluster: Option<ClusterId>,
    ) -> Self {
        let (stage, patience, outgoing) = (Stage::Disconnected, FIRST_PATIENCE, Vec::new());
        Self {
            renewal_interval: None,
            renewal_sent_at: None,
            owes_petition: false,
            is_moving: false,
            info,
            id,
            stage,
            patience,
            position,
            traced_cluster,
            outgoing,
        }
    }

    /// How often the server wants to hear from the node, if a session is open.
    pub fn interval(&self) -> Option<Duration> {
        match self.stage {
            Stage::Open { interval, .. } => Some(interval),
            _ => None,
        }
    }

    fn cluster(&self) -> Option<ClusterId> {
        self.position.map(|position| position.cluster).or(self.traced_cluster)
    }

    /// With no ledger and nothing running, nothing is left that ties the node to its old cluster.
    pub fn forget_traced_cluster(&mut self, now: Uptime) {
        let forgot = self.traced_cluster.take().is_some() && self.position.is_none();
        if forgot && matches!(self.stage, Stage::Registering { .. }) {
            self.connected(now);
        }
    }

    pub fn connected(&mut self, now: Uptime) {
        self.patience = FIRST_PATIENCE;
        self.register(now);
    }

    /// The node registers anew if that is news.
    pub fn describe_node(&mut self, info: &NodeInfo, now: Uptime) {
        let info = Arc::new(NodeInfo { secret: self.info.secret, ..info.clone() });
        let is_news = std::mem::replace(&mut self.info, info) != self.info;
        if is_news && !matches!(self.stage, Stage::Disconnected) {
            self.connected(now);
        }
    }

    pub fn disconnected(&mut self) {
        self.stage = Stage::Disconnected;
    }

    /// Whatever is still on its way for the session so far is ignored from now on.
    fn leave_session(&mut self) {
        (self.renewal_sent_at, self.owes_petition) = (None, false);
        self.id = SessionId::from_u128(self.id.as_u128().wrapping_add(1));
    }

    fn register(&mut self, now: Uptime) {
        self.leave_session();
        self.stage = Stage::Registering { retry_at: now + self.patience };
        self.patience = (self.patience * 2).min(LONGEST_PATIENCE);
        if !self.is_moving {
            self.send(NodeMessage::Register { info: self.info.clone(), cluster: self.cluster() });
        }
    }

    pub fn petition(&mut self, work: impl FnOnce() -> BTreeSet<AllocId>) {
        let is_due = std::mem::take(&mut self.owes_petition)
            && matches!(self.stage, Stage::Registering { .. });
        if let Some(cluster) = self.cluster().filter(|_| is_due) {
            self.send(NodeMessage::Petition { info: self.info.clone(), cluster, work: work() });
        }
    }

    /// No epoch or index of the old cluster's says anything of the new one's.
    fn begin_move(&mut self, from: ClusterId, cluster: ClusterId) -> Heard {
        let to = Position { cluster, epoch: Epoch(0), index: Index(0) };
        self.leave_session();
        (self.position, self.is_moving) = (Some(to), true);
        Heard::Invited { from, to }
    }

    /// The ledger has the node's position.
    pub fn position_saved(&mut self, now: Uptime) {
        if std::mem::take(&mut self.is_moving) && matches!(self.stage, Stage::Registering { .. }) {
            self.connected(now);
        }
    }

    pub fn send(&mut self, message: NodeMessage) {
        self.outgoing.push(FromNode { node: self.info.id, session: self.id, message });
    }

    pub fn wake_at(&self) -> Option<Uptime> {
        match self.stage {
            Stage::Disconnected => None,
            Stage::Registering { retry_at } => Some(retry_at),
            Stage::Open { heartbeat_at, .. } => {
                Some(self.renewal_due().map_or(heartbeat_at, |due| due.min(heartbeat_at)))
            }
        }
    }

    fn renewal_due(&self) -> Option<Uptime> {
        Some(self.renewal_sent_at? + self.renewal_interval?.min(self.interval()?))
    }

    /// A renewal does for a heartbeat too.
    pub fn renew_every(&mut self, renewal_interval: Option<Duration>, now: Uptime) {
        self.renewal_interval = renewal_interval;
        let is_due = renewal_interval.is_some() && self.renewal_due().is_none_or(|due| due <= now);
        if let (true, Stage::Open { interval, heartbeat_at, .. }) = (is_due, &mut self.stage) {
            *heartbeat_at = now + *interval;
            self.renewal_sent_at = Some(now);
            self.send(NodeMessage::Renew { sent_at: now });
        }
    }

    pub fn tick(&mut self, now: Uptime) {
        match &mut self.stage {
            Stage::Registering { retry_at } if *retry_at <= now => self.register(now),
            Stage::Open { interval, heartbeat_at, .. } if *heartbeat_at <= now => {
                *heartbeat_at = now + *interval;
                self.send(NodeMessage::Heartbeat);
            }
            _ => {}
        }
    }

    pub fn receive(&mut self, message: ToNode, now: Uptime) -> Option<Heard> {
        let expected = match self.stage {
            _ if message.session != self.id => return None,
            Stage::Disconnected => return None,
            Stage::Registering { .. } => 0,
            Stage::Open { next_sequence, .. } => next_sequence,
        };
        // A sequence belongs to the leader that began it.
        let is_new_leader =
            |epoch| expected > 0 && self.position.is_some_and(|at| epoch > at.epoch);
        let is_out_of_step = match message.message {
            ServerMessage::Assignment(assignment) if is_new_leader(assignment.epoch) => true,
            ServerMessage::Assignment(assignment) if assignment.sequence == expected => {
                return Some(self.judge(assignment, now));
            }
            // Only with every assignment so far does the node know what it is still to run.
            ServerMessage::Renewed { sent_at, assignments, epoch }
                if assignments == expected && self.position.is_some_and(|at| at.epoch == epoch) =>
            {
                return Some(Heard::Renewed { sent_at });
            }
            ServerMessage::Confirmed { report } => return Some(Heard::Confirmed(report)),
            ServerMessage::Refused { reason, is_foreign } => {
                self.owes_petition = is_foreign;
                return Some(Heard::Notice(Notice::Refused { reason }));
            }
            // A node that has a session with its own cluster listens to no other.
            ServerMessage::Invitation { from, to } => {
                let is_apt = expected == 0 && from != to && self.cluster() == Some(from);
                return is_apt.then(|| self.begin_move(from, to));
            }
            ServerMessage::Assignment(assignment) => assignment.sequence > expected,
            ServerMessage::Alive { assignments, epoch }
            | ServerMessage::Renewed { assignments, epoch, .. } => {
                assignments > expected || is_new_leader(epoch)
            }
            ServerMessage::SessionEnded => true,
        };
        if is_out_of_step && expected > 0 {
            self.register(now);
        }
        None
    }

    fn judge(&mut self, assignment: Assignment, now: Uptime) -> Heard {
        let Assignment { cluster, epoch, index, heartbeat_interval: interval, .. } = assignment;
        let theirs = Position { cluster, epoch, index };
        let objection = match (self.cluster(), self.position) {
            (Some(ours), _) if ours != cluster => {
                Some(Notice::ForeignAssignment { ours, theirs: cluster })
            }
            (_, Some(ours)) if (epoch, index) < (ours.epoch, ours.index) => {
                Some(Notice::OldAssignment { ours, theirs })
            }
            _ => None,
        };
        if let Some(notice) = objection {
            self.leave_session();
            if matches!(self.stage, Stage::Open { .. }) {
                self.stage = Stage::Registering { retry_at: now + self.patience };
            }
            return Heard::Notice(notice);
        }
        let heartbeat_at = match self.stage {
            Stage::Open { heartbeat_at, .. } => heartbeat_at,
            _ => now + interval,
        };
        self.stage = Stage::Open { next_sequence: assignment.sequence + 1, interval, heartbeat_at };
        self.patience = FIRST_PATIENCE;
        self.position = Some(theirs);
        Heard::Assignment(assignment, theirs)
    }
}
