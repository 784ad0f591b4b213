//! Makes a task's files ready before its launch. Each kind is one file here.
//!
//! A kind is asked for before every attempt, once the task's directory and network are there and the
//! kinds before it are done. So it must be idempotent, and quick when there is nothing to do. It has a
//! thread of its own, and may wait for as long as it takes, but must return soon once it is abandoned.

mod artifacts;
mod disk;
mod identity;
mod payload;
mod templates;

use std::fmt::Display;
use std::path::PathBuf;
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use model::{AllocId, Fixture, FixtureId, Preparation, Task};
use oci::CancellationToken;
use reconcile::{Event, StepResult, Work};
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedSender;

use super::launch::PrepareError;
use super::{Host, HostError};
use crate::abandonment::Abandonment;

pub(crate) struct Preparations {
    abandonment: Abandonment,
    events: UnboundedSender<Event>,
    runtime: Option<Handle>,
    leader: Option<(rpc::Client, Option<model::NodeSecret>)>,
}

impl Preparations {
    pub(super) fn new(events: UnboundedSender<Event>) -> Self {
        Self {
            abandonment: Abandonment::default(),
            events,
            runtime: Handle::try_current().ok(),
            leader: None,
        }
    }

    pub fn reach_leader_by(&mut self, client: rpc::Client, secret: Option<model::NodeSecret>) {
        self.leader = Some((client, secret));
    }

    pub fn abandon(&self, id: &FixtureId) {
        self.abandonment.abandon(id);
    }

    pub(super) fn forget(&self, alloc: AllocId) {
        self.abandonment.forget_all_of(alloc);
    }
}

/// Its text becomes a task's event, so it must hold no secret.
#[derive(Debug)]
enum Failure {
    /// The task's restart policy applies.
    Passing(String),
    /// Trying again would not help, so the task fails at once.
    Final(String),
    Abandoned,
}

impl Failure {
    fn passing(cause: impl Display) -> Self {
        Self::Passing(cause.to_string())
    }

    fn for_good(cause: impl Display) -> Self {
        Self::Final(cause.to_string())
    }
}

impl From<PrepareError> for Failure {
    fn from(error: PrepareError) -> Self {
        if error.is_of_job() { Self::for_good(error) } else { Self::passing(error) }
    }
}

impl From<HostError> for Failure {
    fn from(error: HostError) -> Self {
        if error.is_of_job() { Self::for_good(error) } else { Self::passing(error) }
    }
}

impl From<crate::task_files::Error> for Failure {
    fn from(error: crate::task_files::Error) -> Self {
        if error.is_of_job() { Self::for_good(error) } else { Self::passing(error) }
    }
}

/// One try at one kind.
struct Preparing<'a> {
    host: &'a Host,
    id: &'a FixtureId,
    work: &'a Work,
    /// Cancelled once no attempt waits for it.
    abandoned: CancellationToken,
}

impl Preparing<'_> {
    fn run(&self) -> Result<(), Failure> {
        match &self.id.fixture {
            Fixture::CarriedDisk => self.carry_disk(),
            Fixture::Prepared(_, Preparation::Artifacts) => self.fetch_artifacts(),
            Fixture::Prepared(_, Preparation::Payload) => self.write_payload(),
            Fixture::Prepared(_, Preparation::Identity) => self.identity(),
            Fixture::Prepared(_, Preparation::Templates) => self.templates(),
            Fixture::Image(_) | Fixture::GroupNetwork | Fixture::TaskNetwork(_) => self.refuse(),
        }
    }

    fn refuse(&self) -> Result<(), Failure> {
        Err(Failure::for_good(format_args!("this node cannot prepare {}", self.id.fixture)))
    }

    fn task(&self) -> Result<&Task, Failure> {
        let task = self.id.fixture.task().and_then(|name| self.work.task(name));
        task.ok_or_else(|| Failure::for_good(format_args!("{} is for no task", self.id.fixture)))
    }

    fn alloc_dir(&self) -> PathBuf {
        self.host.layout.alloc(self.id.alloc)
    }

    /// Becomes an event of each task that waits, which costs a ledger write and a report.
    fn tell(&self, progress: impl Display) {
        let events = &self.host.preparations.events;
        let _ = events.send(Event::Progress(self.id.clone(), progress.to_string()));
    }

    /// Runs `work` on this thread, with the agent's runtime, until it ends or is abandoned.
    fn wait_for<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let runtime = self.host.preparations.runtime.as_ref();
        let runtime = runtime.ok_or_else(|| Failure::passing("the agent has no runtime"))?;
        let (mut work, mut abandoned) = (pin!(work), pin!(self.abandoned.cancelled()));
        runtime.block_on(std::future::poll_fn(|context| match abandoned.as_mut().poll(context) {
            Poll::Ready(()) => Poll::Ready(Err(Failure::Abandoned)),
            Poll::Pending => work.as_mut().poll(context).map(Ok),
        }))
    }
}

impl Host {
    pub(super) fn prepare(&self, id: &FixtureId, work: &Work, asked_at: Instant) -> StepResult {
        let abandoned = self.preparations.abandonment.watch(id, asked_at);
        match (Preparing { host: self, id, work, abandoned }).run() {
            Ok(()) => StepResult::Done,
            Err(Failure::Passing(reason)) => StepResult::Failed(reason),
            Err(Failure::Final(reason)) => StepResult::Unfit(reason),
            Err(Failure::Abandoned) => StepResult::Failed("no task waits for it".to_owned()),
        }
    }
}
