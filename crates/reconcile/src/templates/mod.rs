//! Acts on the changes of a task's rendered files, once for each.
//!
//! The executor renders and watches. It tells of each file only by digests, which go into the record
//! beside the one that the running attempt was last told of. Whatever differs there is still to be
//! acted on, so an agent's restart neither repeats a change nor loses one.

mod changes;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;

use model::{AllocId, AttemptId, ChangeScript, Signal, TaskName, TaskState};
use serde::{Deserialize, Serialize};

pub(crate) use self::changes::Changes;
pub(crate) use self::turn::Turn;
use crate::Work;
use crate::alloc::{Alloc, Known, Plan, Wanted};

pub type Digest = u64;

/// One rendering of a file. A template may give another text each time, as one that prints the time
/// does, so it is rendered again only when what it was rendered from has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rendition {
    /// Of the variables and services that it read.
    pub findings: Digest,
    /// Of its own text, and of the files and the environment that it read.
    pub surroundings: Digest,
    pub output: Digest,
}

/// By the index that [`model::Task::reaction`] takes.
pub type Renditions = BTreeMap<usize, Rendition>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RenderedFile {
    pub written: Rendition,
    /// The output that the latest attempt started with, or was last told of.
    pub told: Digest,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TemplateOrder {
    /// Be ready to render the task's files before each launch. It comes again once the task has been
    /// seen running: from then on, also keep them up to date.
    Tend {
        alloc: AllocId,
        task: TaskName,
        work: Arc<Work>,
        written: Renditions,
        has_run: bool,
    },
    Leave {
        alloc: AllocId,
        task: TaskName,
    },
    /// It must be answered with [`TemplateEvent::Nudged`]. One at a time is under way for a task.
    Nudge(AttemptId, Nudge),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Nudge {
    Signal(Signal),
    Script(ChangeScript),
}

#[derive(Debug, Clone, PartialEq)]
pub enum TemplateEvent {
    /// These files are written. For a launch it names all, and comes before that step's answer.
    Rendered {
        files: Renditions,
        is_for_launch: bool,
    },
    /// A file keeps its last text, for this reason.
    Trouble(String),
    Nudged {
        attempt: u32,
        outcome: Nudged,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Nudged {
    Done,
    /// The script ran, or could not be started, and failed so.
    Failed(String),
    /// The task's keeper could not be asked.
    Unreached,
}

impl Alloc {
    /// Tells the executor whose files to look after: a task's, from its first attempt to its end.
    /// Even one with no template has a socket to the API, and may have tokens.
    pub(crate) fn tend_templates(&mut self, alloc: AllocId, plan: &mut Plan) {
        let Some(Known { record, work }) = &self.known else { return };
        for task in work.tasks() {
            let is_running = self.running_attempt(&task.name).is_some();
            let Some(watch) = self.tasks.get_mut(&task.name) else { continue };
            let is_over = self.wanted == Wanted::Ended
                || record.status.tasks.get(&task.name).is_none_or(|it| it.state == TaskState::Dead);
            let (tended, task) = (&mut watch.changes.tended, task.name.clone());
            if is_over {
                plan.templates.extend(tended.take().map(|_| TemplateOrder::Leave { alloc, task }));
            } else if record.open.contains_key(&task) && *tended < Some(is_running) {
                *tended = Some(is_running);
                let files = record.rendered.get(&task).into_iter().flatten();
                let written = files.map(|(index, file)| (*index, file.written)).collect();
                let (work, has_run) = (work.clone(), is_running);
                plan.templates.push(TemplateOrder::Tend { alloc, task, work, written, has_run });
            }
        }
    }

    /// For one that the node is about to forget.
    pub(crate) fn leave_templates(&self, alloc: AllocId) -> impl Iterator<Item = TemplateOrder> {
        let tended = self.tasks.iter().filter(|(_, watch)| watch.changes.tended.is_some());
        tended.map(move |(task, _)| TemplateOrder::Leave { alloc, task: task.clone() })
    }
}
