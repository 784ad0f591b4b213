//! Runs steps off the loop, and sends back what came of each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use model::{AllocId, Driver, FixtureId, JobKey};
use reconcile::{Action, Event, Inspection, Leases, Step, StepKind, StepResult};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use crate::chronicle::{alloc_of, log_step};
use crate::host::Host;
use crate::lanes::{Lanes, Panicked};
use crate::{Handle, checks};

pub(crate) struct Executor {
    host: Arc<Host>,
    events: UnboundedSender<Event>,
}

impl Executor {
    pub fn new(host: Arc<Host>, events: UnboundedSender<Event>) -> Self {
        Self { host, events }
    }

    /// `job` is for the log.
    pub fn submit(&self, step: Step, job: Option<JobKey>) {
        let events = self.events.clone();
        begin(self.host.clone(), step.clone(), move |result| {
            log_step(&step, job.as_ref(), &result);
            let _ = events.send(Event::Finished(step, result));
        });
    }

    /// For steps that have been submitted, and have yet to begin.
    pub fn hasten(&self, alloc: AllocId) {
        self.host.lanes.hasten(alloc);
    }

    pub fn inspect(&self, node: Handle, inspection: Inspection) {
        let events = self.events.clone();
        tokio::spawn(async move { events.send(checks::inspect(node, inspection).await).ok() });
    }

    pub fn renew(&self, leases: Leases) {
        self.host.storage.leases.renew(leases);
    }

    /// A network's plugins are not cut short. They are left to finish, and are then undone.
    pub fn abandon(&self, id: &FixtureId) {
        if id.fixture.is_preparation() {
            self.host.preparations.abandon(id);
        } else if !id.fixture.is_network() {
            self.host.images.abandon(id);
        }
    }
}

/// Sets a step going, and calls `then` with its result on some other thread. It never waits.
pub(crate) fn begin(host: Arc<Host>, step: Step, then: impl FnOnce(StepResult) + Send + 'static) {
    let asked_at = Instant::now();
    let Some(lanes) = lanes_for(&host, &step).cloned() else {
        let work = tokio::spawn(wait_for(host, step, asked_at));
        tokio::spawn(async move { then(work.await.unwrap_or_else(|_| panicked())) });
        return;
    };
    lanes.queue(alloc_of(&step), move || {
        let work = AssertUnwindSafe(|| perform(&host, &step, asked_at));
        then(catch_unwind(work).unwrap_or_else(|_| panicked()));
    });
}

/// `None` for a step that mostly waits for another program or host.
fn lanes_for<'a>(host: &'a Host, step: &Step) -> Option<&'a Lanes> {
    match step {
        Step::Probe(_) | Step::Volume(..) | Step::Errand(..) => None,
        _ if matches!(step.kind(), StepKind::PullImage | StepKind::Prepare) => None,
        _ if runs_programs(step) => Some(&host.program_lanes),
        _ => Some(&host.lanes),
    }
}

fn perform(host: &Host, step: &Step, asked_at: Instant) -> StepResult {
    #[cfg(feature = "crash-points")]
    let _points = crate::crash::Effect::Step(step.kind()).begin();
    host.perform(step, asked_at)
}

async fn wait_for(host: Arc<Host>, step: Step, asked_at: Instant) -> StepResult {
    let (kind, storage) = (step.kind(), &host.storage);
    match step {
        Step::Probe(endpoint) => awaited(kind, storage.probe(&endpoint)).await,
        Step::Volume(handle, action) => awaited(kind, storage.act(&handle, &action)).await,
        Step::Errand(_, plugin, call) => {
            let answer = awaited(kind, storage.call(&plugin, call)).await;
            answer.map_or_else(Into::into, StepResult::Answered)
        }
        step => aside(kind, move || perform(&host, &step, asked_at)).await,
    }
}

fn panicked() -> StepResult {
    StepResult::Failed(Panicked.to_string())
}

fn runs_programs(step: &Step) -> bool {
    match step {
        Step::Fixture(id, _) => id.fixture.is_network(),
        Step::Attempt(attempt, Action::Launch(work)) => {
            work.task(&attempt.task).is_some_and(|task| !matches!(task.driver, Driver::RawExec(_)))
        }
        _ => false,
    }
}

/// Any number of tasks may wait minutes for one server, and must leave the lanes and the runtime's
/// threads to the rest.
async fn aside(kind: StepKind, work: impl FnOnce() -> StepResult + Send + 'static) -> StepResult {
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name(kind.name().to_owned());
    match thread.spawn(move || drop(sender.send(work()))) {
        Ok(_) => result.await.unwrap_or_else(|_| panicked()),
        Err(error) => StepResult::Failed(format!("cannot start a thread: {error}")),
    }
}

#[cfg_attr(not(feature = "crash-points"), expect(unused_variables, reason = "it names the points"))]
async fn awaited<T>(kind: StepKind, work: impl Future<Output = T>) -> T {
    #[cfg(feature = "crash-points")]
    let work = crate::crash::Effect::Step(kind).around(work);
    work.await
}
