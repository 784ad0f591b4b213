//! Jobs that run nothing themselves, but launch copies: on a schedule, or when dispatched.

use serde::{Deserialize, Serialize};

use crate::call::Data;
use crate::{Job, JobId, JobSpec, Timetable};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Launcher {
    Periodic(Periodic),
    /// With `periodic`, each dispatched job is itself a launcher, on that schedule.
    Parameterized {
        parameters: Parameters,
        periodic: Option<Periodic>,
    },
}

/// The `periodic` block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Periodic {
    pub timetable: Timetable,
    /// Whether it was written as `cron` and not as `crons`, which is how it is shown again.
    pub is_singular: bool,
    pub enabled: bool,
    /// A launch is skipped while an earlier one has not ended.
    pub prohibit_overlap: bool,
}

/// The `parameterized` block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameters {
    pub payload: PayloadRule,
    pub meta_required: Vec<String>,
    pub meta_optional: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PayloadRule {
    Optional,
    Required,
    Forbidden,
}

impl PayloadRule {
    pub const ALL: [Self; 3] = [Self::Optional, Self::Required, Self::Forbidden];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Optional => "optional",
            Self::Required => "required",
            Self::Forbidden => "forbidden",
        }
    }
}

/// Where a launched job came from. Only a server gives a job one, as it carries the parent's rights.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parentage {
    pub parent: JobId,
    /// A dispatched job that is periodic hands this on to its own children.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dispatch: Option<Dispatch>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dispatch {
    pub payload: Data,
    pub idempotency_token: Option<String>,
}

impl Dispatch {
    /// Nomad's limit.
    pub const MAX_PAYLOAD_BYTES: usize = 16 << 10;
}

impl Parentage {
    /// What follows the parent's id in a child's. The rest of the id holds no slash.
    pub const PERIODIC: &str = "/periodic-";
    pub const DISPATCHED: &str = "/dispatch-";
}

impl Job {
    /// Whether it asks for allocations.
    pub fn runs_tasks(&self) -> bool {
        !self.stopped && self.spec.launcher.is_none()
    }

    /// The schedule on which it launches, unless it is stopped, disabled or yet to be dispatched.
    pub fn schedule(&self) -> Option<&Periodic> {
        match &self.spec.launcher {
            Some(Launcher::Periodic(it)) if it.enabled && !self.stopped => Some(it),
            _ => None,
        }
    }
}

impl JobSpec {
    pub fn periodic(&self) -> Option<&Periodic> {
        match self.launcher.as_ref()? {
            Launcher::Periodic(periodic) => Some(periodic),
            Launcher::Parameterized { periodic, .. } => periodic.as_ref(),
        }
    }

    pub fn parameters(&self) -> Option<&Parameters> {
        match self.launcher.as_ref()? {
            Launcher::Periodic(_) => None,
            Launcher::Parameterized { parameters, .. } => Some(parameters),
        }
    }

    pub fn parent(&self) -> Option<&JobId> {
        self.parentage.as_ref().map(|parentage| &parentage.parent)
    }

    /// The id of the job that a person submitted: its own, its parent's or its grandparent's.
    pub fn ancestor(&self) -> &str {
        let Some(parent) = self.parent() else { return &self.key.id };
        let own_part = self.key.id.strip_prefix(parent.as_str()).unwrap_or_default();
        let is_grandchild = self.dispatch().is_some() && own_part.starts_with(Parentage::PERIODIC);
        match parent.rsplit_once('/') {
            Some((grandparent, _)) if is_grandchild => grandparent,
            _ => parent,
        }
    }

    pub fn dispatch(&self) -> Option<&Dispatch> {
        self.parentage.as_ref()?.dispatch.as_ref()
    }

    /// Empty unless it was dispatched with one.
    pub fn payload(&self) -> &[u8] {
        self.dispatch().map_or(&[], |dispatch| &dispatch.payload.0)
    }
}
