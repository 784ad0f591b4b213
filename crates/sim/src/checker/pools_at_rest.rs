//! What must come true of pools once the faults have ended.

use std::collections::{BTreeMap, BTreeSet};

use model::{JobKind, JobSpec, Operation, Owner, Phase, ProviderKey, Slot};

use super::pools::{drive_of, still_needed};
use super::rest::check_runs;
use super::{Checker, Scene, Verdict, ensure};
use crate::backend::{Drive, Vendor};

impl Checker {
    /// Nothing waits but for a profile that is dead, or for room that is not there.
    pub fn check_all_that_fits(&self, scene: &Scene) -> Verdict {
        let state = scene.state;
        let mut pending = state.operations(..).filter(|it| !it.status.has_ended());
        let idle = pending.find(|operation| !self.lacks_room(operation, scene));
        ensure!(idle.is_none(), Convergence, "{idle:?} is still pending, and has the room");
        state.allocations(..).try_for_each(|alloc| check_runs(alloc, scene))?;
        for job in state.jobs(..).map(|view| view.job).filter(|job| !job.stopped) {
            let (spec, group) = (&job.spec, &job.spec.groups[0]);
            for index in (0..group.count).filter(|_| !group.volumes.is_empty()) {
                let slot = Slot { job: spec.key.clone(), group: group.name.clone(), index };
                let mut allocs = state.job_allocations(&spec.key).filter(|it| it.slot == slot);
                let is_filled = allocs.any(|alloc| match spec.kind {
                    JobKind::Batch => alloc.status.phase == Phase::Complete,
                    _ => alloc.is_wanted(),
                });
                let node = (0..scene.machines.len()).find(|node| fits(spec, &slot, *node, scene));
                ensure!(is_filled || node.is_none(), Convergence, "{slot} would fit on {node:?}");
            }
        }
        check_measured(scene)
    }

    fn lacks_room(&self, operation: &Operation, scene: &Scene) -> bool {
        let volume = operation.volume.as_ref().and_then(|key| scene.state.volume(key));
        // An instance whose volume cannot be made is taken back instead.
        let Some(volume) = volume.filter(|it| it.pool.is_none() || it.backing.is_some()) else {
            return false;
        };
        let mut nodes = (0..scene.machines.len())
            .filter(|node| volume.home.is_none_or(|home| scene.number_of(home) == *node));
        let needed = still_needed(operation, volume, scene) + self.forgotten_growth(volume, scene);
        nodes.any(|node| match volume.profile() {
            Some(profile) => available(node, profile, scene).is_none_or(|bytes| bytes < needed),
            None => scene.backend.free(node, Drive::NAMES[0]) < needed,
        })
    }
}

/// Each node's pools are its drives' free space, and each of its volumes is in one list.
pub(super) fn check_measured(Scene { state, machines, backend }: &Scene) -> Verdict {
    for (node, machine) in machines.iter().enumerate() {
        let key = ProviderKey { node: machine.info.id, plugin: Vendor::Local.id() };
        let provider = state.provider(&key);
        let offered = provider.into_iter().flat_map(|provider| provider.pools());
        let offered: BTreeMap<_, _> = offered.map(|it| (it.profile, it.free_bytes)).collect();
        let free = state.profiles().filter_map(|profile| {
            Some((&profile.name, backend.free(node, drive_of(state, &profile.name)?)))
        });
        let free: BTreeMap<_, _> = free.filter(|(_, bytes)| *bytes > 0).collect();
        ensure!(offered == free, TrueCapacity, "node {node} offers {offered:?} of {free:?}");

        let listed = provider.into_iter().flat_map(|provider| provider.preexisting());
        let listed: BTreeSet<_> = listed.map(|backing| &backing.external_id).collect();
        let unclaimed = backend.disks.iter().filter(|(handle, disk)| {
            disk.home == Some(node)
                && state.volumes(..).all(|it| it.handle().as_ref() != Some(handle))
        });
        let unclaimed: BTreeSet<_> = unclaimed.map(|(handle, _)| &handle.id).collect();
        ensure!(listed == unclaimed, Accounted, "node {node} lists {listed:?} of {unclaimed:?}");
    }
    Ok(())
}

/// Each instance's volume is as large as its job asks.
pub(super) fn check_grown(Scene { state, backend, .. }: &Scene) -> Verdict {
    for volume in state.volumes(..) {
        let asked = volume.owner().and_then(|Owner { slot, label }| {
            let job = state.job(&slot.job).map(|view| view.job).filter(|job| !job.stopped)?;
            let group = job.spec.group(&slot.group).filter(|group| slot.index < group.count)?;
            Some(group.volume(label)?.of_pool()?.1)
        });
        let bytes = volume.handle().and_then(|it| backend.disks.get(&it)).map(|disk| disk.bytes);
        ensure!(bytes >= asked, Convergence, "{} has not grown", volume.spec.key.id);
    }
    Ok(())
}

/// Whether the volumes that the instance has are on the node, and the rest can be made there.
fn fits(spec: &JobSpec, slot: &Slot, node: usize, scene: &Scene) -> bool {
    let mut needed = BTreeMap::<_, u64>::new();
    spec.groups[0].volumes.iter().all(|request| {
        let Some((profile, bytes)) = request.of_pool() else { return true };
        let owner = Owner { slot: slot.clone(), label: request.label.clone() };
        if let Some(volume) = scene.state.volumes(..).find(|it| it.owner() == Some(&owner)) {
            return volume.home == Some(scene.machines[node].info.id);
        }
        let needed = needed.entry(drive_of(scene.state, profile)).or_default();
        *needed += bytes;
        available(node, profile, scene).is_some_and(|bytes| *needed <= bytes)
    })
}

/// The least that a job can have of a live profile: other reservations are taken to be unused.
fn available(node: usize, profile: &str, scene: &Scene) -> Option<u64> {
    let Scene { state, machines, backend } = scene;
    let drive = drive_of(state, profile)?;
    let reservations =
        state.node_providers(machines[node].info.id).flat_map(|it| it.reservations());
    let others = reservations.filter(|it| {
        let is_own = it.profile.as_str() == profile && *it.namespace == Default::default();
        !is_own && drive_of(state, it.profile) == Some(drive)
    });
    Some(backend.free(node, drive).saturating_sub(others.map(|it| it.bytes).sum()))
}
