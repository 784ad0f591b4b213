//! An operator settles work that the server never heard of, or takes in another cluster's node.
//!
//! A node of another cluster has no session and gets no assignment. It is listed as down, with the
//! work that it says it has. Once invited it changes its own cluster, and registers like any other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::protocol::ServerMessage;
use model::{
    AllocId, ClusterId, Fate, Foreign, Node, NodeId, NodeInfo, NodeStatus, Rejoin, SessionId,
};

use super::Core;
use super::nodes::hide_secret;
use crate::Rejection;
use crate::limits::MAX_FOREIGN_WORK;
use crate::stored::{Key, Record};

impl Core {
    pub(super) fn rejoin_node(
        &mut self,
        id: NodeId,
        fate: Fate,
        only: Option<BTreeSet<AllocId>>,
    ) -> Result<(), Rejection> {
        let node = self.state().node(id).cloned().ok_or(Rejection::NodeNotFound { node: id })?;
        let chosen = self.choose_unknown_work(id, fate, only)?;
        let mut rejoin = self.state().rejoin(id);
        rejoin.fates.extend(chosen.iter().map(|alloc| (*alloc, fate)));
        let mut event = format!("Told to {} unknown allocations: {}", fate.name(), chosen.len());
        if let Some(foreign) = &mut rejoin.foreign {
            foreign.is_invited = true;
            event = format!("Accepted from cluster {}. {event}", foreign.cluster);
        }
        if self.put_rejoin(rejoin) {
            self.put_node(Node::clone(&node), node.status, &event);
            self.sessions.unwanted_changed(id);
            self.invite(id);
        }
        Ok(())
    }

    fn choose_unknown_work(
        &self,
        node: NodeId,
        fate: Fate,
        only: Option<BTreeSet<AllocId>>,
    ) -> Result<BTreeSet<AllocId>, Rejection> {
        let state = self.state();
        let conflict = |reason| Rejection::Conflict { what: state.name_node(node), reason };
        if state.is_unheard(node) && state.foreign(node).is_none() {
            return Err(conflict("has yet to report what it runs: try again once it has".into()));
        }
        let mut work = state.unknown_work(node);
        let Some(only) = only else {
            work.retain(|_, earlier| *earlier != Some(Fate::Stop));
            return Ok(work.into_keys().collect());
        };
        for alloc in &only {
            match (work.get(alloc), fate) {
                (None, _) => return Err(conflict(format!("has no unknown allocation {alloc}"))),
                (Some(Some(Fate::Stop)), Fate::Keep) => {
                    return Err(conflict(format!("has already been told to stop {alloc}")));
                }
                _ => {}
            }
        }
        Ok(only)
    }

    pub(super) fn petition(
        &mut self,
        node: NodeId,
        session: SessionId,
        info: Arc<NodeInfo>,
        (cluster, work): (ClusterId, BTreeSet<AllocId>),
    ) {
        // One that is late finds the node already moved.
        let is_late = self.sessions.is_open(node) || self.sessions.has_ended(node, session);
        if is_late || self.state().cluster() == Some(cluster) {
            return;
        }
        if let Err(reason) = self.check_registration(node, &info) {
            let refusal = ServerMessage::Refused { reason, is_foreign: false };
            return self.sessions.send(node, session, refusal);
        }
        self.sessions.petitioned(node, session);
        let work: BTreeSet<_> = work.into_iter().take(MAX_FOREIGN_WORK).collect();
        let known = self.state().foreign(node).filter(|known| known.cluster == cluster);
        let event = match known {
            Some(known) if known.is_invited && work.is_subset(&known.work) => {
                return self.invite(node);
            }
            // It has obeyed its own cluster since, which the operator did not know.
            Some(known) if known.is_invited => Some("Rejoin cancelled: it has new work".into()),
            Some(_) => None,
            None => Some(format!("Node of cluster {cluster} refused")),
        };
        if let Some(event) = event {
            let known = self.state().node(node).map(|known| Node::clone(known));
            let record = known.unwrap_or_else(|| {
                let (info, secret_hash) = hide_secret(info);
                Node::new(info, secret_hash, NodeStatus::Down, self.step(1).created())
            });
            let status = record.status;
            self.put_node(record, status, &event);
        }
        let foreign = Some(Foreign { cluster, work, is_invited: false });
        self.put_rejoin(Rejoin { node, foreign, fates: BTreeMap::new() });
    }

    fn invite(&mut self, node: NodeId) {
        let state = self.journal.state();
        if let Some((foreign, to)) = state.foreign(node).zip(state.cluster()) {
            let invitation = ServerMessage::Invitation { from: foreign.cluster, to };
            self.sessions.answer_petition(node, invitation);
        }
    }

    /// The node has registered as one of ours, which it does only once that is durable.
    pub(super) fn naturalize(&mut self, node: NodeId) {
        if self.state().foreign(node).is_some() {
            self.put_rejoin(Rejoin { foreign: None, ..self.state().rejoin(node) });
        }
    }

    /// A stray that its node no longer reports is gone, and so an order about it is carried out.
    pub(super) fn retain_fates(&mut self, node: NodeId, is_left: impl Fn(&AllocId) -> bool) {
        let mut rejoin = self.state().rejoin(node);
        rejoin.fates.retain(|alloc, _| is_left(alloc));
        self.put_rejoin(rejoin);
    }

    pub(super) fn forget_rejoin(&mut self, node: NodeId) {
        self.put_rejoin(Rejoin { node, foreign: None, fates: BTreeMap::new() });
    }

    /// Returns whether that changed anything.
    fn put_rejoin(&mut self, rejoin: Rejoin) -> bool {
        if self.state().rejoin(rejoin.node) == rejoin {
            return false;
        }
        if rejoin.foreign.is_none() && rejoin.fates.is_empty() {
            self.step(1).delete(&Key::Rejoin(rejoin.node));
        } else {
            self.step(1).put(Record::Rejoin(Arc::new(rejoin)));
        }
        true
    }
}
