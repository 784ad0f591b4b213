//! Logs what came of a step, with the ids that it concerns.

use model::controller::Fault;
use model::{AllocId, JobKey, PluginId, TaskName};
use reconcile::{Endpoint, Step, StepKind, StepResult, VolumeAction};
use tracing::Level;
use tracing::field::display;

use super::log_at;

/// The allocation that a step is for, if it is for one.
pub(crate) fn alloc_of(step: &Step) -> Option<AllocId> {
    Ids::of(step).alloc
}

pub(crate) fn log_step(step: &Step, job: Option<&JobKey>, result: &StepResult) {
    let error = match result {
        StepResult::Failed(error) | StepResult::Unfit(error) => Some(error),
        StepResult::Faulted(Fault { message, .. }) => Some(message),
        _ => None,
    };
    let (level, message) = match (step.kind(), error) {
        // Every plugin fails its probes until it has started.
        (StepKind::Probe, Some(_)) => (Level::INFO, "a plugin is not ready"),
        (_, Some(_)) => (Level::WARN, "a step failed"),
        (StepKind::Publish, None) => (Level::INFO, "mounted a volume for an allocation"),
        (StepKind::Unpublish, None) => (Level::INFO, "unmounted an allocation's volume"),
        (StepKind::Unstage, None) => (Level::INFO, "released a volume from this node"),
        (_, None) => (Level::DEBUG, "a step is done"),
    };
    let Ids { alloc, task, attempt, volume, plugin } = Ids::of(step);
    let (alloc, task, plugin) = (alloc.map(display), task.map(display), plugin.map(display));
    let step = step.kind().name();
    let (namespace, job) = job.map(|job| (job.namespace.as_str(), job.id.as_str())).unzip();
    log_at!(level, step, alloc, namespace, job, task, attempt, volume, plugin, error, "{message}");
}

#[derive(Default)]
struct Ids<'a> {
    alloc: Option<AllocId>,
    task: Option<&'a TaskName>,
    attempt: Option<u32>,
    /// As its plugin knows it.
    volume: Option<&'a str>,
    plugin: Option<&'a PluginId>,
}

impl<'a> Ids<'a> {
    fn of(step: &'a Step) -> Self {
        let none = Self::default();
        match step {
            Step::Attempt(id, _) => Self {
                alloc: Some(id.alloc),
                task: Some(&id.task),
                attempt: Some(id.number),
                ..none
            },
            Step::Fixture(id, _) => Self { alloc: Some(id.alloc), task: id.fixture.task(), ..none },
            Step::RemoveDirectory(alloc) => Self { alloc: Some(*alloc), ..none },
            Step::Probe(Endpoint { plugin, task, .. }) => {
                let (alloc, task) = task.as_ref().map(|(alloc, task)| (*alloc, task)).unzip();
                Self { alloc, task, plugin: Some(plugin), ..none }
            }
            Step::Volume(handle, action) => {
                let alloc = match action {
                    VolumeAction::Publish { claim, .. }
                    | VolumeAction::Grow { claim, .. }
                    | VolumeAction::Unpublish { claim, .. } => Some(claim.alloc),
                    _ => None,
                };
                Self { alloc, volume: Some(&handle.id), plugin: Some(&handle.plugin), ..none }
            }
            Step::Errand(_, plugin, call) => {
                Self { volume: call.volume(), plugin: Some(&plugin.endpoint.plugin), ..none }
            }
            Step::Inventory | Step::ReserveCores(_) => none,
        }
    }
}
