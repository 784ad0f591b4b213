//! Runs steps and ledger writes off the loop, and sends back what came of each.

use std::sync::Arc;
use std::time::Instant;

use model::{Driver, FixtureId};
use reconcile::{Action, Change, Event, Inspection, Leases, Step, StepKind, StepResult, Write};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use crate::chronicle::log_step;
use crate::host::Host;
use crate::identity::{Copies, Identity};
use crate::ledger::LedgerFile;
use crate::{Handle, checks};

pub(crate) struct Executor {
    host: Arc<Host>,
    events: UnboundedSender<Event>,
}

impl Executor {
    pub fn new(host: Arc<Host>, events: UnboundedSender<Event>) -> Self {
        Self { host, events }
    }

    pub fn submit(&self, step: Step) {
        let events = self.events.clone();
        let work = tokio::spawn(perform(self.host.clone(), step.clone(), Instant::now()));
        tokio::spawn(async move {
            let result = work.await.unwrap_or_else(|panic| StepResult::Failed(panic.to_string()));
            log_step(&step, &result);
            let _ = events.send(Event::Finished(step, result));
        });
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

pub(crate) async fn perform(host: Arc<Host>, step: Step, asked_at: Instant) -> StepResult {
    let (kind, storage) = (step.kind(), &host.storage);
    match step {
        Step::Probe(endpoint) => awaited(kind, storage.probe(&endpoint)).await,
        Step::Volume(handle, action) => awaited(kind, storage.act(&handle, &action)).await,
        Step::Errand(_, plugin, call) => {
            let answer = awaited(kind, storage.call(&plugin, call)).await;
            answer.map_or_else(Into::into, StepResult::Answered)
        }
        step => {
            let lanes = if runs_programs(&step) { &host.program_lanes } else { storage.lanes() };
            let own = host.clone();
            let work = move || {
                #[cfg(feature = "crash-points")]
                let _points = crate::crash::Effect::Step(kind).begin();
                own.perform(&step, asked_at)
            };
            let performed = match kind {
                StepKind::PullImage | StepKind::Prepare => aside(kind, work).await,
                _ => lanes.run(work).await.map_err(|panic| panic.to_string()),
            };
            performed.unwrap_or_else(StepResult::Failed)
        }
    }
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
async fn aside(
    kind: StepKind,
    work: impl FnOnce() -> StepResult + Send + 'static,
) -> Result<StepResult, String> {
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name(kind.name().to_owned());
    thread
        .spawn(move || drop(sender.send(work())))
        .map_err(|error| format!("cannot start a thread: {error}"))?;
    result.await.map_err(|_| "it ended on an internal error".to_owned())
}

#[cfg_attr(not(feature = "crash-points"), expect(unused_variables, reason = "it names the points"))]
async fn awaited<T>(kind: StepKind, work: impl Future<Output = T>) -> T {
    #[cfg(feature = "crash-points")]
    let work = crate::crash::Effect::Step(kind).around(work);
    work.await
}

fn commit(ledger: &mut LedgerFile, write: Write) -> Result<(), String> {
    #[cfg(feature = "crash-points")]
    let _points = crate::crash::Effect::LedgerWrite.begin();
    ledger.write(write).map_err(|error| error.to_string())
}

/// Starts the ledger's own thread, so that no step can hold up a write. It ends with its sender.
pub(crate) fn start_ledger_writer(
    mut ledger: LedgerFile,
    copies: Copies,
    mut identity: Identity,
    events: UnboundedSender<Event>,
) -> std::io::Result<UnboundedSender<Write>> {
    let (sender, mut writes) = unbounded_channel::<Write>();
    let run = move || {
        let mut was_failing = false;
        while let Some(write) = writes.blocking_recv() {
            if let Some(Change::Position(position)) = write.first()
                && identity.cluster.replace(position.cluster) != Some(position.cluster)
                && let Err(error) = copies.write(identity)
            {
                tracing::warn!(%error, "cannot note the node's cluster beside its id");
            }
            let result = commit(&mut ledger, write);
            match (&result, std::mem::replace(&mut was_failing, result.is_err())) {
                (Err(error), _) => tracing::error!(error, "no new task can start"),
                (Ok(()), true) => tracing::info!("the ledger can be written again"),
                _ => {}
            }
            let _ = events.send(Event::Written(result));
        }
    };
    std::thread::Builder::new().name("ledger".to_owned()).spawn(run).map(|_| sender)
}
