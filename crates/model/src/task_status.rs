//! What a node says of an allocation and its tasks.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::small_map::snug;
use crate::{Signal, SmallMap, TaskName, Timestamp};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocStatus {
    /// Rises with each change, so that a late report cannot undo a newer one. 0 until the first.
    pub revision: u64,
    pub phase: Phase,
    pub tasks: SmallMap<TaskName, TaskStatus>,
    /// The answer to the latest probation that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<crate::Verdict>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub turns: crate::Turns,
    /// What it offers in the catalog.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "snug")]
    pub services: Vec<crate::ListedService>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Complete,
    Failed,
}

impl Phase {
    /// A node says this only once every process and cgroup is seen to be gone, and it is final.
    pub const fn has_ended(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

/// Holds enough to carry on with the task if the node loses its own records.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskStatus {
    pub state: TaskState,
    pub failed: bool,
    /// The latest attempt that has started or been given up. It is open if `state` is `Running`.
    pub attempt: u32,
    pub restarts: u32,
    /// Restarts under the task's policy, in its current interval.
    pub window: Option<RestartWindow>,
    /// When the back-off before the next attempt ends.
    pub restart_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub last_restart_at: Option<Timestamp>,
    /// The latest [`Self::MAX_EVENTS`], oldest first.
    #[serde(deserialize_with = "snug")]
    pub events: Vec<TaskEvent>,
}

impl TaskStatus {
    /// As many as Nomad keeps.
    pub const MAX_EVENTS: usize = 10;

    pub fn record(&mut self, at: Timestamp, kind: EventKind) {
        if self.events.len() >= Self::MAX_EVENTS {
            self.events.remove(0);
        }
        self.events.push(TaskEvent { at, kind });
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    #[default]
    Pending,
    Running,
    Dead,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestartWindow {
    pub opened_at: Timestamp,
    pub used: u32,
}

/// How a task's main process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// After a signal, 128 plus its number, as a shell has it.
    pub code: i32,
    /// The number of the signal that ended it.
    pub signal: Option<i32>,
    pub oom_killed: bool,
}

impl Exit {
    pub const fn is_success(self) -> bool {
        self.code == 0
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskEvent {
    pub at: Timestamp,
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Received,
    Setup,
    SetupFailed {
        reason: String,
    },
    StartFailed {
        reason: String,
    },
    Started,
    /// Found running by an agent that had no record of it.
    Adopted,
    Exited(Exit),
    OutcomeUnknown {
        cause: Loss,
    },
    Restarting {
        delay: Duration,
        reason: String,
    },
    NotRestarting {
        reason: String,
    },
    RestartRequested,
    /// Its `check_restart` has come to its limit.
    CheckFailed {
        check: String,
    },
    ServiceRefused {
        reason: String,
    },
    TemplateRestart,
    TokenRestart,
    /// How a change of one of its templates has fared.
    Template {
        message: String,
    },
    Signalled {
        signal: Signal,
    },
    DelayingShutdown {
        delay: Duration,
    },
    Killing {
        timeout: Duration,
    },
    Killed,
    SiblingFailed {
        task: TaskName,
    },
    LeaderEnded,
    MainTasksEnded,
    DirectoryLost,
    CleanedUp,
    LeaseExpired,
    WaitingForVolume {
        reason: String,
    },
    PluginUnhealthy {
        reason: String,
    },
    /// How the pull of its image or the making of its network is going.
    Preparing {
        message: String,
    },
    /// The same of its artifacts.
    Fetching {
        message: String,
    },
    FetchFailed {
        reason: String,
    },
    /// The same of the other files that it starts with.
    Furnishing {
        message: String,
    },
    /// It was told to end while it waited for its instance's ephemeral disk.
    DiskNotArrived,
    /// A prestop task was not run, or not to its end.
    PrestopCut {
        reason: String,
    },
}

/// Why nobody can tell how an attempt ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Reboot,
    KeeperDied,
    RecordsLost,
}

impl EventKind {
    /// The event's type, in Nomad's words where it has them.
    pub const fn title(&self) -> &'static str {
        match self {
            Self::Received => "Received",
            Self::Setup | Self::Furnishing { .. } => "Task Setup",
            Self::DiskNotArrived => "Disk Not Arrived",
            Self::SetupFailed { .. } => "Setup Failure",
            Self::StartFailed { .. } => "Driver Failure",
            Self::Started => "Started",
            Self::Adopted => "Adopted",
            Self::Exited(_) | Self::OutcomeUnknown { .. } => "Terminated",
            Self::Restarting { .. } => "Restarting",
            Self::NotRestarting { .. } => "Not Restarting",
            Self::RestartRequested => "Restart Signaled",
            Self::CheckFailed { .. } => "Restart Signaled",
            Self::ServiceRefused { .. } => "Service Failure",
            Self::TemplateRestart | Self::TokenRestart => "Restart Signaled",
            Self::Template { .. } => "Template",
            Self::Signalled { .. } => "Signaling",
            Self::DelayingShutdown { .. } => "Waiting for shutdown delay",
            Self::Killing { .. } => "Killing",
            Self::Killed => "Killed",
            Self::SiblingFailed { .. } => "Sibling Task Failed",
            Self::LeaderEnded => "Leader Task Dead",
            Self::MainTasksEnded => "Main Tasks Dead",
            Self::DirectoryLost => "Directory Lost",
            Self::CleanedUp => "Node Cleanup",
            Self::LeaseExpired => "Lease Expired",
            Self::WaitingForVolume { .. } => "Waiting for Volume",
            Self::PluginUnhealthy { .. } => "Plugin became unhealthy",
            Self::Preparing { .. } => "Driver",
            Self::Fetching { .. } => "Downloading Artifacts",
            Self::PrestopCut { .. } => "Prestop Cut Short",
            Self::FetchFailed { .. } => "Failed Artifact Download",
        }
    }
}

impl Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Received => f.write_str("Task received by client"),
            Self::Setup => f.write_str("Building Task Directory"),
            Self::SetupFailed { reason }
            | Self::StartFailed { reason }
            | Self::FetchFailed { reason }
            | Self::PrestopCut { reason }
            | Self::WaitingForVolume { reason }
            | Self::PluginUnhealthy { reason }
            | Self::ServiceRefused { reason }
            | Self::NotRestarting { reason } => f.write_str(reason),
            Self::Preparing { message }
            | Self::Fetching { message }
            | Self::Furnishing { message } => f.write_str(message),
            Self::DiskNotArrived => f.write_str("Stopped while it waited for its ephemeral disk"),
            Self::Started => f.write_str("Task started by client"),
            Self::Adopted => f.write_str("Found running on the host, and adopted"),
            Self::Exited(exit) => exit.fmt(f),
            Self::OutcomeUnknown { cause } => write!(f, "Outcome unknown: {cause}"),
            Self::Restarting { delay, .. } => write!(f, "Task restarting in {delay:.1?}"),
            Self::RestartRequested => f.write_str("User requested task to restart"),
            Self::CheckFailed { check } => write!(f, "healthcheck: check {check:?} unhealthy"),
            Self::TemplateRestart => f.write_str("Template with change_mode restart re-rendered"),
            Self::TokenRestart => f.write_str("Identity with change_mode restart renewed"),
            Self::Template { message } => f.write_str(message),
            Self::Signalled { signal } => write!(f, "Task being sent signal {signal}"),
            Self::DelayingShutdown { delay } => {
                write!(f, "Waiting for shutdown_delay of {delay:?} before killing the task")
            }
            Self::Killing { timeout } => {
                write!(f, "Sent interrupt. Waiting {timeout:?} before force killing")
            }
            Self::Killed => f.write_str("Task successfully killed"),
            Self::SiblingFailed { task } => write!(f, "Task's sibling {task:?} failed"),
            Self::LeaderEnded => f.write_str("Leader Task in Group dead"),
            Self::MainTasksEnded => f.write_str("Main tasks in the group died"),
            Self::DirectoryLost => f.write_str("The task's directory was removed under it"),
            Self::CleanedUp => f.write_str("The node was told to stop all of its work"),
            Self::LeaseExpired => f.write_str("Stopped, since no server renewed its lease in time"),
        }
    }
}

impl Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Exit Code: {}", self.code)?;
        if let Some(signal) = self.signal {
            write!(f, ", Signal: {signal}")?;
        }
        if self.oom_killed {
            f.write_str(", Exit Message: \"OOM Killed\"")?;
        }
        Ok(())
    }
}

impl Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reboot => "the node rebooted",
            Self::KeeperDied => "its keeper died",
            Self::RecordsLost => "its keeper's records were lost",
        })
    }
}
