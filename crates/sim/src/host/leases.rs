//! What a task's init and a mount's guard do with no agent: they end what has outlived its lease.

use std::collections::{BTreeMap, BTreeSet};

use model::{AllocId, AttemptId, Uptime, VolumeHandle};
use reconcile::{Leases, Tenure, VolumeAction};

use super::{Happening, Host, Offspring, Time, Timer};

/// In true time. They outlast the agent and its files, and go with a reboot.
#[derive(Debug, Default)]
pub(super) struct Deadlines {
    /// For the kill signal, and for the kill.
    allocs: BTreeMap<AllocId, (Time, Time)>,
    volumes: BTreeMap<VolumeHandle, Time>,
    /// Leased attempts that have started, and whose lease has yet to run out.
    pub watched: BTreeSet<AttemptId>,
}

impl Deadlines {
    /// So it is in most runs, whose every event would pay for a look.
    fn is_idle(&self) -> bool {
        self.watched.is_empty() && self.volumes.is_empty()
    }
}

impl Host {
    /// `when` gives the true time at which the host's clock shows a reading.
    pub(crate) fn take_leases(&mut self, leases: Leases, when: impl Fn(Uptime) -> Time) {
        let Deadlines { allocs, volumes, .. } = &mut self.deadlines;
        for (alloc, term) in leases.allocs {
            let known = allocs.entry(alloc).or_default();
            *known = (when(term.stop_at), when(term.kill_at)).max(*known);
        }
        for (handle, tenure) in leases.volumes {
            match tenure {
                Tenure::Unlimited => volumes.remove(&handle),
                Tenure::Until(end) => volumes.insert(handle, when(end)),
                Tenure::Revoked => volumes.insert(handle, Time::ZERO),
            };
        }
        self.enforce_leases();
    }

    pub(super) fn has_lease(&self, alloc: AllocId) -> bool {
        self.deadlines.allocs.get(&alloc).is_some_and(|(stop_at, _)| self.time < *stop_at)
    }

    fn guarded(&self) -> impl Iterator<Item = (&VolumeHandle, Time)> {
        let ends = self.deadlines.volumes.iter().map(|(handle, end)| (handle, *end));
        ends.filter(|(handle, _)| self.mounts.all().any(|mount| mount.handle == **handle))
    }

    pub(super) fn next_lease_end(&self) -> Option<Time> {
        if self.deadlines.is_idle() {
            return None;
        }
        let Deadlines { allocs, watched, .. } = &self.deadlines;
        let stops = watched.iter().filter_map(|attempt| Some(allocs.get(&attempt.alloc)?.0));
        stops.chain(self.guarded().map(|(_, end)| end)).min()
    }

    pub(super) fn enforce_leases(&mut self) {
        if self.deadlines.is_idle() {
            return;
        }
        self.deadlines.watched.retain(|attempt| self.processes.contains_key(attempt));
        let lapsed = self.deadlines.watched.iter().filter(|it| !self.has_lease(it.alloc));
        for attempt in lapsed.cloned().collect::<Vec<_>>() {
            self.lapse(&attempt);
        }
        let ended = self.guarded().filter(|(_, end)| *end <= self.time);
        for handle in ended.map(|(handle, _)| handle.clone()).collect::<Vec<_>>() {
            self.shut_down(handle);
        }
    }

    fn lapse(&mut self, attempt: &AttemptId) {
        self.deadlines.watched.remove(attempt);
        self.happenings.push(Happening::Lapsed(attempt.clone()));
        if let Some(keeper) = self.keepers.get_mut(attempt).filter(|it| it.exit.is_none()) {
            keeper.asked.get_or_insert(keeper.terms);
            keeper.lease_ran_out = true;
        }
        let kill_at = self.deadlines.allocs.get(&attempt.alloc).map_or(self.time, |it| it.1);
        self.after(kill_at.saturating_sub(self.time), attempt, Timer::LeaseKill);
        self.come_to_rest(attempt);
    }

    /// What is left of such a mount can do nothing, so the model keeps only its marks.
    fn shut_down(&mut self, handle: VolumeHandle) {
        self.mounts.stages.remove(&handle);
        self.mounts.targets.retain(|_, mount| mount.handle != handle);
        for processes in self.processes.values_mut() {
            processes.binds.retain(|(_, mount)| mount.handle != handle);
        }
        self.happenings.push(Happening::ShutDown(handle.clone()));
        self.mounts.shut_down.insert(handle);
    }

    /// Whether the volume's guard keeps the call from having any effect.
    pub(crate) fn is_barred(&self, handle: &VolumeHandle, action: &VolumeAction) -> bool {
        let has_ended = self.deadlines.volumes.get(handle).is_some_and(|end| *end <= self.time);
        match action {
            VolumeAction::Stage(..) => has_ended,
            VolumeAction::Publish { .. } | VolumeAction::Grow { .. } => {
                has_ended || self.mounts.shut_down.contains(handle)
            }
            _ => false,
        }
    }

    /// The attempts with a process that could yet run. One that is killed cannot, even if stuck.
    pub(crate) fn able_to_run(&self) -> impl Iterator<Item = &AttemptId> {
        let able = self.processes.iter().filter(|(_, it)| {
            it.due_exit.is_none() || !(it.is_offspring_killed || it.offspring == Offspring::None)
        });
        able.map(|(attempt, _)| attempt)
    }
}
