//! An attempt's cgroup, and the protocol that empties it.
//!
//! A kill goes in rounds, for as long as the cgroup is seen to hold a process. The first writes
//! `cgroup.kill` where the kernel has it. Any other goes freeze, signal, thaw, reap: the freeze
//! keeps a fork bomb from outrunning the signals. Both end by thawing, because a process frozen by
//! cgroup v1 survives SIGKILL. No round depends on an earlier one, so an agent that dies halfway
//! leaves nothing that the next one's first round does not finish.

use std::sync::Arc;
use std::time::Duration;

use model::Uptime;

use super::{Progress, Resource, View};
use crate::attempt::Launch;
use crate::{Action, CgroupSeen, StepKind, StopTerms, Wait, Work};

/// A process in uninterruptible I/O can hold up a freeze for ever. The rest must still be killed.
const FREEZE_PATIENCE: Duration = Duration::from_secs(1);
/// How long signalled processes get to die before the next round.
const REAP_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Cgroup;

impl Resource for Cgroup {
    fn acquire(&self, view: &View, work: &Arc<Work>) -> Progress {
        match view.attempt.launch {
            Launch::DirectoryMade => Progress::Do(Action::MakeCgroup(work.clone())),
            _ => Progress::Done,
        }
    }

    fn release(&self, view: &View, _: Option<StopTerms>) -> Progress {
        match view.seen.cgroup {
            CgroupSeen::Absent => Progress::Done,
            CgroupSeen::Empty => Progress::Do(Action::RemoveCgroup),
            _ => kill(view),
        }
    }
}

/// Where the current round stands.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Kill {
    #[default]
    NotBegun,
    /// Thawed so that it could take its kill signal. No round has begun.
    Woken,
    Freezing {
        until: Uptime,
    },
    Signalled,
    Reaping {
        until: Uptime,
    },
}

impl Kill {
    /// A step that failed moves the round on too: a freeze is only a help, and a thaw must follow
    /// whatever became of the signal. The next round tries them all again.
    pub fn finished(&mut self, step: StepKind, succeeded: bool, now: Uptime) {
        *self = match (step, *self) {
            (StepKind::Freeze, _) if succeeded => Self::Freezing { until: now + FREEZE_PATIENCE },
            (StepKind::Freeze, _) => Self::Freezing { until: now },
            (StepKind::KillCgroup | StepKind::KillEach, _) => Self::Signalled,
            (StepKind::Thaw, Self::NotBegun | Self::Woken) => Self::Woken,
            (StepKind::Thaw, _) => Self::Reaping { until: now + REAP_PATIENCE },
            (_, unchanged) => unchanged,
        };
    }

    pub(super) fn has_thawed(self) -> bool {
        !matches!(self, Self::NotBegun)
    }
}

pub(super) fn needs_thaw(view: &View) -> bool {
    matches!(view.seen.cgroup, CgroupSeen::Frozen | CgroupSeen::PartlyFrozen)
}

/// The next step in emptying a cgroup that holds a process.
pub(super) fn kill(view: &View) -> Progress {
    match view.attempt.kill {
        Kill::NotBegun | Kill::Woken if view.settings.has_cgroup_kill => {
            Progress::Do(Action::KillCgroup)
        }
        Kill::Freezing { until } if view.seen.cgroup != CgroupSeen::Frozen && view.now < until => {
            Progress::Poll(Wait::Freezing)
        }
        Kill::Freezing { .. } => Progress::Do(Action::KillEach),
        Kill::Signalled => Progress::Do(Action::Thaw),
        Kill::Reaping { until } if view.now < until => Progress::Poll(Wait::Reaping),
        Kill::NotBegun | Kill::Woken | Kill::Reaping { .. } => Progress::Do(Action::Freeze),
    }
}
