//! Many sleeping tasks: their start, their cost at rest, the agent's recovery, and their stop.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::agent::Agent;
use crate::machine::Stopwatch;
use crate::processes::{self, Pids};
use crate::samples::{Figure, Samples};
use crate::{api, job};

const JOB: &str = "fleet";
const RESTARTS: usize = 3;

pub fn run(agent: &mut Agent, count: usize, rest: Duration) -> Result<Samples> {
    let (mut samples, marker) = (Samples::default(), testkit::marker());
    sleep(rest / 5);
    let empty = processes::memory_without(&Pids::new());
    samples.add(Figure::EmptyBytes, empty);

    let start = Stopwatch::start()?;
    api::submit(&job::sleepers(JOB, count, &marker))?;
    let tasks = processes::wait_until_started(agent, &marker, count)?;
    samples.add(Figure::Start, start.elapsed());
    agent.wait_for_status(JOB, "Running", count)?;
    samples.add(Figure::StartCpu, start.cpu()?);

    // By default this outlasts the deployment, which watches each task for 10 s.
    sleep(rest * 3 / 4);
    let idle = Stopwatch::start()?;
    sleep(rest);
    samples.add(Figure::IdleCores, idle.cpu()? / idle.elapsed());
    samples.add(Figure::BytesPerTask, (processes::memory_without(&tasks) - empty) / count as f64);

    for _ in 0..RESTARTS {
        restart(agent, &tasks, &mut samples)?;
        sleep(rest / 4);
        ensure!(testkit::pids_with(&marker).iter().eq(&tasks), "a restart disturbed the tasks");
    }

    let stop = Stopwatch::start()?;
    api::stop(JOB)?;
    processes::wait_until_gone(agent, &tasks)?;
    agent.wait_for_status(JOB, "Complete", count)?;
    samples.add(Figure::Stop, stop.elapsed());
    samples.add(Figure::StopCpu, stop.cpu()?);
    Ok(samples)
}

/// A task has answered when a SIGSTOP, sent through the new agent, has paused its process.
fn restart(agent: &mut Agent, tasks: &Pids, samples: &mut Samples) -> Result<()> {
    let allocs = tasks.iter().map(|&pid| processes::allocation_of(pid));
    let allocs = allocs.collect::<Result<Vec<_>>>()?;
    let (newest, others) = allocs.split_last().context("there is no task")?;
    let newest_pid = *tasks.last().context("there is no task")?;
    agent.kill()?;

    let stopwatch = Stopwatch::start()?;
    agent.start_again()?;
    signal(agent, newest, "SIGSTOP")?;
    processes::wait_until_paused(agent, newest_pid)?;
    samples.add(Figure::RestartToFirstAnswer, stopwatch.elapsed());
    others.iter().try_for_each(|alloc| signal(agent, alloc, "SIGSTOP"))?;
    tasks.iter().try_for_each(|&pid| processes::wait_until_paused(agent, pid))?;
    samples.add(Figure::RestartToLastAnswer, stopwatch.elapsed());
    samples.add(Figure::RestartCpu, stopwatch.cpu()?);

    allocs.iter().try_for_each(|alloc| signal(agent, alloc, "SIGCONT"))
}

fn signal(agent: &mut Agent, alloc: &str, signal: &str) -> Result<()> {
    agent.wait("the agent to take a signal", || api::signal(alloc, signal))
}
