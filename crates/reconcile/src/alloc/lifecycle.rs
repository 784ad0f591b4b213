//! How the tasks of one group wait for each other, to start and to stop.

use std::time::Duration;

use model::{EventKind, Phase, Role, Task, TaskName, TaskState, TaskStatus, Uptime, VolumeLabel};

use crate::Record;
use crate::storage::mounts;

/// Why a task must end.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum EndCause {
    Ordered,
    Cleanup,
    SiblingFailed(TaskName),
    LeaderEnded,
    MainTasksEnded,
    /// These three are only a prestop task's.
    OutOfTime(Duration),
    NoMainTaskRuns,
    NoServer,
}

impl EndCause {
    pub fn event(&self) -> Option<EventKind> {
        match self {
            Self::Ordered => None,
            Self::Cleanup => Some(EventKind::CleanedUp),
            Self::SiblingFailed(task) => Some(EventKind::SiblingFailed { task: task.clone() }),
            Self::LeaderEnded => Some(EventKind::LeaderEnded),
            Self::MainTasksEnded => Some(EventKind::MainTasksEnded),
            Self::OutOfTime(timeout) => Some(EventKind::PrestopCut {
                reason: format!("Not done within its lifecycle's timeout of {timeout:?}"),
            }),
            Self::NoMainTaskRuns => Some(EventKind::PrestopCut {
                reason: "Not run, as no main task was running".to_owned(),
            }),
            Self::NoServer => Some(EventKind::PrestopCut {
                reason: "Not run at the host's shutdown, as no server answered".to_owned(),
            }),
        }
    }
}

pub(crate) struct Siblings<'a> {
    pub tasks: &'a [Task],
    pub record: &'a Record,
}

impl<'a> Siblings<'a> {
    fn all(&self) -> impl Iterator<Item = (&'a Task, &'a TaskStatus)> {
        let statuses = &self.record.status.tasks;
        self.tasks.iter().filter_map(|task| Some((task, statuses.get(&task.name)?)))
    }

    fn find(&self, test: impl Fn(&Task, &TaskStatus) -> bool) -> Option<TaskName> {
        self.all().find(|(task, status)| test(task, status)).map(|(task, _)| task.name.clone())
    }

    fn is_stopping(&self, task: &Task) -> bool {
        self.record.open.get(&task.name).is_some_and(|open| open.stopping.is_some())
    }

    pub fn any_has_started(&self) -> bool {
        self.all().any(|(_, status)| status.started_at.is_some())
    }

    /// A group gets under way with all of its volumes. After that, only its users wait for one.
    pub fn needs_volume(&self, task: &Task, label: &VolumeLabel) -> bool {
        !self.any_has_started() || mounts(task, label)
    }

    /// Whether a failure of `task` would take other tasks' work with it.
    pub fn others_have_begun(&self, task: &Task) -> bool {
        let has_begun = |other: &Task, status: &TaskStatus| {
            status.started_at.is_some() || self.record.open.contains_key(&other.name)
        };
        self.find(|other, status| other.name != task.name && has_begun(other, status)).is_some()
    }

    pub fn end_cause(&self, task: &Task) -> Option<EndCause> {
        // A cleanup that was cut short is finished by the next agent, or the group would be left
        // with some of its tasks ended for good.
        if self.find(|_, status| was_cleaned_up(status)).is_some() {
            return Some(EndCause::Cleanup);
        }
        let cause = if self.record.stop.is_some() {
            EndCause::Ordered
        } else if let Some(failed) = self.find(|_, status| status.failed) {
            EndCause::SiblingFailed(failed)
        } else if self.find(|task, status| task.leader && is_dead(status)).is_some() {
            EndCause::LeaderEnded
        } else if self.find(|task, status| task.role == Role::Main && !is_dead(status)).is_none() {
            return task.role.is_sidecar().then_some(EndCause::MainTasksEnded);
        } else {
            return None;
        };
        // A poststop task is there to run now, unless nothing ran that it could tidy up after.
        let has_a_use = self.any_has_started() || !self.record.open.is_empty();
        (task.role != Role::Poststop || !has_a_use).then_some(cause)
    }

    /// Whether the group has begun to come to its end, from which there is no way back.
    pub fn is_ending(&self) -> bool {
        self.find(|task, status| {
            task.role == Role::Main && !is_dead(status) && self.end_cause(task).is_none()
        })
        .is_none()
    }

    /// A task that must get further before `task` may start.
    pub fn start_blocker(&self, task: &Task) -> Option<TaskName> {
        self.find(|other, status| {
            (self.is_stopping(other) && !task.role.is_prestop())
                || match (task.role, other.role) {
                    (Role::Main, Role::Prestart { sidecar: false }) => !is_dead(status),
                    (Role::Main, Role::Prestart { sidecar: true })
                    | (Role::Poststart { .. }, Role::Main) => status.state == TaskState::Pending,
                    (Role::Poststop, role) => role != Role::Poststop && !is_dead(status),
                    _ => false,
                }
        })
    }

    /// A task that must be dead before `task` is stopped: the leader goes first, sidecars last.
    /// One that a shutdown has left pending will not die, and is not waited for.
    pub fn stop_blocker(&self, task: &Task, shutting_down: bool) -> Option<TaskName> {
        self.find(|other, status| {
            let is_suspended = shutting_down && !self.record.open.contains_key(&other.name);
            let takes_turns = !(other.role.runs_at_end() || task.role.is_prestop() || is_suspended);
            // A prestop task is set off by the leader's stop, so that cannot wait for its end.
            let is_served = other.role.is_prestop() && task.role.is_sidecar() && !task.leader;
            (is_served || (takes_turns && stop_rank(other) < stop_rank(task))) && !is_dead(status)
        })
    }

    /// The same order at a shutdown, which leaves tasks pending.
    pub fn suspension_blocker(&self, task: &Task) -> Option<TaskName> {
        self.find(|other, _| {
            stop_rank(other) < stop_rank(task) && self.record.open.contains_key(&other.name)
        })
    }

    pub fn has_running_main(&self) -> bool {
        self.find(|task, status| task.role == Role::Main && status.state == TaskState::Running)
            .is_some()
    }

    /// Those that have neither ended nor been told to, each with its timeout.
    pub fn live_prestops(&self) -> impl Iterator<Item = (&'a TaskName, Duration)> {
        self.all().filter_map(|(task, status)| match task.role {
            _ if is_dead(status) || self.is_stopping(task) || self.has_had_its_turn(task) => None,
            Role::Prestop { timeout } => Some((&task.name, timeout)),
            _ => None,
        })
    }

    /// Whether it is a prestop task that is done with a shutdown's pause, and so is pending again.
    pub fn has_had_its_turn(&self, task: &Task) -> bool {
        let pause = self.record.prestop.as_ref();
        task.role.is_prestop() && pause.is_some_and(|pause| pause.paused.contains(&task.name))
    }

    /// Only a shutdown makes a task pause in a group that is not ending.
    pub fn is_paused_for_shutdown(&self) -> bool {
        let pause = self.record.prestop.as_ref();
        pause.is_some_and(|pause| !pause.paused.is_empty()) && !self.is_ending()
    }

    pub fn has_open_prestop(&self) -> bool {
        self.find(|task, _| task.role.is_prestop() && self.record.open.contains_key(&task.name))
            .is_some()
    }

    pub fn prestop_deadlines(&self) -> impl Iterator<Item = Uptime> {
        let since = self.record.prestop.as_ref().map(|prestop| prestop.since);
        self.live_prestops().filter_map(move |(_, timeout)| Some(since? + timeout))
    }

    /// `holds_nothing` is whether every attempt and network is proven gone. Until then it has not ended.
    pub fn phase(&self, holds_nothing: bool) -> Phase {
        if self.all().any(|(_, status)| status.state == TaskState::Running) {
            Phase::Running
        } else if self.all().any(|(_, status)| !is_dead(status)) {
            Phase::Pending
        } else if !holds_nothing {
            self.record.status.phase
        } else if self.all().any(|(_, status)| status.failed) {
            Phase::Failed
        } else {
            Phase::Complete
        }
    }
}

pub(crate) fn was_cleaned_up(status: &TaskStatus) -> bool {
    status.events.iter().any(|event| matches!(event.kind, EventKind::CleanedUp))
}

fn stop_rank(task: &Task) -> (bool, bool) {
    (!task.leader, task.role.is_sidecar())
}

fn is_dead(status: &TaskStatus) -> bool {
    status.state == TaskState::Dead
}
