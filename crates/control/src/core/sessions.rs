//! What the server remembers of each node's session, and the messages that it owes. None is stored.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use model::protocol::{Assignment, ClaimOrder, Errand, Permit, ServerMessage, ToNode};
use model::{
    AllocId, Allocation, Claim, ClaimId, ClusterId, Epoch, ErrandId, Index, NodeId, SessionId,
    Uptime,
};

use super::assignment::{assigned, claim_order, job_for_nodes};
use super::timers::Timers;
use crate::{Config, State};

/// A registration that arrives after this many newer ones is taken for a new one. The node then
/// hears that its real session has ended, and registers again.
const ENDED_SESSIONS_KEPT: usize = 16;

#[derive(Default)]
pub(super) struct Sessions {
    peers: BTreeMap<NodeId, Peer>,
    /// When each ready node is down, unless it is heard from.
    pub deadlines: Timers<NodeId, Uptime>,
    /// What each node with a session has yet to be sent.
    unsent: BTreeMap<NodeId, Unsent>,
    /// The plugins' allocations that are stopping, each with what it was last told it is needed by.
    stopping_plugins: BTreeMap<AllocId, Option<String>>,
    /// The commit at which that was last looked at.
    plugins_checked: Index,
    pub plugin_checks: u64,
    outbox: Vec<(NodeId, ToNode)>,
}

#[derive(Default)]
struct Peer {
    session: Option<Session>,
    /// A late copy of a registration must not restart a sequence that the node has seen part of.
    ended: VecDeque<SessionId>,
    /// Under which it last petitioned, unless it has registered since.
    petition: Option<SessionId>,
    /// Those that it has not answered.
    errands: BTreeMap<ErrandId, Errand>,
}

struct Session {
    id: SessionId,
    assignments: u64,
    /// The number of the newest report on each topic.
    newest: BTreeMap<Topic, u64>,
    /// The reason that each withheld claim was last sent with.
    withheld: BTreeMap<ClaimId, Option<String>>,
}

impl Session {
    /// Takes note that the order is sent, unless it only repeats why its claim is withheld.
    fn is_news(&mut self, order: &ClaimOrder) -> bool {
        let why = match &order.permit {
            Permit::Withheld(why) => why.clone(),
            Permit::Suspended(why) => Some(why.clone()),
            Permit::Granted(_) => {
                self.withheld.remove(&order.id);
                return true;
            }
        };
        self.withheld.insert(order.id.clone(), why.clone()) != Some(why)
    }
}

/// Something of which only a node's last word counts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Strays,
    Plugins,
    Claim(ClaimId),
}

#[derive(Default)]
struct Unsent {
    changed: BTreeSet<AllocId>,
    forgotten: Vec<AllocId>,
    claims: BTreeSet<ClaimId>,
    errands: Vec<ErrandId>,
    has_unwanted: bool,
}

impl Sessions {
    pub fn is_current(&self, node: NodeId, id: SessionId) -> bool {
        self.session(node).is_some_and(|session| session.id == id)
    }

    pub fn is_open(&self, node: NodeId) -> bool {
        self.session(node).is_some()
    }

    pub fn has_ended(&self, node: NodeId, id: SessionId) -> bool {
        self.peers.get(&node).is_some_and(|peer| peer.ended.contains(&id))
    }

    /// Ends the node's session, and answers the new one with a whole assignment.
    pub fn open(&mut self, node: NodeId, id: SessionId, state: &State, config: &Config) {
        self.end(node);
        let session =
            Session { id, assignments: 0, newest: BTreeMap::new(), withheld: BTreeMap::new() };
        let peer = self.peers.entry(node).or_default();
        peer.ended.extend(peer.petition.take());
        peer.session = Some(session);
        let changed = state.node_allocations(node).map(|alloc| alloc.id).collect();
        let claims = state.node_claims(node).map(|claim| claim.id.clone()).collect();
        let errands = self.errands(node).collect();
        self.assign(
            node,
            Unsent { changed, forgotten: Vec::new(), claims, errands, has_unwanted: true },
            state,
            config,
        );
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

    /// Whether this report is the newest yet on a topic. If so, older ones no longer are.
    pub fn is_newest(&mut self, node: NodeId, topic: Topic, report: u64) -> bool {
        let session = self.session_mut(node);
        let session = session.filter(|session| session.newest.get(&topic) < Some(&report));
        session.map(|session| session.newest.insert(topic, report)).is_some()
    }

    /// A claim that is withheld for the same reason as before is not sent again.
    pub fn claim_changed(&mut self, claim: &Claim) {
        if self.session(claim.node).is_some() {
            self.unsent.entry(claim.node).or_default().claims.insert(claim.id.clone());
        }
    }

    pub fn is_withheld(&self, claim: &Claim) -> bool {
        self.session(claim.node).is_some_and(|session| session.withheld.contains_key(&claim.id))
    }

    pub fn claim_dropped(&mut self, claim: &Claim) {
        if let Some(session) = self.session_mut(claim.node) {
            session.withheld.remove(&claim.id);
            session.newest.remove(&Topic::Claim(claim.id.clone()));
        }
    }

    /// It goes into each new session of the node too, until it is withdrawn.
    pub fn send_errand(&mut self, node: NodeId, errand: Errand) {
        if self.session(node).is_some() {
            self.unsent.entry(node).or_default().errands.push(errand.id);
        }
        self.peers.entry(node).or_default().errands.insert(errand.id, errand);
    }

    /// Returns whether the node had it.
    pub fn withdraw_errand(&mut self, node: NodeId, errand: ErrandId) -> bool {
        self.peers.get_mut(&node).and_then(|peer| peer.errands.remove(&errand)).is_some()
    }

    pub fn errands(&self, node: NodeId) -> impl Iterator<Item = ErrandId> {
        self.peers.get(&node).into_iter().flat_map(|peer| peer.errands.keys().copied())
    }

    pub fn order_changed(&mut self, alloc: &Allocation) {
        if self.session(alloc.node).is_some() {
            self.unsent.entry(alloc.node).or_default().changed.insert(alloc.id);
        }
    }

    pub fn unwanted_changed(&mut self, node: NodeId) {
        if self.session(node).is_some() {
            self.unsent.entry(node).or_default().has_unwanted = true;
        }
    }

    pub fn petitioned(&mut self, node: NodeId, session: SessionId) {
        self.peers.entry(node).or_default().petition = Some(session);
    }

    /// A node that this does not reach petitions again.
    pub fn answer_petition(&mut self, node: NodeId, message: ServerMessage) {
        if let Some(session) = self.peers.get(&node).and_then(|peer| peer.petition) {
            self.send(node, session, message);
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

    pub fn send_renewed(&mut self, node: NodeId, sent_at: Uptime, epoch: Epoch) {
        if let Some(&Session { id, assignments, .. }) = self.session(node) {
            self.send(node, id, ServerMessage::Renewed { sent_at, assignments, epoch });
        }
    }

    /// All that changed for a node since the last call goes into one assignment.
    pub fn take_messages(&mut self, state: &State, config: &Config) -> Vec<(NodeId, ToNode)> {
        self.check_stopping_plugins(state);
        for (node, unsent) in mem::take(&mut self.unsent) {
            self.assign(node, unsent, state, config);
        }
        mem::take(&mut self.outbox)
    }

    fn session(&self, node: NodeId) -> Option<&Session> {
        self.peers.get(&node)?.session.as_ref()
    }

    fn session_mut(&mut self, node: NodeId) -> Option<&mut Session> {
        self.peers.get_mut(&node)?.session.as_mut()
    }

    fn check_stopping_plugins(&mut self, state: &State) {
        let changed = state.needs_changed();
        if mem::replace(&mut self.plugins_checked, changed) == changed {
            return;
        }
        self.plugin_checks += self.stopping_plugins.len() as u64;
        for (id, told) in mem::take(&mut self.stopping_plugins) {
            let Some(alloc) = state.allocation(id).filter(|alloc| alloc.holds_resources()) else {
                continue;
            };
            if state.needed_by(alloc) != told {
                self.order_changed(alloc);
            }
            self.stopping_plugins.insert(id, told);
        }
    }

    fn assign(&mut self, node: NodeId, unsent: Unsent, state: &State, config: &Config) {
        let Some(Peer { session: Some(session), errands, .. }) = self.peers.get_mut(&node) else {
            return;
        };
        let allocs = unsent.changed.iter().filter_map(|id| state.allocation(*id));
        let allocs = Vec::from_iter(allocs.filter(|alloc| !state.is_held_back(alloc)));
        let unended = allocs.iter().filter(|alloc| alloc.holds_resources());
        let versions: BTreeSet<_> = unended.map(|alloc| alloc.job_index).collect();
        let claims = unsent.claims.iter().filter(|id| !state.is_claim_held_back(id));
        let claims = claims.filter_map(|id| claim_order(state, state.claim(id)?));
        let claims = Vec::from_iter(claims.filter(|order| session.is_news(order)));
        let errands: Vec<_> =
            unsent.errands.iter().filter_map(|id| errands.get(id).cloned()).collect();
        let unwanted = if unsent.has_unwanted { state.unwanted(node) } else { Vec::new() };
        let has_news = !(allocs.is_empty()
            && unwanted.is_empty()
            && unsent.forgotten.is_empty()
            && claims.is_empty()
            && errands.is_empty());
        if !has_news && session.assignments > 0 {
            return;
        }
        let assignment = Assignment {
            cluster: state.cluster().unwrap_or(ClusterId::MIN),
            epoch: state.epoch(),
            index: state.index(),
            sequence: session.assignments,
            heartbeat_interval: config.heartbeat_interval,
            jobs: versions
                .into_iter()
                .filter_map(|at| state.version(at))
                .map(job_for_nodes)
                .collect(),
            allocs: allocs.iter().map(|alloc| assigned(state, alloc)).collect(),
            forgotten: unsent.forgotten,
            claims,
            errands,
            unwanted,
        };
        for (alloc, sent) in allocs.iter().zip(&assignment.allocs) {
            if state.stopping_plugins(alloc).next().is_some() {
                self.stopping_plugins.insert(alloc.id, sent.needed_by.clone());
            }
        }
        session.assignments += 1;
        let id = session.id;
        self.send(node, id, ServerMessage::Assignment(assignment));
    }
}
