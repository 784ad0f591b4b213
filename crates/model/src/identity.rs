//! What proves to the API which task is calling.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ChangeMode, GroupName, JobId, JobKey, NamespaceName, TaskName, is_default};

/// An `identity` block. A task has the default identity even without one, but is not shown it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub audience: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_env: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_file: bool,
    /// Within the task's directory, in place of the usual file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filepath: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ttl: Option<Duration>,
    /// Never a script.
    pub on_renewal: ChangeMode,
}

impl Default for Identity {
    fn default() -> Self {
        Self {
            name: Self::DEFAULT_NAME.to_owned(),
            audience: vec![Self::DEFAULT_AUDIENCE.to_owned()],
            in_env: false,
            in_file: false,
            filepath: None,
            ttl: None,
            on_renewal: ChangeMode::Noop,
        }
    }
}

impl Identity {
    pub const DEFAULT_NAME: &str = "default";
    const DEFAULT_AUDIENCE: &str = "nomadproject.io";

    pub fn is_default(&self) -> bool {
        self.name == Self::DEFAULT_NAME
    }

    /// The environment variable that holds its token.
    pub fn variable(&self) -> Option<String> {
        self.in_env.then(|| match self.is_default() {
            true => "NOMAD_TOKEN".to_owned(),
            false => format!("NOMAD_TOKEN_{}", self.name),
        })
    }

    /// The file that holds its token, from the task's directory.
    pub fn file(&self) -> Option<String> {
        let usual = || match self.is_default() {
            true => "secrets/nomad_token".to_owned(),
            false => format!("secrets/nomad_{}.jwt", self.name),
        };
        self.in_file.then(|| self.filepath.clone().unwrap_or_else(usual))
    }
}

/// A task, as access control knows it. A job that another launched goes by that one's id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Workload {
    pub job: JobKey,
    pub group: GroupName,
    pub task: TaskName,
}

impl Workload {
    /// The paths in its namespace that it reads with no policy.
    pub fn own_paths(&self) -> [String; 4] {
        let Self { job: JobKey { id, .. }, group, task } = self;
        [
            "nomad/jobs".to_owned(),
            format!("nomad/jobs/{id}"),
            format!("nomad/jobs/{id}/{group}"),
            format!("nomad/jobs/{id}/{group}/{task}"),
        ]
    }
}

/// The tasks that a policy is attached to. Each part needs the one before it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workloads {
    pub namespace: NamespaceName,
    pub job: Option<JobId>,
    pub group: Option<GroupName>,
    pub task: Option<TaskName>,
}

impl Workloads {
    pub fn include(&self, workload: &Workload) -> bool {
        self.namespace == workload.job.namespace
            && self.job.as_ref().is_none_or(|job| *job == workload.job.id)
            && self.group.as_ref().is_none_or(|group| *group == workload.group)
            && self.task.as_ref().is_none_or(|task| *task == workload.task)
    }
}
