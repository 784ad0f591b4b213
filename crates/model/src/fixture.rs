//! What an allocation holds on its node across the restarts of its tasks.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{AllocId, ContainerNetworkMode, DiskCarry, Group, NetworkMode, Task, TaskName};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fixture {
    /// A pin, which keeps the task's image on the node.
    Image(TaskName),
    /// A network namespace that the tasks share, with its addresses and firewall rules.
    GroupNetwork,
    /// The same, for one container.
    TaskNetwork(TaskName),
    /// The files that its predecessor's ephemeral disk held.
    CarriedDisk,
    /// Files in the task's directory.
    Prepared(TaskName, Preparation),
}

/// What is written into a task's directory before its launch, in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preparation {
    Artifacts,
    Payload,
    Identity,
    Templates,
}

impl Preparation {
    const ALL: [Self; 4] = [Self::Artifacts, Self::Payload, Self::Identity, Self::Templates];

    fn is_needed_by(self, task: &Task) -> bool {
        match self {
            Self::Artifacts => !task.artifacts.is_empty(),
            Self::Payload => task.payload_file.is_some(),
            Self::Identity => !task.identities.is_empty(),
            Self::Templates => !task.templates.is_empty(),
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Artifacts => "artifacts",
            Self::Payload => "payload",
            Self::Identity => "identity",
            Self::Templates => "templates",
        }
    }
}

impl Fixture {
    /// Those that a task needs before it starts.
    pub fn needed_by(group: &Group, task: &Task) -> impl Iterator<Item = Self> + use<> {
        let image = task.driver.container().map(|_| Self::Image(task.name.clone()));
        let network = Self::network_of(group, task).map(|(network, _)| network);
        let disk = (group.disk_carry != DiskCarry::Nowhere).then_some(Self::CarriedDisk);
        let prepared = Preparation::ALL
            .map(|it| it.is_needed_by(task).then(|| Self::Prepared(task.name.clone(), it)));
        [image, network, disk].into_iter().chain(prepared).flatten()
    }

    /// The namespace that a task joins, and its mode. `None` is the host's.
    pub fn network_of(group: &Group, task: &Task) -> Option<(Self, NetworkMode)> {
        let own = |mode| Some((Self::TaskNetwork(task.name.clone()), mode));
        match (task.driver.container().map(|it| it.network.mode), &group.network.mode) {
            (Some(Some(ContainerNetworkMode::Host)), _) | (None, NetworkMode::Host) => None,
            (Some(Some(ContainerNetworkMode::None)), _) => own(NetworkMode::None),
            (Some(Some(ContainerNetworkMode::Bridge)), _) | (Some(None), NetworkMode::Host) => {
                own(NetworkMode::Bridge)
            }
            (_, shared) => Some((Self::GroupNetwork, shared.clone())),
        }
    }

    pub const fn is_network(&self) -> bool {
        matches!(self, Self::GroupNetwork | Self::TaskNetwork(_))
    }

    /// Whether it is only files in the allocation's directory, which go with that and need no
    /// release of their own.
    pub const fn is_preparation(&self) -> bool {
        matches!(self, Self::CarriedDisk | Self::Prepared(..))
    }

    /// The one task that it is for, if it is not the group's.
    pub const fn task(&self) -> Option<&TaskName> {
        match self {
            Self::Image(task) | Self::TaskNetwork(task) | Self::Prepared(task, _) => Some(task),
            Self::GroupNetwork | Self::CarriedDisk => None,
        }
    }
}

impl Display for Fixture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(task) => write!(f, "the image of task {task:?}"),
            Self::GroupNetwork => f.write_str("the group's network"),
            Self::TaskNetwork(task) => write!(f, "the network of task {task:?}"),
            Self::CarriedDisk => f.write_str("the ephemeral disk"),
            Self::Prepared(task, kind) => write!(f, "the {} of task {task:?}", kind.name()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FixtureId {
    pub alloc: AllocId,
    pub fixture: Fixture,
}

impl Display for FixtureId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of allocation {}", self.fixture, self.alloc)
    }
}
