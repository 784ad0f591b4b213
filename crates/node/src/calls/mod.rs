//! Answers what only this node can: logs, files, exec, signals, restarts, usage and audits.

mod audit;
mod chain;
mod confinement;
mod control;
mod disk;
mod exec;
mod files;
mod host_usage;
mod logs;
mod nudge;
mod stream;
#[cfg(test)]
mod testing;
mod threads;
pub(crate) mod vitals;
pub(crate) mod volumes;
mod why;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use model::call::{Failure, FailureKind, LogStream, Output, Request, Start};
use model::{AllocId, NodeId, TaskName, TaskState};
use reconcile::{Reconciler, Refusal, Standing};
use rpc::{Call, Caller};
use tokio::sync::{mpsc, watch};

use crate::host::Host;
use crate::planner::Planner;

/// How long a call waits for a node that has just started to look at its allocation.
const LOOK_PATIENCE: Duration = Duration::from_secs(10);

/// A way to ask things of a running node.
#[derive(Clone)]
pub struct Handle(Arc<Parts>);

struct Parts {
    host: Arc<Host>,
    planner: Arc<Planner>,
    limitations: Vec<String>,
    sampler: host_usage::HostSampler,
}

impl Handle {
    pub(crate) fn new(host: Arc<Host>, planner: Arc<Planner>, limitations: Vec<String>) -> Self {
        let sampler =
            host_usage::HostSampler::new(host.layout.allocs(), host.info.capacity.core_mhz);
        Self(Arc::new(Parts { host, planner, limitations, sampler }))
    }

    pub fn id(&self) -> NodeId {
        self.host().info.id
    }

    /// What is not enforced on this host, in words for people.
    pub fn limitations(&self) -> &[String] {
        &self.0.limitations
    }

    /// From memory, so nothing on the host can hold it up.
    pub fn tally(&self) -> reconcile::Tally {
        self.planner().read(|core| core.tally(linux::uptime()))
    }

    /// Asks the leader as this node, or for one of its tasks.
    pub fn inquirer(&self) -> &rpc::Inquirer {
        &self.host().inquirer
    }

    /// The next connection to a task's socket, for the API to serve.
    pub async fn task_connection(&self) -> Option<crate::TaskConnection> {
        self.host().task_api.next_connection().await
    }

    pub fn call(&self, request: Request) -> Caller {
        let (caller, call) = Call::new(request);
        self.answer(call);
        caller
    }

    pub(crate) fn host(&self) -> &Arc<Host> {
        &self.0.host
    }

    pub(crate) fn planner(&self) -> &Arc<Planner> {
        &self.0.planner
    }

    pub(crate) fn answer(&self, call: Call) {
        let (node, output) = (self.clone(), call.output.clone());
        tokio::spawn(async move {
            let last = tokio::select! {
                result = node.serve(call) => result.unwrap_or_else(|why| Some(Output::Failed(why))),
                () = output.closed() => None,
            };
            if let Some(last) = last {
                let _ = output.send(last).await;
            }
        });
    }

    /// Returns the call's last output, unless it has sent that itself.
    async fn serve(
        &self,
        Call { request, input, output }: Call,
    ) -> Result<Option<Output>, Failure> {
        let streamed = |()| None;
        match request {
            Request::Signal { alloc, task, signal } => {
                self.signal(alloc, task, signal).await.map(|()| Some(Output::Done))
            }
            Request::Restart { alloc, scope } => {
                self.restart(alloc, &scope).await.map(|()| Some(Output::Done))
            }
            Request::Collect { alloc } => self.collect(alloc).await.map(|()| Some(Output::Done)),
            Request::List { alloc, path } => {
                files::list(&self.directory(alloc).await?, &path, output).await.map(streamed)
            }
            Request::Stat { alloc, path } => {
                files::stat(&self.directory(alloc).await?, &path, output).await.map(streamed)
            }
            Request::Read { alloc, path, start, limit, follow } => {
                let directory = self.directory(alloc).await?;
                files::read(&directory, &path, start, limit, follow, output).await.map(streamed)
            }
            Request::Logs { alloc, task, stream, start, follow } => {
                self.logs(alloc, task, stream, start, follow, output).await.map(streamed)
            }
            Request::Exec { alloc, task, command, tty } => {
                let exit = self.exec(alloc, task, &command, tty, input, &output).await?;
                Ok(Some(Output::Exited(exit)))
            }
            Request::AllocUsage { alloc } => self.usage(alloc).await.map(Some),
            Request::Checks { alloc } => {
                self.observed(alloc).await?;
                let reports = self.planner().read(|core| core.checks(alloc)).map_err(refused)?;
                Ok(Some(Output::Checks(reports)))
            }
            Request::HostUsage => {
                let usage = self.0.sampler.sample().await?;
                Ok(Some(Output::HostUsage(Box::new(usage))))
            }
            Request::Controller { plugin, call } => {
                self.query(&plugin, *call).await.map(|answer| Some(Output::Controller(answer)))
            }
            Request::SendDisk { alloc, resume } => {
                self.send_disk(alloc, resume, &output).await.map(streamed)
            }
            Request::Inherit { .. } => {
                Err(Failure::new(FailureKind::Invalid, "only a server knows whose disk is whose"))
            }
            Request::Why => Ok(Some(Output::Explanation(self.why()))),
            Request::Chain { alloc } => self.chain(alloc).await.map(|it| Some(Output::Chain(it))),
            Request::Startup => {
                Ok(Some(Output::Startup(Box::new(self.planner().read(Reconciler::startup)))))
            }
            Request::Audit => self.audit().await.map(|holdings| Some(Output::Holdings(holdings))),
        }
    }

    async fn observed(&self, alloc: AllocId) -> Result<(), Failure> {
        let observed = tokio::time::timeout(LOOK_PATIENCE, self.planner().observed(alloc)).await;
        observed.unwrap_or(Err(Refusal::NotYet)).map_err(refused)
    }

    async fn directory(&self, alloc: AllocId) -> Result<PathBuf, Failure> {
        self.observed(alloc).await.map(|()| self.host().layout.alloc(alloc))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let node = self.clone();
        tokio::task::spawn_blocking(move || work(&node)).await.map_err(internal)
    }

    async fn logs(
        &self,
        alloc: AllocId,
        task: TaskName,
        stream: LogStream,
        start: Start,
        follow: bool,
        output: mpsc::Sender<Output>,
    ) -> Result<(), Failure> {
        let directory = self.directory(alloc).await?;
        let work = self.planner().read(|core| core.work(alloc).cloned());
        match work.as_ref().map(|work| work.task(&task)) {
            Some(None) => return Err(refused(Refusal::NoSuchTask { task })),
            Some(Some(spec)) if spec.logs.disabled => {
                let message = format!("task {task:?} has its logs disabled");
                return Err(Failure::new(FailureKind::NotFound, message));
            }
            _ => {}
        }
        let is_over = |core: &Reconciler| {
            matches!(
                core.standing(alloc),
                Err(_) | Ok(Standing::LeavingNetwork(_) | Standing::Ended | Standing::Stuck(_))
            )
        };
        let (finished, is_finished) = watch::channel(self.planner().read(is_over));
        let tell_of_end = async {
            self.planner().until(Some(alloc), |core| is_over(core).then_some(())).await;
            finished.send_replace(true);
            std::future::pending().await
        };
        tokio::select! {
            result = logs::read(&directory, &task, stream, start, follow, is_finished, output) => result,
            never = tell_of_end => never,
        }
    }

    async fn usage(&self, alloc: AllocId) -> Result<Output, Failure> {
        self.observed(alloc).await?;
        let running: Vec<_> = self.planner().read(|core| {
            let attempts = core.running(alloc, None).unwrap_or_default().into_iter();
            let with_start = attempts.filter_map(|attempt| {
                let status = core.record(alloc)?.status.tasks.get(&attempt.task)?;
                Some((attempt, status.started_at.filter(|_| status.state == TaskState::Running)?))
            });
            with_start.collect()
        });
        let measure = move |node: &Self| {
            let each = running.into_iter().map(|(attempt, started_at)| {
                node.host().usage(&attempt, started_at).map(|usage| (attempt.task, usage))
            });
            each.collect::<linux::Result<BTreeMap<_, _>>>()
        };
        self.blocking(measure).await?.map(Output::AllocUsage).map_err(internal)
    }
}

fn refused(refusal: Refusal) -> Failure {
    let kind = match refusal {
        Refusal::NotYet | Refusal::NotAssigned | Refusal::NotSaved { .. } => {
            FailureKind::Unavailable
        }
        Refusal::NoSuchAlloc => FailureKind::NotFound,
        Refusal::NoSuchTask { .. }
        | Refusal::TaskNotRunning { .. }
        | Refusal::NothingRunning
        | Refusal::Ending
        | Refusal::NotEnded => FailureKind::Invalid,
    };
    Failure::new(kind, refusal)
}

fn internal(error: impl ToString) -> Failure {
    Failure::new(FailureKind::Internal, error)
}
