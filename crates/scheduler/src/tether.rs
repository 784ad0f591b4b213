//! Data that ties an instance to its node. Another node may have a volume of the same name, but not
//! what is in it.

use std::fmt::{self, Display};

use model::{
    Allocation, Feature, Group, NamedVolume, Node, NodeId, PluginId, Tie, VolumeGrant,
    VolumeRequest, VolumeSource,
};

use crate::{Position, Seat, Snapshot, source_name};

/// A volume that each node has by itself, and that placement takes by its name alone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LocalVolume {
    Host(String),
    Named(String),
}

impl Display for LocalVolume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(name) => write!(f, "host volume {name:?}"),
            Self::Named(name) => write!(f, "named volume {name:?}"),
        }
    }
}

impl Snapshot<'_> {
    /// The node that the seat's next allocation has to go to, and the volume that it is for.
    /// A canary is to take its instance's place, so it is tied as that is.
    pub fn tether(&self, seat: &Seat) -> Option<(NodeId, LocalVolume)> {
        let (Position::Instance(index) | Position::Canary(index)) = seat.position else {
            return None;
        };
        let (_, group) = self.group_asking_for(seat)?;
        let own = self.predecessor(seat).and_then(|previous| self.tether_to(previous, group));
        own.or_else(|| {
            let instance = Seat { group: seat.group.clone(), position: Position::Instance(index) };
            self.tether_to(self.predecessor(&instance).filter(|_| instance != *seat)?, group)
        })
    }

    fn tether_to(&self, previous: &Allocation, group: &Group) -> Option<(NodeId, LocalVolume)> {
        let home = &self.fleet.host(previous.node).filter(|_| previous.next.is_none())?.node;
        let is_tied = match previous.tie {
            Tie::WhileIneligible => home.is_ineligible,
            Tie::Firm => true,
            Tie::Cut => false,
        };
        let had = |volume: &LocalVolume| match volume {
            LocalVolume::Host(name) => {
                previous.grant.volumes.values().any(|it| self.host_volume_name(it) == Some(name))
            }
            LocalVolume::Named(_) => (self.group_of(previous))
                .is_some_and(|old| named_volumes(old, home).any(|it| it == *volume)),
        };
        let mut volumes = is_tied.then(|| local_volumes(group, previous.slot.index, home))?;
        Some((previous.node, volumes.find(had)?))
    }

    fn host_volume_name<'a>(&'a self, grant: &'a VolumeGrant) -> Option<&'a String> {
        match grant {
            VolumeGrant::Configured(name) => Some(name),
            VolumeGrant::Claimed(key) => {
                let volume = &self.depot.stock(key)?.volume;
                volume.host().map(|_| &volume.spec.name)
            }
        }
    }
}

/// Those that the group's instance with this index writes, when it runs on `node`.
pub fn local_volumes(group: &Group, index: u32, node: &Node) -> impl Iterator<Item = LocalVolume> {
    let is_written = |request: &&VolumeRequest| {
        matches!(request.source, VolumeSource::Host { .. }) && writes_to(group, request)
    };
    let requests = group.volumes.iter().filter(is_written);
    let of_host = requests.map(move |it| LocalVolume::Host(source_name(&it.source, index)));
    of_host.chain(named_volumes(group, node))
}

fn named_volumes(group: &Group, node: &Node) -> impl Iterator<Item = LocalVolume> {
    let containers = group.tasks.iter().filter_map(|task| task.driver.container());
    let volumes = containers.flat_map(|container| container.written_volumes());
    volumes.filter(|volume| !is_global(volume, node)).map(|it| LocalVolume::Named(it.name))
}

/// Only the word of its plugin shows that other nodes have the same data.
fn is_global(volume: &NamedVolume, node: &Node) -> bool {
    let facts = volume.driver.as_ref().and_then(|driver| {
        let id = PluginId::from(format!("{}{driver}", PluginId::DOCKER_PREFIX));
        node.plugins.get(&id)?.node.as_ref()?.facts.as_ref()
    });
    facts.is_some_and(|facts| !facts.has(Feature::Topology))
}

/// Whether a task of the group mounts the volume for writing.
pub(crate) fn writes_to(group: &Group, request: &VolumeRequest) -> bool {
    let mut mounts = group.tasks.iter().flat_map(|task| &task.volume_mounts);
    !request.read_only && mounts.any(|mount| mount.volume == request.label && !mount.read_only)
}
