//! What must hold of volumes at every moment: who knows of each thing, and who may write.

use control::{Command, ImportTerms, State};
use model::{
    AccessMode, AllocId, Allocation, AttachmentStage, AttemptId, ClaimId, Fate, Usage, VolumeHandle,
};
use reconcile::{Action, Step, StepResult, VolumeAction, Work};

use super::calls::check_unused;
use super::restores::is_kept_for_strays;
use super::{Checker, Loss, Verdict, ensure};
use crate::backend::{Backend, MountId, Request};
use crate::clock::Time;
use crate::host::{Host, Mounts};
use crate::machine::{Machine, Purpose};

impl Checker {
    /// Notes an order that the server has accepted.
    pub fn ordered(&mut self, command: &Command) {
        match command {
            Command::FenceNode { node } => self.write_off(*node),
            Command::RejoinNode { node, fate: Fate::Stop, only } => {
                self.dismiss(*node, only.as_ref());
            }
            Command::DeleteVolume { volume, .. } => self.doomed.extend([volume.id.to_string()]),
            Command::DeregisterVolume { volume, .. } => {
                self.given_up.insert(volume.id.to_string());
            }
            Command::ImportVolume(import) if matches!(import.terms, ImportTerms::AsItIs(_)) => {
                self.pools.borrowed.insert(import.volume.id.to_string());
            }
            _ => {}
        }
    }

    pub fn fenced(&mut self, node: usize, backend: &Backend, stored: &State) {
        let unlisted = backend.disks.iter().filter(|(handle, disk)| {
            disk.home == Some(node)
                && stored.volumes(..).all(|it| it.handle().as_ref() != Some(handle))
        });
        self.written_off.extend(unlisted.map(|(handle, _)| handle.clone()));
        self.fenced_ids.extend(backend.mount_ids.keys().filter(|id| id.node == node).cloned());
    }

    /// A fence or a restore took the ID's claim.
    fn is_unclaimed(&self, id: &MountId) -> bool {
        self.fenced_ids.contains(id) || self.was_forgotten(id.claim.alloc)
    }

    /// Its node has lost a ledger too, so nothing can name it.
    pub(super) fn is_forsaken(&self, id: &MountId) -> bool {
        self.is_unclaimed(id) && self.nodes[id.node].losses.contains(&Loss::Ledger)
    }

    pub(super) fn check_volume_step(
        &mut self,
        node: usize,
        step: &Step,
        machine: &Machine,
    ) -> Verdict {
        if let Some(handle) = subject(node, step) {
            let is_alone = self.nodes[node].busy.insert(handle.clone());
            ensure!(is_alone, OrderedRelease, "two calls on {handle} are in flight");
        }
        match step {
            Step::Volume(_, VolumeAction::Publish { claim, .. }) => {
                let is_owed = machine.ledger.debts.contains_key(claim);
                ensure!(is_owed, Accounted, "{claim:?} is published before its debt is durable");
            }
            Step::Volume(_, VolumeAction::Unpublish { claim, .. }) => {
                check_unused(claim, &machine.host)?;
            }
            // A mount that vanishes after it was looked at makes the launch fail, as it should.
            Step::Attempt(attempt, Action::Launch(work)) => {
                let Mounts { targets, shut_down, .. } = &machine.host.mounts;
                let missing = Host::claims_of(attempt, work).find(|it| !targets.contains_key(it));
                ensure!(
                    missing.is_none() || !shut_down.is_empty(),
                    UnknownIsNotGone,
                    "{attempt:?} lacks {missing:?}"
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub fn answered(&mut self, node: usize, step: &Step, result: &StepResult, time: Time) {
        if let (Step::Attempt(attempt, _), StepResult::Seen(_)) = (step, result) {
            self.nodes[node].seen_at.entry(attempt.clone()).or_insert(time);
        }
        if let Some(handle) = subject(node, step) {
            self.nodes[node].busy.remove(&handle);
        }
        if let Step::Fixture(id, _) = step {
            self.nodes[node].fixture_steps.remove(id);
        }
    }

    /// Everything in the backend and under the mount roots has someone who will release it.
    pub fn check_storage(
        &self,
        backend: &Backend,
        machines: &[Machine],
        stored: &State,
    ) -> Verdict {
        let listed = Vec::from_iter(stored.volumes(..).map(|volume| (volume.handle(), volume)));
        let key_of = |handle: &VolumeHandle| {
            let volume = listed.iter().find(|(its, _)| its.as_ref() == Some(handle));
            volume.map(|(_, volume)| &volume.spec.key)
        };
        let attachment =
            |handle, node: usize| stored.attachment(key_of(handle)?, machines[node].info.id);
        for (handle, disk) in &backend.disks {
            let is_coming = || {
                stored.volumes(..).filter(|it| it.backing.is_none()).any(|volume| {
                    let mut pending = stored.pending_operations(&volume.spec.key);
                    volume.spec.name == disk.name
                        || pending.any(|it| it.id.to_string() == disk.name)
                })
            };
            let is_listed = key_of(handle).is_some()
                || self.given_up.contains(&disk.name)
                || self.written_off.contains(handle)
                || is_coming();
            ensure!(is_listed, Accounted, "the server does not list {handle}");
            for &node in disk.attachments.keys() {
                let is_known = attachment(handle, node)
                    .is_some_and(|it| it.stage != AttachmentStage::Queued)
                    || self.was_attached(handle, node);
                ensure!(is_known, Accounted, "{handle} is attached to node {node}, off the record");
            }
        }
        for machine in machines {
            let mounts = &machine.host.mounts;
            for handle in mounts.stages.keys() {
                ensure!(mounts.marks.contains_key(handle), Accounted, "{handle} has no mark");
                let mut claims = stored.node_claims(machine.info.id);
                let is_claimed = claims
                    .any(|it| it.is_granted && Some(&it.volume) == key_of(handle))
                    || is_kept_for_strays(handle, machine.info.id, stored);
                ensure!(is_claimed, OrderedRelease, "{handle} is staged with no claim");
            }
            for (claim, mount) in &mounts.targets {
                ensure!(mounts.is_marked(&mount.handle, claim), Accounted, "{claim:?} has no mark");
                let is_claimed = stored.claim(claim).is_some_and(|claim| claim.is_granted)
                    || is_kept_for_strays(&mount.handle, machine.info.id, stored);
                ensure!(
                    is_claimed,
                    OrderedRelease,
                    "{claim:?} is mounted, and the server has no such claim"
                );
            }
        }
        for id in backend.mount_ids.keys().filter(|id| !self.is_forsaken(id)) {
            let is_known = stored.claim(&id.claim).is_some()
                || (self.is_unclaimed(id)
                    && machines[id.node].ledger.debts.contains_key(&id.claim));
            ensure!(is_known, Accounted, "nobody will unmount {id:?}");
        }
        Ok(())
    }

    /// A plugin that serves its node outlasts that node's mounts, or hands them on.
    pub(super) fn check_plugin_stop(
        &self,
        attempt: &AttemptId,
        host: &Host,
        stored: &State,
    ) -> Verdict {
        let Some(life) = self.lives.get(attempt).filter(|life| !life.was_disturbed) else {
            return Ok(());
        };
        let plugin = life.work.task(&attempt.task).and_then(|task| task.plugin.as_ref());
        let Some(plugin) = plugin.filter(|plugin| plugin.role.serves_node()) else { return Ok(()) };
        let forgotten = self.stored.get(&attempt.alloc).filter(|it| self.was_forgotten(it.id));
        let Some(alloc) = stored.allocation(attempt.alloc).or(forgotten) else { return Ok(()) };
        // The one that a restore has brought back succeeds the one that it made the server forget.
        let has_successor = self.stored.values().any(|other| {
            (other.node, &other.slot) == (alloc.node, &alloc.slot)
                && (other.stamps.create_index > alloc.stamps.create_index
                    || (forgotten.is_some() && other.id != alloc.id && other.is_wanted()))
        });
        // With neither record nor note nor server, nothing says that the task is a plugin.
        let met_a_shutdown = self.met_by_shutdown.contains(attempt);
        let is_unknowable = (self.cleaned_up.contains(&attempt.alloc) || met_a_shutdown)
            && life.losses.is_superset(&[Loss::Ledger, Loss::RunDir].into());
        let is_hurried = |it: &Allocation| it.stop.is_some_and(|stop| stop.skip_shutdown_delay);
        let is_excused = has_successor
            || is_hurried(alloc)
            || self.pasts(alloc.id).any(is_hurried)
            || self.restarted.contains(attempt)
            // To the next agent, the stop that a shutdown had begun is a restart.
            || (met_a_shutdown && self.nodes[life.node].purpose != Purpose::Shutdown)
            || life.may_be_stopped
            || life.is_mute
            || is_unknowable
            || self.is_nameless(attempt);
        let user = host.mounts.all().find(|mount| mount.handle.plugin == plugin.id);
        ensure!(
            is_excused || user.is_none(),
            OrderedRelease,
            "plugin {attempt:?} is stopped under {user:?}"
        );
        Ok(())
    }

    /// A task has just started: it has the very volumes that it was granted, and no rival for them.
    pub(super) fn check_binds(
        &self,
        node: usize,
        attempt: &AttemptId,
        work: &Work,
        machines: &[Machine],
        stored: &State,
    ) -> Verdict {
        let ours = machines[node].host.binds().filter(|(user, ..)| *user == attempt);
        for (_, ClaimId { label, .. }, mount) in ours {
            let granted = work.grant.claims().find(|(other, _)| *other == label);
            let granted = granted.and_then(|(_, key)| stored.volume(key)?.handle());
            let handle = &mount.handle;
            let is_right =
                granted.as_ref() == Some(handle) || self.is_unknown(attempt.alloc, stored);
            ensure!(is_right, DataStays, "{attempt:?} was given {handle}");
            for (other_node, machine) in machines.iter().enumerate() {
                let rival = machine.host.binds().find(|(user, _, other)| {
                    user.alloc != attempt.alloc
                        && other.handle == *handle
                        && clash(&mount.usage, &other.usage, node == other_node)
                });
                ensure!(
                    rival.is_none(),
                    OneWriter,
                    "{attempt:?} writes to {handle} beside {rival:?}"
                );
            }
        }
        Ok(())
    }

    /// A planner that asks for a call has had an answer to its probe.
    pub(super) fn plugin_called(&mut self, attempt: &AttemptId, time: Time) {
        let Some(life) = self.lives.get_mut(attempt) else { return };
        let plugin = life.work.task(&attempt.task).and_then(|task| task.plugin.as_ref());
        let age = (time - life.started_at).mul_f64(1.1);
        life.is_mute &= plugin.is_some_and(|plugin| age >= plugin.health_timeout);
    }
}

/// The volume about which a step calls a plugin.
fn subject(node: usize, step: &Step) -> Option<VolumeHandle> {
    Request::of(node, step)?.volume()
}

fn clash(ours: &Usage, theirs: &Usage, share_a_node: bool) -> bool {
    let allows_two = |usage: &Usage| match usage.capability.access {
        AccessMode::MultiNodeMultiWriter => true,
        AccessMode::SingleNodeMultiWriter => share_a_node,
        _ => false,
    };
    let both_write = !ours.read_only && !theirs.read_only;
    both_write && !(allows_two(ours) && allows_two(theirs))
}

pub(super) fn check_released(alloc: AllocId, host: &Host) -> Verdict {
    let marked = host.mounts.marks.values().flat_map(|marks| marks.claims.keys());
    let held = marked.chain(host.mounts.targets.keys()).find(|claim| claim.alloc == alloc);
    ensure!(held.is_none(), OrderedRelease, "a directory went before the release of {held:?}");
    Ok(())
}
