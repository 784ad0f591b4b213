//! An operator's word that a down node will not touch its volumes again.

use std::sync::Arc;

use model::{Allocation, Node, NodeId, NodeStatus, Stop, StopReason, VolumeGrant, VolumeKey};

use super::title;
use crate::Rejection;
use crate::core::Core;
use crate::stored::{Fence, Record};

impl Core {
    /// The fence is committed first, so that a new leader finishes the rest.
    pub(in crate::core) fn fence_node(&mut self, id: NodeId) -> Result<(), Rejection> {
        let node = self.state().node(id).cloned().ok_or(Rejection::NodeNotFound { node: id })?;
        if node.status == NodeStatus::Ready {
            return Err(Rejection::NodeNotDown { node: id });
        }
        if !self.state().is_fenced(id) {
            self.step(1).put(Record::Fence(Fence { node: id }));
            self.put_node(Node::clone(&node), NodeStatus::Down, "Node fenced");
        }
        self.evict(id, None);
        self.account_for(id);
        self.node_status_changed(id);
        Ok(())
    }

    /// Why a node cannot be forgotten: that would free its claims, or lose a detach that is owed.
    pub(in crate::core) fn check_no_volumes(&self, node: NodeId) -> Result<(), Rejection> {
        let state = self.state();
        if state.is_unheard(node) && state.volumes(..).next().is_some() {
            let fence = format!("tentpeg node fence {}", node.short());
            let reason = format!(
                "has not reported since the restore, and may have any volume: once it is powered \
                 off, run `{fence}`"
            );
            return Err(Rejection::Conflict { what: state.name_node(node), reason });
        }
        let of_strays = || state.volume(state.held_by_strays(state.node(node)?).first()?);
        let Some(volume) = state.node_volumes(node).next().or_else(of_strays) else {
            return Ok(());
        };
        let volume = title(&volume.spec.key);
        let reason = if state.is_fenced(node) {
            format!("has yet to be detached from {volume}: wait, or deregister that with -force")
        } else {
            let fence = format!("tentpeg node fence {}", node.short());
            format!("still has {volume}: once the node is powered off, run `{fence}`")
        };
        Err(Rejection::Conflict { what: state.name_node(node), reason })
    }

    /// Takes one volume, or all, from a down node. A holder is told to stop before its claim goes.
    pub(in crate::core) fn evict(&mut self, node: NodeId, only: Option<&VolumeKey>) {
        let state = self.state().clone();
        let (holders, claims): (Vec<_>, Vec<_>) = match only {
            None => (state.holders(node).collect(), state.node_claims(node).collect()),
            Some(key) => {
                let claims = || state.stock(key).into_iter().flat_map(|it| it.claims_on(node));
                (
                    claims().filter_map(|it| state.allocation(it.id.alloc)).collect(),
                    claims().collect(),
                )
            }
        };
        holders.into_iter().for_each(|alloc| self.stop_at_once(alloc, only.is_none()));
        claims.into_iter().for_each(|claim| self.drop_claim(claim));
        self.evict_strays(node, only);
        let operation = only.and_then(|key| state.next_operation(key));
        if let Some(operation) = operation.filter(|operation| operation.controller == Some(node)) {
            self.docket.tries(operation.id).lapses_at = Some(self.now.uptime);
        }
    }

    /// If the node does come back, its tasks must not linger on volumes that have moved.
    /// A fence ends a lease. Taking one volume does not, as it says nothing of the tasks.
    /// Only the reason tells a node to clear the allocation away first, so it replaces an earlier one.
    fn stop_at_once(&mut self, alloc: &Allocation, is_fenced: bool) {
        let earlier = alloc.stop.map(|stop| stop.reason);
        let keeps_lease = !is_fenced && self.state().binding_lease(alloc).is_some();
        let reason = match earlier {
            _ if keeps_lease => earlier.unwrap_or(StopReason::Operator),
            // One is a forfeit already, and the other says who has the seat.
            Some(reason @ (StopReason::LeaseExpired | StopReason::OriginalKept)) => reason,
            _ => StopReason::Fenced,
        };
        let stop = Stop { reason, skip_shutdown_delay: true };
        if alloc.holds_resources() && alloc.stop != Some(stop) {
            self.order_stop(alloc, stop);
            self.agenda.review_allocation(self.journal.state(), alloc, Some(alloc.node));
        }
    }

    fn evict_strays(&mut self, id: NodeId, only: Option<&VolumeKey>) {
        let Some(old) = self.state().node(id).cloned() else { return };
        let mut strays = old.strays.clone();
        for grant in strays.values_mut() {
            Arc::make_mut(grant).volumes.retain(|_, volume| match volume {
                VolumeGrant::Claimed(key) => only.is_some_and(|only| only != key),
                VolumeGrant::Configured(_) => true,
            });
        }
        let mut volumes = only.map(|_| old.stray_volumes.clone()).unwrap_or_default();
        if let Some(handle) = only.and_then(|key| self.state().volume(key)?.handle()) {
            volumes.retain(|_, handles| {
                handles.remove(&handle);
                !handles.is_empty()
            });
        }
        self.put_strays(id, strays, volumes);
    }
}
