//! What a restore makes the server forget, and what it must wait for until it knows again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use control::State;
use model::controller::Call;
use model::protocol::{FromNode, NodeMessage, ServerMessage, ToNode};
use model::{
    AllocId, Allocation, AttemptId, ClaimId, ErrandId, Node, NodeId, SessionId, VolumeHandle,
};
use reconcile::Step;

use super::calls::rival_attachments;
use super::{Checker, Loss, Scene, Verdict, ensure};
use crate::backend::Request;
use crate::clock::Time;
use crate::machine::Machine;

/// As the planner has it.
const LOOK_HUNG_AFTER: Duration = Duration::from_secs(2);
/// Allows for one write of the ledger that fails.
const INTENT_SAVED_WITHIN: Duration = Duration::from_millis(600);

#[derive(Default)]
pub(super) struct RestoreFacts {
    /// Nodes from which no report has reached the server since, and that are not fenced.
    unheard: BTreeSet<NodeId>,
    /// Those that nodes have opened since. A report from an earlier one may be out of date.
    sessions: BTreeSet<SessionId>,
    /// The claims that the snapshot had granted.
    granted: BTreeSet<ClaimId>,
    /// Each allocation as it last stood before each restore.
    pasts: BTreeMap<AllocId, Vec<Arc<Allocation>>>,
    /// The allocations that a restore took from the server.
    unknown: BTreeSet<AllocId>,
    /// Those of them that an operator has ordered to stop.
    dismissed: BTreeSet<AllocId>,
    /// The attachments that the server had recorded before a restore.
    attachments: BTreeSet<(VolumeHandle, usize)>,
    /// Errands that have been sent since the last restore.
    errands: BTreeSet<ErrandId>,
    /// Those from before, each with the store as it was lost.
    old_errands: BTreeMap<ErrandId, State>,
}

impl Checker {
    pub fn restored(&mut self, lost: &State, state: &State, machines: &[Machine]) -> Verdict {
        let leaps = state.epoch() >= lost.epoch() && state.index() > lost.index();
        ensure!(leaps, Durable, "the restored server is behind what nodes have obeyed");
        self.rewind_allocations(state);
        self.rewind_storage(lost, machines);
        self.rewind_pools(lost, state);
        let facts = &mut self.restores;
        let may_hold_work = |it: &&Machine| {
            let id = it.info.id;
            state.node(id).is_some() || (it.has_a_past() && !lost.is_fenced(id))
        };
        facts.unheard = machines.iter().filter(may_hold_work).map(|it| it.info.id).collect();
        facts.sessions.clear();
        facts.granted = granted_claims(state).collect();
        let errands = std::mem::take(&mut facts.errands);
        facts.old_errands.extend(errands.into_iter().map(|id| (id, lost.clone())));
        Ok(())
    }

    fn rewind_allocations(&mut self, state: &State) {
        for life in self.lives.values_mut().filter(|life| life.ended_at.is_some()) {
            life.losses.insert(Loss::Store);
        }
        for (id, last) in &mut self.stored {
            self.restores.pasts.entry(*id).or_default().push(last.clone());
            let Some(restored) = state.allocation(*id) else {
                self.restores.unknown.insert(*id);
                continue;
            };
            // Its node was free to drop the record, once the server knew of the end.
            if restored.holds_resources() && !last.holds_resources() {
                let lives = self.lives.iter_mut().filter(|(attempt, _)| attempt.alloc == *id);
                lives.for_each(|(_, life)| life.losses.extend([Loss::Ledger]));
                self.bereaved.insert(*id);
            }
            *last = restored.clone();
        }
    }

    fn rewind_storage(&mut self, lost: &State, machines: &[Machine]) {
        for volume in lost.volumes(..) {
            let key = &volume.spec.key;
            self.given_up.insert(volume.spec.name.clone());
            let Some(handle) = volume.handle() else { continue };
            for (node, machine) in machines.iter().enumerate() {
                if lost.attachment(key, machine.info.id).is_some() {
                    self.restores.attachments.insert((handle.clone(), node));
                }
            }
        }
    }

    pub fn heard(&mut self, message: &FromNode) {
        let sessions = &mut self.restores.sessions;
        match &message.message {
            NodeMessage::Register { .. } => drop(sessions.insert(message.session)),
            NodeMessage::Report(it)
                if it.strays.is_some() && sessions.contains(&message.session) =>
            {
                self.write_off(message.node);
            }
            _ => {}
        }
    }

    pub(super) fn write_off(&mut self, node: NodeId) {
        self.restores.unheard.remove(&node);
    }

    /// With no list, the order is for all that the server has forgotten of the node's work.
    pub(super) fn dismiss(&mut self, node: NodeId, only: Option<&BTreeSet<AllocId>>) {
        let RestoreFacts { unknown, dismissed, .. } = &mut self.restores;
        let is_here = |id: &&AllocId| self.stored.get(id).is_some_and(|alloc| alloc.node == node);
        dismissed.extend(only.unwrap_or(unknown).iter().filter(is_here));
    }

    pub(super) fn is_dismissed(&self, alloc: AllocId) -> bool {
        self.restores.dismissed.contains(&alloc)
    }

    /// Neither the server, nor a ledger, nor a keeper's note says which instance the attempt is of.
    pub(super) fn is_nameless(&self, attempt: &AttemptId) -> bool {
        let of_life = self.lives.get(attempt).map(|life| &life.losses);
        let losses = of_life.or_else(|| self.nodes.iter().find_map(|it| it.intended.get(attempt)));
        let both = [Loss::Ledger, Loss::RunDir].into();
        self.was_forgotten(attempt.alloc) && losses.is_some_and(|it| it.is_superset(&both))
    }

    /// Only its keeper's note could say, and the look at that was hung when `starter` was decided on.
    /// It must not hold up the node.
    pub(super) fn was_out_of_sight(
        &self,
        attempt: &AttemptId,
        starter: &AttemptId,
        time: Time,
    ) -> bool {
        self.lives.get(attempt).is_some_and(|life| {
            let facts = &self.nodes[life.node];
            let seen_at = facts.seen_at.get(attempt).copied().unwrap_or(time);
            self.was_forgotten(attempt.alloc)
                && life.losses.contains(&Loss::Ledger)
                && facts.begun_at.get(starter).is_none_or(|at| *at <= seen_at + INTENT_SAVED_WITHIN)
                && (seen_at - facts.agent_started_at).mul_f64(1.1) >= LOOK_HUNG_AFTER
        })
    }

    /// Once work has been excused for starting beside an unknown copy, each keeps its restarts.
    pub(super) fn have_run_together(&self, pair: [AllocId; 2], time: Time) -> bool {
        let spans = |alloc| {
            let lives = self.lives.iter().filter(move |(attempt, _)| attempt.alloc == alloc);
            lives.map(move |(_, life)| life.started_at..life.ended_at.unwrap_or(time))
        };
        pair.into_iter().any(|alloc| self.was_forgotten(alloc))
            && spans(pair[0])
                .any(|one| spans(pair[1]).any(|it| one.start < it.end && it.start < one.end))
    }

    /// Nothing is placed on a node that is unheard, and no volume is granted while any node is.
    pub(super) fn check_caution(&self, state: &State) -> Verdict {
        let RestoreFacts { unheard, granted, .. } = &self.restores;
        let Some(awaited) = unheard.first() else { return Ok(()) };
        let mut new = state.allocations(..).filter(|alloc| !self.stored.contains_key(&alloc.id));
        let placed = new.find(|alloc| unheard.contains(&alloc.node)).map(|alloc| alloc.id);
        ensure!(placed.is_none(), UnknownIsNotGone, "{placed:?} is placed on an unheard node");
        let claim = granted_claims(state).find(|claim| !granted.contains(claim));
        ensure!(claim.is_none(), UnknownIsNotGone, "{claim:?} is granted, {awaited:?} unheard");
        Ok(())
    }

    /// Nor is a volume attached, detached or deleted.
    pub fn check_message(&mut self, message: &ToNode) -> Verdict {
        let ServerMessage::Assignment(assignment) = &message.message else { return Ok(()) };
        for errand in &assignment.errands {
            self.restores.errands.insert(errand.id);
            let (call, awaited) = (&*errand.call, self.restores.unheard.first());
            let is_harmful =
                matches!(call, Call::Attach { .. } | Call::Detach { .. } | Call::Delete { .. });
            ensure!(
                !is_harmful || awaited.is_none(),
                UnknownIsNotGone,
                "{call:?} is sent, {awaited:?} unheard"
            );
        }
        Ok(())
    }

    /// Whether the server lacks the allocation only because of a restore.
    pub(super) fn is_unknown(&self, alloc: AllocId, stored: &State) -> bool {
        self.was_forgotten(alloc) && stored.allocation(alloc).is_none()
    }

    pub(super) fn was_forgotten(&self, alloc: AllocId) -> bool {
        self.restores.unknown.contains(&alloc)
    }

    /// What the server said of the allocation before a restore still binds its node.
    pub(super) fn pasts(&self, alloc: AllocId) -> impl Iterator<Item = &Allocation> {
        self.restores.pasts.get(&alloc).into_iter().flatten().map(|past| &**past)
    }

    /// Whether the server keeps the allocation's room on the node from others.
    pub(super) fn is_counted(&self, alloc: AllocId, machine: &Machine, stored: &State) -> bool {
        if !self.is_unknown(alloc, stored) {
            return stored.allocation(alloc).is_some_and(|it| it.holds_resources());
        }
        let id = machine.info.id;
        stored.is_unheard(id)
            || stored.node(id).is_some_and(|node| node.strays.contains_key(&alloc))
            || machine.restart_offline_after.is_some()
    }

    pub fn was_attached(&self, handle: &VolumeHandle, node: usize) -> bool {
        self.restores.attachments.contains(&(handle.clone(), node))
    }

    /// The store to judge a call by, if a server from before a restore sent it.
    pub(super) fn store_behind(&self, errand: &ErrandId) -> Option<&State> {
        self.restores.old_errands.get(errand)
    }

    /// Only the plugin knows of such an attachment, so it is the plugin's to refuse another, or a
    /// delete. A mount is the server's to know of.
    pub fn meets_forgotten_attachment(&self, request: &Request, scene: &Scene) -> bool {
        let (Step::Errand(_, _, call), Some(handle)) = (&request.step, request.volume()) else {
            return false;
        };
        let Some(disk) = scene.backend.disks.get(&handle) else { return false };
        let is_forgotten = |node: &usize| self.was_attached(&handle, *node);
        let mut mounts = scene.machines.iter().flat_map(|machine| machine.host.mounts.all());
        match &**call {
            Call::Attach { node, usage, .. } => {
                rival_attachments(disk, node, usage).any(|(other, _)| is_forgotten(other))
            }
            Call::Delete { .. } => {
                disk.attachments.keys().any(is_forgotten) && mounts.all(|it| it.handle != handle)
            }
            _ => false,
        }
    }
}

/// Whether the server keeps the volume from others for the sake of unknown work on the node.
pub(super) fn is_kept_for_strays(handle: &VolumeHandle, node: NodeId, stored: &State) -> bool {
    let node_holds = |node: &Node| {
        let mut keys = node.strays.values().flat_map(|grant| grant.claims());
        node.stray_volumes.values().any(|handles| handles.contains(handle))
            || keys.any(|(_, key)| {
                stored.volume(key).is_some_and(|it| it.handle().as_ref() == Some(handle))
            })
    };
    stored.is_unheard(node) || stored.node(node).is_some_and(|node| node_holds(node))
}

fn granted_claims(state: &State) -> impl Iterator<Item = ClaimId> {
    let claims = state.volumes(..).flat_map(|volume| state.volume_claims(&volume.spec.key));
    claims.filter(|claim| claim.is_granted).map(|claim| claim.id.clone())
}
