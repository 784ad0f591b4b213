//! Restarts one batch of allocations, and waits until they run again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Error, Result, bail, ensure};
use api::client::{Client, routes};
use api::{AllocRestartRequest, Allocation, Time};

use crate::cli::format::{self, Detail};
use crate::cli::monitor::{note, patiently};
use crate::cli::placement;

pub enum Method {
    RunningTasks,
    AllTasks,
    Tasks(BTreeSet<String>),
    Replace { no_shutdown_delay: bool },
}

/// What shows that an allocation's restart is over.
enum Awaited {
    Nothing,
    /// Each of these tasks starts at another time than it last did.
    Starts(BTreeMap<String, Time>),
    /// This evaluation places a successor, which runs.
    Successor {
        eval_id: String,
    },
}

pub struct Restarter<'a> {
    pub client: &'a Client,
    pub method: Method,
    pub detail: Detail,
}

impl Restarter<'_> {
    /// Begins them all before it waits for any. Returns the errors.
    pub fn restart(&self, batch: &[String]) -> Vec<Error> {
        let begun: Vec<_> = batch.iter().map(|id| (id, self.begin(id))).collect();
        let ended = begun.into_iter().map(|(id, awaited)| {
            let result = awaited.and_then(|awaited| self.wait(id, awaited));
            result.with_context(|| format!("allocation {:?}", self.detail.id(id)))
        });
        ended.filter_map(Result::err).collect()
    }

    fn begin(&self, id: &str) -> Result<Awaited> {
        let before = self.client.get(&routes::allocation(id))?;
        let subject =
            format!("allocation {:?} for group {:?}", self.detail.id(id), before.task_group);
        if before.desired_status != "run" || before.client_status != "running" {
            note(format!("Skipping {subject}, which no longer runs"))?;
            return Ok(Awaited::Nothing);
        }
        let ask = |task_name: &str, all_tasks| {
            let request = AllocRestartRequest { task_name: task_name.to_owned(), all_tasks };
            self.client.put(&routes::restart_allocation(id), &request).map(drop)
        };
        let mut tasks = before.task_states;
        match &self.method {
            Method::Replace { no_shutdown_delay } => {
                note(format!("Rescheduling {subject}"))?;
                let route =
                    routes::stop_allocation(id).with("no_shutdown_delay", no_shutdown_delay);
                return Ok(Awaited::Successor { eval_id: self.client.put(&route, &())?.eval_id });
            }
            Method::RunningTasks => {
                note(format!("Restarting running tasks in {subject}"))?;
                tasks.retain(|_, task| task.state == "running");
                ask("", false)?;
            }
            Method::AllTasks => {
                note(format!("Restarting all tasks in {subject}"))?;
                tasks.retain(|_, task| task.started_at.is_some());
                ask("", true)?;
            }
            Method::Tasks(names) => {
                tasks.retain(|name, _| names.contains(name));
                for name in tasks.keys() {
                    note(format!("Restarting task {name:?} in {subject}"))?;
                    ask(name, false)?;
                }
            }
        }
        Ok(Awaited::Starts(tasks.into_iter().map(|(name, it)| (name, it.started_at)).collect()))
    }

    fn wait(&self, id: &str, awaited: Awaited) -> Result<()> {
        match awaited {
            Awaited::Nothing => Ok(()),
            Awaited::Starts(before) => self.wait_until(id, |now| self.has_restarted(now, &before)),
            Awaited::Successor { eval_id } => {
                let successor = self.successor(id, &eval_id)?;
                let [old, new] = [id, &successor].map(|id| self.detail.id(id));
                note(format!("Allocation {old:?} replaced by {new:?}"))?;
                self.wait_until(&successor, |now| now.client_status == "running")
            }
        }
    }

    fn has_restarted(&self, now: &Allocation, before: &BTreeMap<String, Time>) -> bool {
        before.iter().all(|(name, started_at)| {
            now.task_states.get(name).is_none_or(|task| match task.state.as_str() {
                "pending" => false,
                // It may have ended by itself just before it was asked.
                "dead" if !matches!(self.method, Method::AllTasks) => !task.failed,
                _ => task.started_at != *started_at,
            })
        })
    }

    fn wait_until(&self, id: &str, is_done: impl Fn(&Allocation) -> bool) -> Result<()> {
        let mut watch = self.client.watch(routes::allocation(id));
        loop {
            let now = patiently(|| watch.wait())?;
            ensure!(now.desired_status == "run", "it was stopped before it ran again");
            match now.client_status.as_str() {
                "complete" => return Ok(()),
                "pending" | "running" if is_done(&now) => return Ok(()),
                "pending" | "running" => {}
                other => bail!("its status became {other:?} before it ran again"),
            }
        }
    }

    fn successor(&self, id: &str, eval_id: &str) -> Result<String> {
        let mut watch = self.client.watch(routes::evaluation(eval_id));
        let mut evaluation = patiently(|| watch.wait())?;
        while evaluation.status == "pending" {
            evaluation = patiently(|| watch.wait())?;
        }
        let next = self.client.get(&routes::allocation(id))?.next_allocation;
        if next.is_empty() {
            let causes = format::indent(2, &placement::failures(&evaluation.failed_tg_allocs));
            bail!("it was stopped, and no successor could be placed\n{causes}");
        }
        Ok(next)
    }
}
