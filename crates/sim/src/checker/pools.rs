//! What must hold of pools at every commit: the space that they offer and promise is really there.

use std::collections::{BTreeMap, BTreeSet};

use control::State;
use model::controller::Call;
use model::{NodeId, Operation, OperationKind, Profile, ProfileName, Volume, VolumeKey};
use reconcile::Step;

use super::{Checker, Scene, Verdict, ensure};
use crate::backend::{Backend, Drive, Request, Vendor};

#[derive(Default)]
pub(super) struct PoolFacts {
    /// The store as it was last judged.
    before: State,
    meanings: BTreeMap<ProfileName, Profile>,
    /// The instance's volume for which each name was given to the plugin.
    owners: BTreeMap<String, VolumeKey>,
    /// The ids of volumes that were imported with no profile.
    pub borrowed: BTreeSet<String>,
    /// The names of instances' volumes that a restore made the server forget.
    disowned: BTreeSet<String>,
    /// Volumes with a call under way at a restore, by name or id. It may land after any round.
    in_flight: BTreeSet<String>,
    /// The ids of volumes that had grown since a snapshot, or by a call whose repeat was refused.
    outgrown: BTreeSet<String>,
}

impl Checker {
    pub fn planted(&mut self, name: String) {
        self.given_up.insert(name);
    }

    pub fn knows_meaning_of(&self, profile: &ProfileName) -> bool {
        self.pools.meanings.contains_key(profile)
    }

    pub fn refused(&mut self, request: &Request, backend: &Backend) {
        let (Step::Errand(_, _, call), Some(handle)) = (&request.step, request.volume()) else {
            return;
        };
        if let (Call::Expand { size, .. }, Some(disk)) = (&**call, backend.disks.get(&handle))
            && disk.bytes >= size.min
        {
            self.pools.outgrown.insert(handle.id);
        }
    }

    pub(super) fn rewind_pools(&mut self, lost: &State, state: &State) {
        let facts = &mut self.pools;
        for (name, key) in &facts.owners {
            let handle = state.volume(key).and_then(|volume| volume.handle());
            if handle.is_none_or(|handle| !handle.id.starts_with(name)) {
                facts.disowned.insert(name.clone());
                self.given_up.insert(name.clone());
            }
        }
        for call in lost.operations(..).filter(|it| !it.status.has_ended()) {
            if let Some(volume) = call.volume.as_ref().and_then(|key| lost.volume(key)) {
                let id = volume.handle().map(|handle| handle.id);
                facts.in_flight.insert(id.unwrap_or_else(|| name_given(call, volume)));
            }
        }
        for volume in state.volumes(..) {
            let last = lost.volume(&volume.spec.key).and_then(|it| it.backing.as_ref());
            let grown = last.filter(|last| volume.bytes() < last.bytes);
            facts.outgrown.extend(grown.map(|backing| backing.external_id.clone()));
        }
        facts.meanings.clear();
        facts.before = state.clone();
    }

    /// What the volume has grown by, of which a restore or a refusal has left the server no record.
    pub(super) fn forgotten_growth(&self, volume: &Volume, scene: &Scene) -> u64 {
        let PoolFacts { outgrown, in_flight, .. } = &self.pools;
        let handle = volume.handle();
        let handle = handle.filter(|it| outgrown.contains(&it.id) || in_flight.contains(&it.id));
        let disk = handle.and_then(|handle| scene.backend.disks.get(&handle));
        disk.map_or(0, |disk| disk.bytes.saturating_sub(volume.bytes()))
    }

    pub fn check_pools(&mut self, scene: &Scene) -> Verdict {
        self.check_meanings(scene.state)?;
        self.check_offers(scene)?;
        let mut pending = scene.state.operations(..).filter(|it| !it.status.has_ended());
        pending.try_for_each(|operation| self.check_plan(operation, scene))?;
        self.pools.before = scene.state.clone();
        self.check_one_volume_each(scene)
    }

    /// The built-in profile's is fixed only by its first volume.
    fn check_meanings(&mut self, state: &State) -> Verdict {
        for profile in state.profiles() {
            let name = &profile.name;
            if state.has_applied_profiles()
                || state.volumes(..).any(|it| it.profile() == Some(name))
            {
                let first = self.pools.meanings.entry(name.clone());
                let first = first.or_insert_with(|| Profile::clone(profile));
                let is_same = first.parameters == profile.parameters;
                ensure!(is_same, TrueCapacity, "profile {name} has changed its meaning");
            }
        }
        Ok(())
    }

    fn check_offers(&self, scene: &Scene) -> Verdict {
        for pool in scene.state.storage_pools() {
            let (name, node) = (pool.profile, scene.number_of(pool.provider.key.node));
            let drive = drive_of(scene.state, name);
            ensure!(drive.is_some(), TrueCapacity, "node {node} offers dead profile {name}");
            let drive = drive.unwrap_or_default();
            let (offered, room) = (pool.free_bytes, self.room(node, drive, scene));
            let promised = promised(node, drive, scene, |_| true);
            ensure!(
                offered + promised <= room,
                TrueCapacity,
                "node {node} offers {offered} of {name}, with {promised} of {room} promised"
            );
        }
        Ok(())
    }

    /// A commit can hold several decisions, so one may rest on the store before it or after.
    fn check_plan(&mut self, operation: &Operation, scene: &Scene) -> Verdict {
        let (before, id) = (&self.pools.before, operation.id);
        let charge = operation.charge.as_ref();
        let Some((charge, profile)) = charge.and_then(|it| Some((it, it.profile.as_ref()?))) else {
            return Ok(());
        };
        let Some(key) = &operation.volume else { return Ok(()) };
        let old = before.operation(id);
        let is_successor = || scene.state.operations(..).any(|it| it.successor == Some(id));
        let is_new = old.map_or_else(|| !is_successor(), |old| old.charge.is_none());
        let begins = operation.controller.is_some() && old.is_none_or(|it| it.controller.is_none());
        let drive = drive_of(before, profile).or(drive_of(scene.state, profile));
        ensure!(
            drive.is_some() || !(is_new || begins),
            TrueCapacity,
            "{id:?} draws on dead profile {profile}"
        );
        if let Some(drive) = drive.filter(|_| is_new) {
            let node = scene.number_of(charge.node);
            let reserved = [before, scene.state].map(|it| kept_for_others(it, charge.node, drive));
            let (reserved, room) = (reserved[0].min(reserved[1]), self.room(node, drive, scene));
            let promised = promised(node, drive, scene, |volume| volume.pool.is_some());
            ensure!(
                promised + reserved <= room,
                TrueCapacity,
                "{id:?} over-commits {profile}: {promised} promised, {reserved} reserved, of {room}"
            );
        }
        if operation.kind == OperationKind::Create {
            self.pools.owners.insert(id.to_string(), key.clone());
        }
        Ok(())
    }

    fn check_one_volume_each(&self, Scene { state, backend, .. }: &Scene) -> Verdict {
        let disks = backend.disks.iter().filter(|(handle, disk)| {
            !self.written_off.contains(handle) && !self.pools.disowned.contains(&disk.name)
        });
        let mut owners = BTreeSet::new();
        for key in disks.filter_map(|(_, disk)| self.pools.owners.get(&disk.name)) {
            ensure!(owners.insert(key), TrueCapacity, "{} has been made twice", key.id);
        }
        let mut handles = BTreeSet::new();
        for handle in state.volumes(..).filter_map(|volume| volume.handle()) {
            ensure!(handles.insert(handle.clone()), DataStays, "two volumes stand for {handle}");
        }
        Ok(())
    }

    /// The server cannot know of clutter, nor of what a node made and never told it of.
    fn room(&self, node: usize, drive: &str, Scene { backend, .. }: &Scene) -> u64 {
        let untold = backend.disks.iter().filter_map(|(handle, disk)| {
            let was_in_flight =
                [&handle.id, &disk.name].iter().any(|it| self.pools.in_flight.contains(*it));
            (was_in_flight || self.written_off.contains(handle)).then_some(disk)
        });
        let untold = untold.filter(|disk| disk.home == Some(node) && disk.drive == drive);
        backend.room(node, drive) + untold.map(|disk| disk.bytes).sum::<u64>()
    }
}

impl Scene<'_> {
    pub(super) fn number_of(&self, node: NodeId) -> usize {
        self.machines.iter().take_while(|machine| machine.info.id != node).count()
    }
}

/// `None` if the profile is dead: it is not in the set, or is for another plugin.
pub(super) fn drive_of<'a>(state: &'a State, profile: &str) -> Option<&'a str> {
    let is_local = |it: &Profile| it.selector.plugins().any(|id| *id == Vendor::Local.id());
    state.profile(profile).filter(|it| is_local(it)).map(|it| Drive::named_in(&it.parameters))
}

/// What the plugin is to call the volume that `create` makes.
pub(super) fn name_given(create: &Operation, volume: &Volume) -> String {
    if volume.pool.is_some() { create.id.to_string() } else { volume.spec.name.clone() }
}

/// What an operation has yet to take from its drive.
pub(super) fn still_needed(operation: &Operation, volume: &Volume, scene: &Scene) -> u64 {
    let disks = &scene.backend.disks;
    match operation.kind {
        OperationKind::Create => {
            let name = name_given(operation, volume);
            if disks.values().any(|disk| disk.name == name) { 0 } else { volume.spec.size.min }
        }
        OperationKind::Expand { size } => {
            let disk = volume.handle().and_then(|handle| disks.get(&handle));
            disk.map_or(0, |disk| size.min.saturating_sub(disk.bytes))
        }
        _ => 0,
    }
}

/// What the operations that are planned on a drive, or under way there, have yet to take.
fn promised(node: usize, drive: &str, scene: &Scene, counts: impl Fn(&Volume) -> bool) -> u64 {
    let Scene { state, machines, .. } = scene;
    let needs = state.operations(..).filter(|it| !it.status.has_ended()).filter_map(|operation| {
        let volume = state.volume(operation.volume.as_ref()?).filter(|it| counts(it))?;
        let at = operation.controller.or(operation.charge.as_ref().map(|charge| charge.node))?;
        let is_here =
            at == machines[node].info.id && Drive::named_in(&volume.spec.parameters) == drive;
        is_here.then(|| still_needed(operation, volume, scene))
    });
    needs.sum()
}

/// What namespaces that have no job have reserved in the drive's pools.
fn kept_for_others(state: &State, node: NodeId, drive: &str) -> u64 {
    let kept = state.node_providers(node).flat_map(|provider| {
        let reservations = provider.record.reservations.iter().filter(move |(profile, _)| {
            provider.record.pools.contains_key(*profile) && drive_of(state, profile) == Some(drive)
        });
        reservations.flat_map(|(_, holders)| holders)
    });
    kept.filter(|(holder, _)| **holder != Default::default()).map(|(_, bytes)| bytes).sum()
}
