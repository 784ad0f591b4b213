//! What a node of an earlier release would ignore in an assignment or a call, or could not read.

use crate::call::Request;
use crate::{DiskCarry, Group, NodeInfo, Stop, StopReason, Task};

/// How much of a job a node's release honours. Each holds all of those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    First = 1,
    /// Services, templates, artifacts and the rest of [`Group::dialect`].
    Second = 2,
    /// The calls of [`Request::dialect`].
    Third = 3,
}

impl Dialect {
    pub const LATEST: Self = Self::Third;
    /// A node without it speaks the first.
    const ATTRIBUTE: &str = "tentpeg.dialect";

    pub fn attribute(self) -> (String, String) {
        (Self::ATTRIBUTE.to_owned(), (self as u32).to_string())
    }
}

impl NodeInfo {
    pub fn dialect(&self) -> Dialect {
        match self.attributes.get(Dialect::ATTRIBUTE).and_then(|it| it.parse::<u32>().ok()) {
            Some(3..) => Dialect::Third,
            Some(2) => Dialect::Second,
            _ => Dialect::First,
        }
    }
}

impl Group {
    /// The least that its node must speak.
    pub fn dialect(&self) -> Dialect {
        let is_newer = |task: &Task| {
            !(task.artifacts.is_empty() && task.templates.is_empty() && task.identities.is_empty())
                || task.payload_file.is_some()
                || task.resources.secrets_mb.is_some()
                || task.role.is_prestop()
                || task.volume_mounts.iter().any(|mount| mount.subpath.is_some())
        };
        let needs_second = self.all_services().next().is_some()
            || self.disk_carry != DiskCarry::Nowhere
            || self.tasks.iter().any(is_newer);
        if needs_second { Dialect::Second } else { Dialect::First }
    }
}

impl Request {
    /// The least that a node must speak to read it.
    pub const fn dialect(&self) -> Dialect {
        match self {
            Self::Chain { .. } | Self::Startup => Dialect::Third,
            _ => Dialect::First,
        }
    }
}

impl Stop {
    /// A node refuses a whole assignment that has a reason which it does not know.
    pub fn in_dialect(self, dialect: Dialect) -> Self {
        match self.reason.dialect() <= dialect {
            true => self,
            false => Self { reason: StopReason::Operator, ..self },
        }
    }
}

impl StopReason {
    /// Each is named, so that a new one does not compile until it has its place.
    const fn dialect(self) -> Dialect {
        use StopReason::*;
        match self {
            JobStopped | JobUpdated | NotNeeded | NodeUnsuitable | NodeDown | Rescheduled
            | Operator | Fenced | LeaseExpired | OriginalKept | ReplacementKept => Dialect::First,
            CanaryDropped | Drained | Stranded | CutShort | Preempted | Held => Dialect::Second,
        }
    }
}
