//! Runs steps and ledger writes off the loop, and sends back what came of each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reconcile::{Change, Event, Step, StepResult, Write};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::spawn_blocking;

use crate::host::Host;
use crate::identity::{Copies, Identity};
use crate::ledger::LedgerFile;

/// Steps are mostly kernel work, so more at once would only add threads.
const LANES: usize = 8;
/// A step that takes longer may be hung. It keeps its thread, and gives up its lane to the others.
const LANE_TIME: Duration = Duration::from_millis(100);

pub(crate) struct Executor {
    host: Arc<Host>,
    lanes: Arc<Semaphore>,
    events: UnboundedSender<Event>,
}

impl Executor {
    pub fn new(host: Arc<Host>, events: UnboundedSender<Event>) -> Self {
        Self { host, lanes: Arc::new(Semaphore::new(LANES)), events }
    }

    pub fn submit(&self, step: Step) {
        let (host, lanes, events) = (self.host.clone(), self.lanes.clone(), self.events.clone());
        let asked_at = Instant::now();
        tokio::spawn(async move {
            let lane = lanes.acquire().await;
            let performed = step.clone();
            let mut work = spawn_blocking(move || perform(&host, &performed, asked_at));
            let in_time = tokio::time::timeout(LANE_TIME, &mut work).await;
            drop(lane);
            let result = match in_time {
                Ok(result) => result,
                Err(_) => work.await,
            };
            let result = result.unwrap_or_else(|panic| StepResult::Failed(panic.to_string()));
            log(&step, &result);
            let _ = events.send(Event::Finished(step, result));
        });
    }
}

fn perform(host: &Host, step: &Step, asked_at: Instant) -> StepResult {
    #[cfg(feature = "crash-points")]
    let _points = crate::crash::Effect::Step(step.kind()).begin();
    host.perform(step, asked_at)
}

fn commit(ledger: &mut LedgerFile, write: Write) -> Result<(), String> {
    #[cfg(feature = "crash-points")]
    let _points = crate::crash::Effect::LedgerWrite.begin();
    ledger.write(write).map_err(|error| error.to_string())
}

fn log(step: &Step, result: &StepResult) {
    let name = step.kind().name();
    let subject = match step {
        Step::Attempt(attempt, _) => Some(attempt as &dyn std::fmt::Display),
        Step::RemoveDirectory(alloc) => Some(alloc as _),
        Step::Probe(endpoint) => Some(endpoint as _),
        Step::Volume(handle, _) => Some(handle as _),
        Step::Errand(_, plugin, _) => Some(&plugin.endpoint as _),
        Step::Inventory | Step::ReserveCores(_) => None,
    };
    let of = subject.map(tracing::field::display);
    match result {
        StepResult::Failed(error) | StepResult::Unfit(error) => {
            tracing::warn!(step = name, of, error, "a step failed")
        }
        _ => tracing::debug!(step = name, of, "a step is done"),
    }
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
                (Err(error), false) => tracing::error!(error, "no new task can start"),
                (Ok(()), true) => tracing::info!("the ledger can be written again"),
                _ => {}
            }
            let _ = events.send(Event::Written(result));
        }
    };
    std::thread::Builder::new().name("ledger".to_owned()).spawn(run).map(|_| sender)
}
