//! What the server remembers of each node's session, and the messages that it owes. None is stored.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use model::protocol::{Assigned, Assignment, ServerMessage, ToNode};
use model::{AllocId, Allocation, ClusterId, Epoch, NodeId, SessionId, Uptime};

use crate::{Config, State};

/// A registration that arrives after this many newer ones is taken for a new one. The node then
/// hears that its real session has ended, and registers again.
const ENDED_SESSIONS_KEPT: usize = 16;

#[derive(Default)]
pub(super) struct Sessions {
    peers: BTreeMap<NodeId, Peer>,
    /// When each ready node is down, unless it is heard from.
    deadlines: BTreeSet<(Uptime, NodeId)>,
    /// What each node with a session has yet to be sent.
    unsent: BTreeMap<NodeId, Unsent>,
    outbox: Vec<(NodeId, ToNode)>,
}

#[derive(Default)]
struct Peer {
    session: Option<Session>,
    /// A late copy of a registration must not restart a sequence that the node has seen part of.
    ended: VecDeque<SessionId>,
    deadline: Option<Uptime>,
}

struct Session {
    id: SessionId,
    assignments: u64,
    /// The number of the newest report that listed strays.
    strays_report: Option<u64>,
}

#[derive(Default)]
struct Unsent {
    changed: BTreeSet<AllocId>,
    forgotten: Vec<AllocId>,
}

impl Sessions {
    pub fn is_current(&self, node: NodeId, id: SessionId) -> bool {
        self.session(node).is_some_and(|session| session.id == id)
    }

    pub fn has_ended(&self, node: NodeId, id: SessionId) -> bool {
        self.peers.get(&node).is_some_and(|peer| peer.ended.contains(&id))
    }

    /// Ends the node's session, and answers the new one with a whole assignment.
    pub fn open(&mut self, node: NodeId, id: SessionId, state: &State, config: &Config) {
        self.end(node);
        let session = Session { id, assignments: 0, strays_report: None };
        self.peers.entry(node).or_default().session = Some(session);
        let changed = state.node_allocations(node).map(|alloc| alloc.id).collect();
        self.assign(node, Unsent { changed, forgotten: Vec::new() }, state, config);
    }

    pub fn end(&mut self, node: NodeId) {
        self.unsent.remove(&node);
        let Some(peer) = self.peers.get_mut(&node) else { return };
        if let Some(session) = peer.session.take() {
            peer.ended.push_front(session.id);
            peer.ended.truncate(ENDED_SESSIONS_KEPT);
        }
    }

    /// Ends the node's session, and tells it so in case it can still hear.
    pub fn dismiss(&mut self, node: NodeId) {
        if let Some(id) = self.session(node).map(|session| session.id) {
            self.send(node, id, ServerMessage::SessionEnded);
        }
        self.end(node);
    }

    /// For a node that is down, and has been removed.
    pub fn forget(&mut self, node: NodeId) {
        self.peers.remove(&node);
    }

    pub fn set_deadline(&mut self, node: NodeId, deadline: Uptime) {
        if let Some(old) = self.peers.entry(node).or_default().deadline.replace(deadline) {
            self.deadlines.remove(&(old, node));
        }
        self.deadlines.insert((deadline, node));
    }

    pub fn next_deadline(&self) -> Option<Uptime> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_overdue(&mut self, now: Uptime) -> Option<NodeId> {
        self.next_deadline().filter(|deadline| *deadline <= now)?;
        self.deadlines.pop_first().map(|(_, node)| node)
    }

    /// Whether this report's list of strays is the newest yet. If so, older ones no longer are.
    pub fn accept_strays(&mut self, node: NodeId, report: u64) -> bool {
        let session = self.peers.get_mut(&node).and_then(|peer| peer.session.as_mut());
        let session = session.filter(|session| session.strays_report < Some(report));
        session.map(|session| session.strays_report = Some(report)).is_some()
    }

    pub fn order_changed(&mut self, alloc: &Allocation) {
        if self.session(alloc.node).is_some() {
            self.unsent.entry(alloc.node).or_default().changed.insert(alloc.id);
        }
    }

    pub fn collected(&mut self, alloc: &Allocation) {
        if self.session(alloc.node).is_some() {
            self.unsent.entry(alloc.node).or_default().forgotten.push(alloc.id);
        }
    }

    pub fn send(&mut self, node: NodeId, session: SessionId, message: ServerMessage) {
        self.outbox.push((node, ToNode { session, message }));
    }

    pub fn send_alive(&mut self, node: NodeId, epoch: Epoch) {
        if let Some(&Session { id, assignments, .. }) = self.session(node) {
            self.send(node, id, ServerMessage::Alive { assignments, epoch });
        }
    }

    /// All that changed for a node since the last call goes into one assignment.
    pub fn take_messages(&mut self, state: &State, config: &Config) -> Vec<(NodeId, ToNode)> {
        for (node, unsent) in mem::take(&mut self.unsent) {
            self.assign(node, unsent, state, config);
        }
        mem::take(&mut self.outbox)
    }

    fn session(&self, node: NodeId) -> Option<&Session> {
        self.peers.get(&node)?.session.as_ref()
    }

    fn assign(&mut self, node: NodeId, unsent: Unsent, state: &State, config: &Config) {
        let Some(Peer { session: Some(session), .. }) = self.peers.get_mut(&node) else { return };
        let allocs = || unsent.changed.iter().filter_map(|id| state.allocation(*id));
        let unended = allocs().filter(|alloc| alloc.holds_resources());
        let versions: BTreeSet<_> = unended.map(|alloc| alloc.job_index).collect();
        let assignment = Assignment {
            cluster: state.cluster().unwrap_or(ClusterId::MIN),
            epoch: state.epoch(),
            index: state.index(),
            sequence: session.assignments,
            heartbeat_interval: config.heartbeat_interval,
            jobs: versions.into_iter().filter_map(|index| state.version(index).cloned()).collect(),
            allocs: allocs().map(|alloc| assigned(alloc)).collect(),
            forgotten: unsent.forgotten,
            claims: Default::default(),
            errands: Default::default(),
        };
        session.assignments += 1;
        let id = session.id;
        self.send(node, id, ServerMessage::Assignment(assignment));
    }
}

fn assigned(alloc: &Allocation) -> Assigned {
    Assigned {
        id: alloc.id,
        slot: alloc.slot.clone(),
        create_index: alloc.stamps.create_index,
        job_index: alloc.job_index,
        grant: alloc.grant.clone(),
        stop: alloc.stop,
        status: alloc.status.clone(),
        needed_by: Default::default(),
    }
}
