//! Images with their pins, and networks with their marks.

use std::collections::{BTreeMap, BTreeSet};

use model::{AttemptId, Fixture, FixtureId, NetworkMode, Task};
use reconcile::Work;

use super::{Happening, Host};

#[derive(Default)]
pub struct Fixtures {
    images: BTreeSet<String>,
    pins: BTreeMap<FixtureId, String>,
    networks: BTreeMap<FixtureId, Network>,
    /// Removals are not synced, so a power cut can undo them.
    removed_pins: Vec<(FixtureId, String)>,
    removed_marks: Vec<(FixtureId, Network)>,
}

#[derive(Debug, Clone)]
struct Network {
    extent: Extent,
    ports: Vec<u16>,
    /// Its plugins may keep state on disk, so its mark outlasts a reboot.
    is_durable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Extent {
    Mark,
    /// Its firewall rules stand, but no task could use it.
    Part,
    Whole,
}

impl Fixtures {
    /// Those that have any trace.
    pub fn all(&self) -> impl Iterator<Item = &FixtureId> {
        self.pins.keys().chain(self.networks.keys())
    }

    pub fn is_whole(&self, id: &FixtureId) -> bool {
        self.pins.get(id).is_some_and(|image| self.images.contains(image))
            || self.networks.get(id).is_some_and(|network| network.extent == Extent::Whole)
    }

    /// The networks that have anything in the kernel, each with the host's ports that lead to it.
    pub(crate) fn wired(&self) -> impl Iterator<Item = (&FixtureId, &[u16])> {
        let wired = self.networks.iter().filter(|(_, network)| network.extent > Extent::Mark);
        wired.map(|(id, network)| (id, &network.ports[..]))
    }

    /// Whether it is an image that has to come from a registry or an archive.
    pub(crate) fn must_fetch(&self, id: &FixtureId, work: &Work) -> bool {
        let container = user(id, work).and_then(|task| task.driver.container());
        matches!(id.fixture, Fixture::Image(_))
            && container.is_some_and(|it| !self.images.contains(&it.image.name))
    }

    /// Its plugins stop halfway through an ADD. A network that is whole is not touched by one.
    pub(crate) fn half_make(&mut self, id: &FixtureId, work: &Work) {
        self.make(id, work, Extent::Part);
    }

    /// Its plugins stop halfway through a DEL.
    pub(crate) fn half_remove(&mut self, id: &FixtureId) {
        self.networks.entry(id.clone()).and_modify(|it| it.extent = it.extent.min(Extent::Part));
    }

    fn make(&mut self, id: &FixtureId, work: &Work, extent: Extent) {
        let network = self.networks.entry(id.clone()).or_insert_with(|| network(id, work));
        network.extent = network.extent.max(extent);
    }

    pub(super) fn release(&mut self, id: &FixtureId) {
        self.removed_pins.extend(self.pins.remove_entry(id));
        self.removed_marks.extend(self.networks.remove_entry(id));
    }

    pub(crate) fn collect_images(&mut self) {
        self.images.retain(|image| self.pins.values().any(|pinned| pinned == image));
    }

    pub(crate) fn wipe_images(&mut self) {
        self.images.clear();
        self.pins.clear();
        self.removed_pins.clear();
    }

    pub(super) fn cut_power(&mut self, mut is_undone: impl FnMut() -> bool) {
        self.pins.extend(self.removed_pins.drain(..).filter(|_| is_undone()));
        self.networks.extend(self.removed_marks.drain(..).filter(|_| is_undone()));
        self.networks.retain(|_, network| network.is_durable);
        self.networks.values_mut().for_each(|network| network.extent = Extent::Mark);
    }
}

impl Host {
    /// The fixtures that the attempt's task needs.
    pub fn fixtures_of(attempt: &AttemptId, work: &Work) -> Vec<FixtureId> {
        let both = work.group().zip(work.task(&attempt.task));
        let needed = both.into_iter().flat_map(|(group, task)| Fixture::needed_by(group, task));
        needed.map(|fixture| FixtureId { alloc: attempt.alloc, fixture }).collect()
    }

    pub(super) fn acquire(&mut self, id: &FixtureId, work: &Work) -> Result<(), String> {
        if id.fixture.is_preparation() {
            // The model keeps no files.
            return if self.is_disk_full { Err("no space left on device".into()) } else { Ok(()) };
        }
        if id.fixture.is_network() {
            self.fixtures.make(id, work, Extent::Whole);
            return Ok(());
        }
        let task = user(id, work).ok_or("no such task")?;
        let image = &task.driver.container().ok_or("the task has no image")?.image;
        if self.fixtures.is_whole(id) {
            return Ok(());
        }
        if self.is_disk_full {
            return Err("no space left on device".to_owned());
        }
        let has_home = self.directories.get(&id.alloc).is_some_and(|it| it.contains(&task.name));
        if image.load.is_some() && !has_home {
            return Err("no such archive".to_owned());
        }
        self.fixtures.images.insert(image.name.clone());
        self.fixtures.pins.insert(id.clone(), image.name.clone());
        Ok(())
    }

    pub(super) fn release(&mut self, id: &FixtureId) {
        self.happenings.push(Happening::Released(id.clone()));
        self.fixtures.release(id);
    }
}

/// The one task that it is for, if it is not the group's.
fn user<'a>(id: &FixtureId, work: &'a Work) -> Option<&'a Task> {
    work.task(id.fixture.task()?)
}

fn network(id: &FixtureId, work: &Work) -> Network {
    let own = user(id, work).and_then(|task| task.driver.container()).map(|it| &it.network.ports);
    let ports =
        work.grant.ports.iter().filter(|port| own.is_none_or(|it| it.contains(&port.label)));
    let is_custom = work.group().is_some_and(|it| matches!(it.network.mode, NetworkMode::Cni(_)));
    Network {
        extent: Extent::Mark,
        ports: ports.map(|port| port.number).collect(),
        is_durable: own.is_none() && is_custom,
    }
}
