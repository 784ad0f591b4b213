//! A node's life: it registers, sends heartbeats, falls silent, and is removed.

use std::sync::Arc;
use std::time::Duration;

use model::acl::SecretHash;
use model::protocol::ServerMessage;
use model::{
    Allocation, ClusterId, Meta, Node, NodeEvent, NodeId, NodeInfo, NodeSecret, NodeStatus,
    PoolName, SessionId, Uptime,
};

use super::Core;
use crate::limits::{self, MAX_DESCRIPTION_BYTES, MAX_NAME_BYTES};
use crate::stored::{Key, Record};
use crate::{Rejection, admit};

/// As many as Nomad keeps.
const MAX_NODE_EVENTS: usize = 10;

impl Core {
    /// Gives each ready node a full grace period, and finishes the marking of each down one.
    pub(super) fn resume_nodes(&mut self) {
        for node in self.state().clone().nodes(..) {
            match node.status {
                NodeStatus::Ready => self.heard_from(node.info.id),
                NodeStatus::Down => {
                    self.mark_silent(node.info.id);
                    self.begin_silence(node.info.id, Duration::ZERO);
                }
            }
        }
    }

    pub(super) fn register(
        &mut self,
        node: NodeId,
        session: SessionId,
        info: Arc<NodeInfo>,
        cluster: Option<ClusterId>,
    ) {
        let foreign = self.check_cluster(node, cluster);
        let is_foreign = foreign.is_err();
        if let Err(reason) = foreign.and_then(|()| self.check_registration(node, &info)) {
            let refusal = ServerMessage::Refused { reason, is_foreign };
            return self.sessions.send(node, session, refusal);
        }
        if self.sessions.has_ended(node, session) {
            return self.sessions.send(node, session, ServerMessage::SessionEnded);
        }
        let has_hidden_past = self.has_hidden_past(node, cluster);
        self.record_registration(info, has_hidden_past);
        self.naturalize(node);
        self.heard_from(node);
        if self.sessions.is_current(node, session) {
            // If the node missed the first answer, this count tells it so.
            self.sessions.send_alive(node, self.state().epoch());
        } else {
            self.review_providers(node);
            self.sessions.errands(node).for_each(|errand| self.docket.sent_again(errand));
            self.sessions.open(node, session, self.journal.state(), &self.config);
        }
    }

    pub(super) fn heartbeat(&mut self, node: NodeId, session: SessionId) {
        if self.accept(node, session) {
            self.sessions.send_alive(node, self.state().epoch());
        }
    }

    /// Nothing is given up while a session is open, so its assignments say all that is renewed.
    pub(super) fn renew(&mut self, node: NodeId, session: SessionId, sent_at: Uptime) {
        if self.accept(node, session) {
            self.sessions.send_renewed(node, sent_at, self.state().epoch());
        }
    }

    /// Whether a message belongs to the node's session. If not, the node is told to start over.
    pub(super) fn accept(&mut self, node: NodeId, session: SessionId) -> bool {
        let is_current = self.sessions.is_current(node, session);
        if is_current {
            self.heard_from(node);
        } else {
            self.sessions.send(node, session, ServerMessage::SessionEnded);
        }
        is_current
    }

    pub(super) fn expire_nodes(&mut self, mut budget: usize) {
        while budget > 0
            && let Some((_, id)) = self.sessions.deadlines.pop_due(self.now.uptime)
        {
            self.sessions.dismiss(id);
            if let Some(node) = self.state().node(id) {
                let node = Node::clone(node);
                self.put_node(node, NodeStatus::Down, "Node heartbeat missed");
            }
            budget = budget.saturating_sub(1 + self.mark_silent(id));
            self.begin_silence(id, self.config.heartbeat_interval + self.config.heartbeat_grace);
            self.agenda.node_changed(self.journal.state(), id);
            self.node_status_changed(id);
        }
    }

    pub(super) fn purge_node(&mut self, node: NodeId) -> Result<(), Rejection> {
        match self.state().node(node).ok_or(Rejection::NodeNotFound { node })?.status {
            NodeStatus::Ready => return Err(Rejection::NodeNotDown { node }),
            NodeStatus::Down => self.check_no_volumes(node)?,
        }
        let state = self.state();
        if let Some(alloc) = state.holders(node).find(|it| state.binding_lease(it).is_some()) {
            let (alloc, fence) = (alloc.id.short(), format!("tentpeg node fence {}", node.short()));
            let reason = format!("still has a lease on allocation {alloc}: wait, or run `{fence}`");
            return Err(Rejection::Conflict { what: state.name_node(node), reason });
        }
        self.check_no_holds(node)?;
        self.remove_node(node);
        Ok(())
    }

    /// Allocations that have ended stay, as they may be what keeps an instance from running again.
    pub(super) fn remove_node(&mut self, node: NodeId) {
        let before = self.state().clone();
        for alloc in before.node_allocations(node) {
            self.agenda.review_allocation(&before, alloc, Some(node));
            if alloc.holds_resources() {
                self.step(1).delete(&Key::Allocation(alloc.id));
                self.agenda.left(&alloc.slot.job, node);
                self.make_way(alloc);
            }
        }
        self.lift_fence(node);
        self.account_for(node);
        self.forget_rejoin(node);
        self.remove_providers(node);
        self.step(1).delete(&Key::Node(node));
        self.sessions.forget(node);
        self.silences.end(node);
        self.node_status_changed(node);
    }

    fn lift_fence(&mut self, node: NodeId) {
        if self.state().is_fenced(node) {
            self.step(1).delete(&Key::Fence(node));
        }
    }

    fn check_cluster(&self, node: NodeId, cluster: Option<ClusterId>) -> Result<(), String> {
        match cluster.zip(self.state().cluster()) {
            Some((theirs, ours)) if theirs != ours => Err(format!(
                "the node belongs to cluster {theirs}, and this is {ours}: restore a snapshot of \
                 its cluster, or move it with `tentpeg node rejoin -keep|-stop {}`",
                node.short()
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn check_registration(&self, node: NodeId, info: &NodeInfo) -> Result<(), String> {
        if info.id != node {
            return Err(format!("node {node} describes itself as {}", info.id));
        }
        let known = self.state().node(node).and_then(|known| known.secret_hash);
        if known.is_some() && known != info.secret.map(NodeSecret::hash) {
            return Err(format!(
                "node {node} first registered with another secret; if that is lost, purge the \
                 node once it is down"
            ));
        }
        if info.pool.as_str() == PoolName::ALL {
            return Err(format!("no node can be in the built-in node pool {:?}", PoolName::ALL));
        }
        admit::check_name("node pool", &info.pool, "-_")
            .and(limits::check("the node's name", info.name.len(), MAX_NAME_BYTES))
            .and(limits::check("the node's description", limits::size(info), MAX_DESCRIPTION_BYTES))
            .map_err(|rejection| rejection.to_string())
    }

    fn record_registration(&mut self, info: Arc<NodeInfo>, has_hidden_past: bool) {
        let (info, secret_hash) = hide_secret(info);
        let id = info.id;
        let old = self.state().node(id).cloned();
        let event = match &old {
            None => "Node registered",
            Some(_) if has_hidden_past => "Node rejoined",
            Some(old) if old.status == NodeStatus::Down => "Node re-registered",
            Some(old) if old.info != info || old.secret_hash != secret_hash => "Node updated",
            Some(_) => return,
        };
        if self.state().node_pool(&info.pool).is_none() {
            self.write_node_pool(info.pool.clone(), String::new(), Meta::new());
        }
        let node = match old {
            Some(old) => Node { info, leases_count_from: None, secret_hash, ..Node::clone(&old) },
            None => Node::new(info, secret_hash, NodeStatus::Ready, self.step(1).created()),
        };
        self.lift_fence(id);
        self.put_node(node, NodeStatus::Ready, event);
        if has_hidden_past {
            self.await_report(id);
        }
        self.node_status_changed(id);
        self.agenda.node_changed(self.journal.state(), id);
    }

    pub(super) fn put_node(&mut self, mut node: Node, status: NodeStatus, event: &str) {
        if node.status != status {
            (node.status, node.status_changed_at) = (status, self.now.wall);
        }
        node.events.push(NodeEvent { at: self.now.wall, message: event.into() });
        node.events.drain(..node.events.len().saturating_sub(MAX_NODE_EVENTS));
        // The second key is for the mark that keeps work off a node that has yet to report.
        let mut step = self.step(2);
        node.stamps = step.modified(node.stamps);
        step.put(Record::Node(Arc::new(node)));
    }

    fn heard_from(&mut self, node: NodeId) {
        let Self { config, now, .. } = self;
        let deadline = now.uptime + config.heartbeat_interval + config.heartbeat_grace;
        self.sessions.deadlines.set(&node, Some(deadline.max(self.deadlines_from.uptime)));
        self.silences.end(node);
    }

    /// Returns how many allocations it marked.
    fn mark_silent(&mut self, node: NodeId) -> usize {
        let heard = self.state().holders(node).filter(|alloc| !alloc.silent);
        let heard: Vec<_> = heard.cloned().collect();
        for alloc in &heard {
            self.step(1).put_allocation(Allocation { silent: true, ..Allocation::clone(alloc) });
        }
        heard.len()
    }
}

pub(super) fn hide_secret(mut info: Arc<NodeInfo>) -> (Arc<NodeInfo>, Option<SecretHash>) {
    let hash = info.secret.map(NodeSecret::hash);
    if hash.is_some() {
        Arc::make_mut(&mut info).secret = None;
    }
    (info, hash)
}
