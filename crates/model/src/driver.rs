//! How a task is run: as a program of the host, in isolation, or from an image.

use serde::{Deserialize, Serialize};

use crate::{Container, Signal};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    RawExec(RawExec),
    Exec(Exec),
    Docker(Box<Container>),
    /// The same as `Docker`, under the name that the job gave.
    Podman(Box<Container>),
}

impl Driver {
    pub const NAMES: [&str; 4] = [RawExec::NAME, Exec::NAME, Container::DOCKER, Container::PODMAN];

    pub const fn name(&self) -> &'static str {
        match self {
            Self::RawExec(_) => RawExec::NAME,
            Self::Exec(_) => Exec::NAME,
            Self::Docker(_) => Container::DOCKER,
            Self::Podman(_) => Container::PODMAN,
        }
    }

    /// `None` where the image has a say.
    pub const fn default_kill_signal(&self) -> Option<Signal> {
        match self {
            Self::RawExec(_) | Self::Exec(_) => Some(Signal::Int),
            Self::Docker(_) | Self::Podman(_) => None,
        }
    }

    pub fn container(&self) -> Option<&Container> {
        match self {
            Self::Docker(container) | Self::Podman(container) => Some(container),
            Self::RawExec(_) | Self::Exec(_) => None,
        }
    }
}

/// A program of the host. Its strings may hold `${...}` references, which the node resolves.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawExec {
    pub command: String,
    pub args: Vec<String>,
    pub work_dir: Option<String>,
    pub oom_score_adj: Option<u16>,
    /// Patterns, in which `*` matches any text, for variables that the task must not get.
    pub denied_envvars: Vec<String>,
    /// `None` takes the node's limit.
    pub pids_limit: Option<u32>,
}

impl RawExec {
    pub const NAME: &str = "raw_exec";
}

/// A program of the host, confined to its task's directory. Its strings may hold references.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exec {
    pub command: String,
    pub args: Vec<String>,
    pub work_dir: Option<String>,
    /// `None` takes the node's default.
    pub pid_mode: Option<NamespaceMode>,
    pub ipc_mode: Option<NamespaceMode>,
    pub capabilities: CapabilityChanges,
    /// `None` takes the node's limit.
    pub pids_limit: Option<u32>,
}

impl Exec {
    pub const NAME: &str = "exec";
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NamespaceMode {
    #[default]
    Private,
    Host,
}

/// `cap_add` and `cap_drop`, as the job spelled them. See [`crate::capability`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CapabilityChanges {
    pub add: Vec<String>,
    pub drop: Vec<String>,
}
