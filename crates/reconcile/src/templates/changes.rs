//! What a running task has yet to be told of its files, and the telling.

use std::collections::BTreeMap;
use std::time::Duration;

use model::{
    AllocId, AttemptId, ChangeMode, ChangeScript, EventKind, Now, Task, TaskName, TaskStatus,
    Timestamp, Uptime,
};

use super::{Digest, Nudge, Nudged, RenderedFile, Renditions, TemplateEvent, TemplateOrder};
use crate::alloc::lifecycle::Siblings;
use crate::alloc::{Alloc, Circumstances, Known, Plan};
use crate::{Record, StopCause, Stopping, Wait};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// What this agent knows of one task's files, beyond its record.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// Whether the executor was told that the task has run, if it looks after the files at all.
    pub(super) tended: Option<bool>,
    /// When the splay of each changed file is over.
    due: BTreeMap<usize, Uptime>,
    under_way: Option<Telling>,
}

#[derive(Debug)]
struct Telling {
    nudge: Nudge,
    outputs: Vec<(usize, Digest)>,
}

/// How near a task is to a restart for its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Restart {
    NotNeeded,
    InSplay,
    Due,
}

struct Change<'a> {
    file: usize,
    output: Digest,
    mode: &'a ChangeMode,
    splay: Duration,
}

fn changes_of<'a>(record: &Record, task: &'a Task) -> Vec<Change<'a>> {
    let files = record.rendered.get(&task.name).into_iter().flatten();
    let changed = files.filter(|(_, it)| it.written.output != it.told).filter_map(|(&file, it)| {
        let (mode, splay) = task.reaction(file).filter(|(mode, _)| **mode != ChangeMode::Noop)?;
        Some(Change { file, output: it.written.output, mode, splay })
    });
    changed.collect()
}

impl Change<'_> {
    /// Allocation ids are random, so they serve as the seed.
    fn delay(&self, alloc: AllocId) -> Duration {
        const STEPS: u32 = 1000;
        let step = (alloc.as_u128() ^ u128::from(self.output)) % u128::from(STEPS);
        self.splay / STEPS * u32::try_from(step).unwrap_or(0)
    }

    fn nudge(&self) -> Option<Nudge> {
        match self.mode {
            ChangeMode::Signal(signal) => Some(Nudge::Signal(*signal)),
            ChangeMode::Script(script) => Some(Nudge::Script(script.clone())),
            ChangeMode::Noop | ChangeMode::Restart => None,
        }
    }
}

impl Changes {
    /// Begins the splay of each new change, and forgets those that are dealt with.
    fn time(&mut self, changes: &[Change], due_at: impl Fn(&Change) -> Uptime) {
        self.due.retain(|file, _| changes.iter().any(|change| change.file == *file));
        for change in changes {
            self.due.entry(change.file).or_insert_with(|| due_at(change));
        }
    }

    fn is_due(&self, change: &Change, now: Uptime) -> bool {
        self.due.get(&change.file).is_some_and(|due| *due <= now)
    }

    /// One signal or script stands for every changed file that asks for the same.
    fn next_nudge(&mut self, changes: &[Change], now: Uptime) -> Option<Nudge> {
        let due = changes.iter().filter(|it| self.under_way.is_none() && self.is_due(it, now));
        let (mode, nudge) = due.filter_map(|it| Some((it.mode, it.nudge()?))).next()?;
        let outputs = changes.iter().filter(|it| it.mode == mode).map(|it| (it.file, it.output));
        self.under_way = Some(Telling { nudge: nudge.clone(), outputs: outputs.collect() });
        Some(nudge)
    }
}

impl Alloc {
    /// Returns how near the nearest task is to a restart, unless turns are of no concern. Every
    /// attempt must have been looked at.
    pub(crate) fn follow_templates(
        &mut self,
        id: AllocId,
        around: &Circumstances,
        plan: &mut Plan,
    ) -> Option<Restart> {
        let Known { record, work } = self.known.as_ref()?;
        let is_ending =
            around.is_winding_down() || Siblings { tasks: work.tasks(), record }.is_ending();
        if is_ending || (record.rendered.is_empty() && self.turn.granted.is_none()) {
            return None;
        }
        let (work, now) = (work.clone(), around.now);
        let restarts =
            work.tasks().iter().map(|task| (task, self.follow_files(id, task, now, plan)));
        let restarts: Vec<_> = restarts.collect();
        let may_restart = self.may_restart();
        for (task, _) in restarts.iter().filter(|(_, restart)| *restart == Restart::Due) {
            match may_restart {
                true => self.begin_stop(task, StopCause::Restart, self.restart_event(task), now),
                false => self.show(&task.name, Wait::Turn),
            }
        }
        restarts.iter().map(|(_, restart)| *restart).max()
    }

    fn restart_event(&self, task: &Task) -> EventKind {
        let changes = self.record().map(|record| changes_of(record, task)).unwrap_or_default();
        let first = changes.iter().find(|change| *change.mode == ChangeMode::Restart);
        match first.is_some_and(|change| change.file >= task.templates.len()) {
            true => EventKind::TokenRestart,
            false => EventKind::TemplateRestart,
        }
    }

    fn follow_files(&mut self, alloc: AllocId, task: &Task, now: Now, plan: &mut Plan) -> Restart {
        let number = self.running_attempt(&task.name).filter(|_| !self.is_stopping(&task.name));
        let both = self.known.as_ref().zip(self.tasks.get_mut(&task.name));
        let Some((Known { record, .. }, watch)) = both else { return Restart::NotNeeded };
        let changes = number.map(|_| changes_of(record, task)).unwrap_or_default();
        // An earlier agent has waited out the splay of a restart that it asked a turn for.
        let is_served =
            |it: &Change| record.status.turns.is_asking && *it.mode == ChangeMode::Restart;
        let delay = |it: &Change| if is_served(it) { Duration::ZERO } else { it.delay(alloc) };
        watch.changes.time(&changes, |it| now.uptime + delay(it));
        if let Some((number, nudge)) = number.zip(watch.changes.next_nudge(&changes, now.uptime)) {
            let attempt = AttemptId { alloc, task: task.name.clone(), number };
            plan.templates.push(TemplateOrder::Nudge(attempt, nudge));
        }
        if let Some(next) = watch.changes.due.values().filter(|due| **due > now.uptime).min() {
            plan.wake_by(*next);
            watch.wait.get_or_insert(Wait::Splay);
        }
        let restarts = changes.iter().filter(|change| *change.mode == ChangeMode::Restart);
        let stage =
            |it| if watch.changes.is_due(it, now.uptime) { Restart::Due } else { Restart::InSplay };
        restarts.map(stage).max().unwrap_or(Restart::NotNeeded)
    }

    pub(super) fn show(&mut self, task: &TaskName, wait: Wait) {
        if let Some(watch) = self.tasks.get_mut(task) {
            watch.wait.get_or_insert(wait);
        }
    }

    fn begin_stop(&mut self, task: &Task, cause: StopCause, event: EventKind, now: Now) {
        let Some(Known { record, .. }) = &mut self.known else { return };
        let stopping = Stopping::after_delay(cause, task, now.uptime);
        record.begin_stop(&task.name, stopping, event, now.wall);
    }

    /// Returns whether the record changed.
    pub(crate) fn hear_of_templates(
        &mut self,
        task: &TaskName,
        event: TemplateEvent,
        now: Now,
    ) -> bool {
        let Some(before) = self.record().cloned() else { return false };
        match event {
            TemplateEvent::Rendered { files, is_for_launch } => {
                self.note_written(task, files, is_for_launch);
            }
            TemplateEvent::Trouble(message) => {
                self.status_of(task).into_iter().for_each(|it| note_once(it, &message, now.wall));
            }
            TemplateEvent::Nudged { attempt, outcome } => self.nudged(task, attempt, outcome, now),
        }
        let Some(Known { record, .. }) = &mut self.known else { return false };
        if record.status != before.status {
            record.status.revision += 1;
        }
        *record != before
    }

    pub(super) fn status_of(&mut self, task: &TaskName) -> Option<&mut TaskStatus> {
        self.known.as_mut()?.record.status.tasks.get_mut(task)
    }

    /// A running task whose record was lost is taken to know its files as they are first found.
    fn note_written(&mut self, task: &TaskName, files: Renditions, is_for_launch: bool) {
        let Some(Known { record, .. }) = &mut self.known else { return };
        let known = record.rendered.entry(task.clone()).or_default();
        for (file, written) in files {
            let earlier = known.get(&file).filter(|_| !is_for_launch);
            let told = earlier.map_or(written.output, |earlier| earlier.told);
            known.insert(file, RenderedFile { written, told });
        }
    }

    fn nudged(&mut self, task: &TaskName, attempt: u32, outcome: Nudged, now: Now) {
        let is_current = self.running_attempt(task) == Some(attempt);
        let both = self.known.as_mut().zip(self.tasks.get_mut(task));
        let Some((Known { record, work }, watch)) = both else { return };
        let telling = watch.changes.under_way.take().filter(|_| is_current);
        let Some(Telling { nudge, outputs }) = telling else { return };
        for (file, output) in outputs {
            if outcome == Nudged::Unreached {
                watch.changes.due.insert(file, now.uptime + RETRY_PAUSE);
            } else if let Some(it) = record.rendered.get_mut(task).and_then(|it| it.get_mut(&file))
            {
                it.told = output;
                watch.changes.due.remove(&file);
            }
        }
        let work = work.clone();
        let event = match (nudge, outcome) {
            (_, Nudged::Unreached) => return,
            (Nudge::Signal(signal), _) => EventKind::Signalled { signal },
            (Nudge::Script(ChangeScript { command, .. }), Nudged::Done) => {
                EventKind::Template { message: format!("Ran the change script {command:?}") }
            }
            (Nudge::Script(script), Nudged::Failed(why)) => {
                let reason = format!("The change script {:?} failed: {why}", script.command);
                if let Some(task) = work.task(task).filter(|_| script.fail_on_error) {
                    let event = EventKind::NotRestarting { reason };
                    return self.begin_stop(task, StopCause::Failed, event, now);
                }
                EventKind::Template { message: reason }
            }
        };
        if let Some(status) = self.status_of(task) {
            status.record(now.wall, event);
        }
    }
}

/// A new agent finds the same trouble, and does not tell of it again.
pub(super) fn note_once(status: &mut TaskStatus, message: &str, now: Timestamp) {
    let event = EventKind::Template { message: message.to_owned() };
    if status.events.last().is_none_or(|last| last.kind != event) {
        status.record(now, event);
    }
}
