//! A job, with every default filled in and every field checked.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Artifact, Disconnect, Driver, GroupName, GroupNetwork, Identity, Index, JobKey, Launcher,
    LogPolicy, MigratePolicy, Parentage, Placement, PluginTask, PoolName, PortRequest,
    ReschedulePolicy, ResourceRequest, RestartPolicy, Scaling, Service, Signal, TaskName, Template,
    Timestamp, UpdatePolicy, VolumeMount, VolumeRequest,
};

pub type Meta = BTreeMap<String, String>;

/// One version of a job. It never changes: a submit or a stop makes the next version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub spec: JobSpec,
    pub version: u64,
    pub stopped: bool,
    /// The commit that made this version. Unlike `version`, it is never reused after a purge.
    pub index: Index,
    /// The commit that made version 0.
    pub create_index: Index,
    pub submitted_at: Timestamp,
}

/// What was asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    pub key: JobKey,
    pub name: String,
    pub kind: JobKind,
    pub region: String,
    pub priority: u32,
    /// Patterns, in which `*` matches any text.
    pub datacenters: Vec<String>,
    pub node_pool: PoolName,
    pub meta: Meta,
    pub placement: Placement,
    pub groups: Vec<Group>,
    pub description: Option<Description>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launcher: Option<Launcher>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parentage: Option<Parentage>,
}

impl JobSpec {
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name.as_str() == name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    Service,
    Batch,
    System,
    Sysbatch,
}

impl JobKind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Batch => "batch",
            Self::System => "system",
            Self::Sysbatch => "sysbatch",
        }
    }

    /// Whether a task that exits with 0 is done, rather than to be restarted.
    pub const fn runs_to_completion(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }

    pub const fn runs_on_every_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
    }
}

/// The `ui` block: words for people, with no effect on the work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub text: String,
    pub links: Vec<Link>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub label: String,
    pub url: String,
}

/// Tasks that are placed together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: GroupName,
    pub count: u32,
    pub meta: Meta,
    pub placement: Placement,
    pub disk_mb: u32,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub disk_carry: DiskCarry,
    pub ports: Vec<PortRequest>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub network: GroupNetwork,
    /// What its tasks' policies were derived from. A node looks only at theirs.
    pub restart: RestartPolicy,
    /// `None` for jobs that run on every node.
    pub reschedule: Option<ReschedulePolicy>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub disconnect: Disconnect,
    pub shutdown_delay: Duration,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<VolumeRequest>,
    /// `None` replaces all of its allocations at once, with no deployment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update: Option<UpdatePolicy>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub migrate: MigratePolicy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Service>,
    pub tasks: Vec<Task>,
}

/// How far an allocation's ephemeral disk follows it to its successor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DiskCarry {
    #[default]
    Nowhere,
    /// `sticky`: the successor prefers the same node, and has the files if it gets there.
    SameNode,
    /// `migrate`: the same, and they are copied to any other.
    AnyNode,
}

impl Group {
    pub fn volume(&self, label: &str) -> Option<&VolumeRequest> {
        self.volumes.iter().find(|volume| volume.label.as_str() == label)
    }

    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name.as_str() == name)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: TaskName,
    pub driver: Driver,
    pub user: Option<String>,
    pub env: BTreeMap<String, String>,
    pub meta: Meta,
    pub placement: Placement,
    pub resources: ResourceRequest,
    pub restart: RestartPolicy,
    pub logs: LogPolicy,
    pub role: Role,
    /// When a leader ends, the rest of its group is stopped.
    pub leader: bool,
    /// `None` leaves the choice to the driver.
    pub kill_signal: Option<Signal>,
    pub kill_timeout: Duration,
    pub shutdown_delay: Duration,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volume_mounts: Vec<VolumeMount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<PluginTask>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Service>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<Template>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub identities: Vec<Identity>,
    /// Where, under `local/`, a dispatched job's payload is written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload_file: Option<String>,
}

/// When a task runs, relative to the main tasks of its group. A sidecar runs for as long as they do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Prestart {
        sidecar: bool,
    },
    Main,
    Poststart {
        sidecar: bool,
    },
    /// It runs once, when its group is to end, before the main tasks are signalled.
    Prestop {
        timeout: Duration,
    },
    Poststop,
}

impl Role {
    pub const DEFAULT_PRESTOP_TIMEOUT: Duration = Duration::from_secs(30);
    pub const MAX_PRESTOP_TIMEOUT: Duration = Duration::from_hours(1);

    pub const fn is_prestop(self) -> bool {
        matches!(self, Self::Prestop { .. })
    }

    /// Whether it waits for the group's end, and so says nothing of the group's health.
    pub const fn runs_at_end(self) -> bool {
        matches!(self, Self::Prestop { .. } | Self::Poststop)
    }

    pub const fn is_sidecar(self) -> bool {
        matches!(self, Self::Prestart { sidecar: true } | Self::Poststart { sidecar: true })
    }
}

/// The text that a version was submitted as.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submission {
    pub source: String,
    pub format: String,
    pub variable_flags: BTreeMap<String, String>,
    pub variables: String,
}
