//! A file that a node renders for a task, and what the task is told when it changes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Signal, Task};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    pub text: TemplateText,
    /// A [`TaskPath`](crate::TaskPath), once its references are resolved.
    pub destination: String,
    pub on_change: ChangeMode,
    /// The longest that a node waits, at random, before it acts on a change.
    pub splay: Duration,
    /// Its lines are also variables of the task's environment.
    pub is_env: bool,
    /// It is not watched after its first rendering.
    pub once: bool,
    pub mode: u32,
    /// `None` is the agent's own, as for `gid`.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub left_delimiter: String,
    pub right_delimiter: String,
    pub wait: Quiet,
    pub error_on_missing_key: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TemplateText {
    Data(String),
    /// A file in the task's directory, named as a destination is.
    Source(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeMode {
    Noop,
    Restart,
    Signal(Signal),
    Script(ChangeScript),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeScript {
    pub command: String,
    pub args: Vec<String>,
    pub timeout: Duration,
    /// Its failure fails the task.
    pub fail_on_error: bool,
}

/// A `wait` block: a change is written once it has stood for `min`, and after `max` at the latest.
/// `None` leaves either to the node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quiet {
    pub min: Option<Duration>,
    pub max: Option<Duration>,
}

impl Task {
    pub fn has_changing_files(&self) -> bool {
        !self.templates.is_empty() || self.identities.iter().any(|it| it.ttl.is_some())
    }

    /// What follows a change of the file with this index, and its splay.
    /// Its identities' tokens count as files, after those of its templates.
    pub fn reaction(&self, file: usize) -> Option<(&ChangeMode, Duration)> {
        if let Some(identity) = file.checked_sub(self.templates.len()) {
            return Some((&self.identities.get(identity)?.on_renewal, Duration::ZERO));
        }
        let template = self.templates.get(file).filter(|template| !template.once)?;
        Some((&template.on_change, template.splay))
    }
}
