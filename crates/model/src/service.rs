//! What a task or a group offers in the catalog, and how it is checked.
//!
//! Text may hold `${...}` references, which the node resolves.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Group, Health, Labels, Role, Task, TaskName, Weights, is_default};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    pub name: String,
    /// It was written for Consul. It is served from the built-in catalog like any other.
    #[serde(skip_serializing_if = "is_default")]
    pub is_for_consul: bool,
    /// A port's label, or a number, or empty.
    pub port: String,
    /// Empty leaves it to `address_mode`.
    #[serde(skip_serializing_if = "is_default")]
    pub address: String,
    /// `None` is `auto`.
    #[serde(skip_serializing_if = "is_default")]
    pub address_mode: Option<AddressMode>,
    /// The task behind a service of the group, if the job says.
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<TaskName>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub canary_labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub tagged_addresses: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub weights: Weights,
    /// What its checks' own were derived from. A node looks only at theirs.
    #[serde(skip_serializing_if = "is_default")]
    pub on_update: OnUpdate,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<Check>,
}

impl Service {
    /// Of the text of all of an allocation's services, which must fit in its status.
    pub const MAX_LISTED_BYTES: usize = 48 << 10;

    /// A name is one label of DNS.
    pub fn is_valid_name(name: &str) -> bool {
        (1..=63).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && !name.starts_with('-')
            && !name.ends_with('-')
    }

    /// How much of [`Self::MAX_LISTED_BYTES`] it takes.
    pub fn listed_bytes(&self) -> usize {
        let labels = [&self.labels, &self.canary_labels];
        let maps = labels.iter().map(|it| &it.meta).chain([&self.tagged_addresses]);
        let texts = [&self.name, &self.port, &self.address]
            .into_iter()
            .chain(labels.iter().flat_map(|it| &it.tags))
            .chain(maps.flatten().flat_map(|(key, value)| [key, value]))
            .chain(self.checks.iter().map(|check| &check.name));
        // Each is quoted, and set apart from the next.
        texts.map(|text| text.len() + 3).sum()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AddressMode {
    Host,
    /// The address in the group's network namespace.
    Alloc,
    AllocIpv6,
    /// The address in the task's network namespace, whether its own or the group's.
    Driver,
}

impl AddressMode {
    pub const ALL: [Self; 4] = [Self::Host, Self::Alloc, Self::AllocIpv6, Self::Driver];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Alloc => "alloc",
            Self::AllocIpv6 => "alloc_ipv6",
            Self::Driver => "driver",
        }
    }
}

/// What a probation asks of a check.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnUpdate {
    #[default]
    RequireHealthy,
    IgnoreWarnings,
    Ignore,
}

impl OnUpdate {
    pub const ALL: [Self; 3] = [Self::RequireHealthy, Self::IgnoreWarnings, Self::Ignore];

    pub const fn name(self) -> &'static str {
        match self {
            Self::RequireHealthy => "require_healthy",
            Self::IgnoreWarnings => "ignore_warnings",
            Self::Ignore => "ignore",
        }
    }

    pub fn accepts(self, health: Health) -> bool {
        match self {
            Self::RequireHealthy => health == Health::Passing,
            Self::IgnoreWarnings => health.is_serving(),
            Self::Ignore => true,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub name: String,
    pub kind: CheckKind,
    /// Empty is its service's.
    #[serde(skip_serializing_if = "is_default")]
    pub port: String,
    /// `None` is its service's `address`, or else the host's.
    #[serde(skip_serializing_if = "is_default")]
    pub address_mode: Option<AddressMode>,
    /// Where a script runs, and what `restart` restarts. `None` is its service's.
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<TaskName>,
    pub interval: Duration,
    pub timeout: Duration,
    #[serde(skip_serializing_if = "is_default")]
    pub initial: Health,
    #[serde(skip_serializing_if = "is_default")]
    pub thresholds: Thresholds,
    #[serde(skip_serializing_if = "is_default")]
    pub on_update: OnUpdate,
    #[serde(skip_serializing_if = "is_default")]
    pub restart: Option<CheckRestart>,
    #[serde(skip_serializing_if = "is_default")]
    pub notes: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    #[default]
    Tcp,
    Http(HttpCheck),
    Grpc {
        service: String,
        tls: Option<CheckTls>,
    },
    Script {
        command: String,
        args: Vec<String>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HttpCheck {
    pub path: String,
    /// Empty is `GET`.
    #[serde(skip_serializing_if = "is_default")]
    pub method: String,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub body: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tls: Option<CheckTls>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckTls {
    /// Empty is the address that is dialled.
    pub server_name: String,
    pub skip_verify: bool,
}

/// How many like results in a row change a check's health. 0 is as good as 1, but gives no warning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thresholds {
    pub success_before_passing: u32,
    pub failures_before_warning: u32,
    pub failures_before_critical: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckRestart {
    /// Unhealthy results in a row. 0 never restarts.
    pub limit: u32,
    /// For how long after a start no result counts.
    pub grace: Duration,
    pub ignore_warnings: bool,
}

impl Group {
    /// Its own, and then each task's, with that task.
    pub fn all_services(&self) -> impl Iterator<Item = (Option<&Task>, &Service)> {
        let of_tasks =
            self.tasks.iter().flat_map(|task| task.services.iter().map(move |it| (Some(task), it)));
        self.services.iter().map(|service| (None, service)).chain(of_tasks)
    }

    /// The tasks that may be answering for a service: the one that it names, or the containers that
    /// publish its port, or else all that are meant to stay up.
    pub fn tasks_behind<'a>(&'a self, owner: Option<&'a Task>, service: &Service) -> Vec<&'a Task> {
        if let Some(task) = owner.or_else(|| self.task(service.task.as_ref()?)) {
            return vec![task];
        }
        let publishes = |task: &&Task| {
            task.driver.container().map(|it| &it.network).is_some_and(|network| {
                let labels = network.ports.iter().chain(&network.own_ports);
                labels.chain(network.port_map.keys()).any(|label| *label == service.port)
            })
        };
        let lasting = self.tasks.iter().filter(|task| task.is_lasting());
        let publishers: Vec<_> = lasting.clone().filter(publishes).collect();
        if publishers.is_empty() { lasting.collect() } else { publishers }
    }
}

impl Task {
    /// Whether it runs for as long as its group does.
    pub fn is_lasting(&self) -> bool {
        self.role == Role::Main || self.role.is_sidecar()
    }
}
