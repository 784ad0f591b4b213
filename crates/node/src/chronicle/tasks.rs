//! Follows the records of allocations as they are planned: logs what is new in them, and counts it.

use std::collections::BTreeMap;

use model::{AllocId, EventKind, Slot, TaskEvent, TaskName, TaskState, TaskStatus, Timestamp};
use reconcile::{Reconciler, Standing};
use tracing::Level;
use tracing::field::display;

use super::log_at;

/// What has befallen one task since the agent started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TaskCounts {
    pub started: u64,
    pub completed: u64,
    pub failed: u64,
    pub oom_killed: u64,
}

pub(crate) struct Chronicle {
    began_at: Timestamp,
    allocs: BTreeMap<AllocId, AllocTold>,
}

#[derive(Default)]
struct AllocTold {
    has_ended: bool,
    tasks: BTreeMap<TaskName, TaskTold>,
}

#[derive(Default)]
struct TaskTold {
    latest: Option<TaskEvent>,
    /// The attempt that the ledger had as running, until it is adopted.
    inherited: Option<u32>,
    counts: TaskCounts,
}

/// A line for the log, which is not to be written while the planner is held.
pub(crate) struct Entry {
    level: Level,
    alloc: AllocId,
    slot: Slot,
    /// With the number of its attempt.
    task: Option<(TaskName, u32)>,
    message: String,
}

impl Chronicle {
    /// What the ledger holds has been told by earlier agents.
    pub fn new(core: &Reconciler, began_at: Timestamp) -> Self {
        let task = |(name, status): (&TaskName, &TaskStatus)| {
            let inherited = (status.state == TaskState::Running).then_some(status.attempt);
            let latest = status.events.last().cloned();
            (name.clone(), TaskTold { latest, inherited, ..TaskTold::default() })
        };
        let allocs = core.alloc_ids().filter_map(|id| {
            let status = &core.record(id)?.status;
            let tasks = status.tasks.iter().map(task).collect();
            Some((id, AllocTold { has_ended: status.phase.has_ended(), tasks }))
        });
        Self { began_at, allocs: allocs.collect() }
    }

    pub fn counts(&self, alloc: AllocId, task: &TaskName) -> TaskCounts {
        let told = self.allocs.get(&alloc).and_then(|told| told.tasks.get(task));
        told.map(|told| told.counts).unwrap_or_default()
    }

    /// What has happened to an allocation since it was last asked about.
    pub fn news(&mut self, core: &Reconciler, alloc: AllocId) -> Vec<Entry> {
        let Some(record) = core.record(alloc) else {
            self.allocs.remove(&alloc);
            return Vec::new();
        };
        let (told, mut entries) = (self.allocs.entry(alloc).or_default(), Vec::new());
        let mut add = |level, task, message| {
            entries.push(Entry { level, alloc, slot: record.slot.clone(), task, message });
        };
        for (name, status) in &record.status.tasks {
            let told = told.tasks.entry(name.clone()).or_default();
            let task = || Some((name.clone(), status.attempt));
            if told.inherited.take_if(|number| is_adopted(core, alloc, name, *number)).is_some() {
                add(Level::INFO, task(), describe(&EventKind::Adopted));
            }
            for TaskEvent { kind, .. } in told.catch_up(&status.events, self.began_at) {
                add(level_of(kind), task(), describe(kind));
            }
        }
        if record.status.phase.has_ended() && !std::mem::replace(&mut told.has_ended, true) {
            let message = "an allocation has ended, and its processes are gone";
            add(Level::INFO, None, message.to_owned());
        }
        entries
    }
}

impl TaskTold {
    /// Counts the events that have not been told, and returns them.
    fn catch_up<'a>(&mut self, events: &'a [TaskEvent], began_at: Timestamp) -> &'a [TaskEvent] {
        let told = match events.iter().rposition(|it| Some(it) == self.latest.as_ref()) {
            Some(latest) => latest + 1,
            // A record that was rebuilt from the server's comes with its past.
            None => events.iter().take_while(|event| event.at < began_at).count(),
        };
        if let Some(latest) = events[told..].last() {
            self.latest = Some(latest.clone());
        }
        events[told..].iter().for_each(|event| self.counts.add(&event.kind));
        &events[told..]
    }
}

impl TaskCounts {
    fn add(&mut self, event: &EventKind) {
        match event {
            EventKind::Started => self.started += 1,
            EventKind::Exited(exit) => {
                *(if exit.is_success() { &mut self.completed } else { &mut self.failed }) += 1;
                self.oom_killed += u64::from(exit.oom_killed);
            }
            EventKind::StartFailed { .. } | EventKind::OutcomeUnknown { .. } => self.failed += 1,
            _ => {}
        }
    }
}

impl Entry {
    pub fn log(self) {
        let Self { level, alloc, slot: Slot { job, .. }, task, message } = self;
        let (task, attempt) = task.map(|(task, attempt)| (display(task), attempt)).unzip();
        let (namespace, job) = (job.namespace.as_str(), job.id.as_str());
        log_at!(level, alloc = %alloc, namespace, job, task, attempt, "{message}");
    }
}

fn is_adopted(core: &Reconciler, alloc: AllocId, task: &TaskName, number: u32) -> bool {
    core.standing(alloc) == Ok(Standing::Wanted)
        && core.running(alloc, Some(task)).is_ok_and(|it| it.iter().any(|it| it.number == number))
}

fn describe(event: &EventKind) -> String {
    format!("{}: {event}", event.title())
}

/// A task's own failure is no warning about the agent or its host.
fn level_of(event: &EventKind) -> Level {
    match event {
        EventKind::OutcomeUnknown { .. } | EventKind::DirectoryLost | EventKind::LeaseExpired => {
            Level::WARN
        }
        EventKind::Received
        | EventKind::Setup
        | EventKind::Preparing { .. }
        | EventKind::Fetching { .. }
        | EventKind::Furnishing { .. } => Level::DEBUG,
        _ => Level::INFO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_event_since_the_start_is_told_once_although_only_the_latest_are_kept() {
        let (mut told, mut status) = (TaskTold::default(), TaskStatus::default());
        for now in 0..40 {
            status.record(Timestamp(now), EventKind::Started);
            if now % 3 == 0 {
                told.catch_up(&status.events, Timestamp(4));
                assert_eq!(told.catch_up(&status.events, Timestamp(4)), []);
            }
        }
        assert_eq!(told.counts.started, 36);
    }
}
