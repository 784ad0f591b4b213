//! What an allocation holds on its node across the restarts of its tasks.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{AllocId, ContainerNetworkMode, Group, NetworkMode, Task, TaskName};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fixture {
    /// A pin, which keeps the task's image on the node.
    Image(TaskName),
    /// A network namespace that the tasks share, with its addresses and firewall rules.
    GroupNetwork,
    /// The same, for one container.
    TaskNetwork(TaskName),
}

impl Fixture {
    /// Those that a task needs before it starts.
    pub fn needed_by(group: &Group, task: &Task) -> impl Iterator<Item = Self> + use<> {
        let image = task.driver.container().map(|_| Self::Image(task.name.clone()));
        image.into_iter().chain(Self::network_of(group, task).map(|(network, _)| network))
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
}

impl Display for Fixture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(task) => write!(f, "the image of task {task:?}"),
            Self::GroupNetwork => f.write_str("the group's network"),
            Self::TaskNetwork(task) => write!(f, "the network of task {task:?}"),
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
