//! What `/proc` shows of the tasks, and of the agent's own processes.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::agent::Agent;
use crate::machine::{number, read};

pub type Pids = BTreeSet<u32>;

pub fn wait_until_started(agent: &mut Agent, marker: &str, count: usize) -> Result<Pids> {
    let mut tasks = Pids::new();
    agent.wait(&format!("{count} processes"), || {
        // It reads far less than `testkit::pids_with`, so it can look far more often.
        let entries = fs::read_dir("/proc")?;
        for pid in entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()) {
            if !tasks.contains(&pid) && has_argument(pid, marker) {
                tasks.insert(pid);
            }
        }
        ensure!(tasks.len() >= count, "there are {}", tasks.len());
        Ok(())
    })?;
    Ok(tasks)
}

pub fn wait_until_gone(agent: &mut Agent, tasks: &Pids) -> Result<()> {
    tasks.iter().try_for_each(|&pid| {
        agent.wait("a task to end", || {
            ensure!(!testkit::is_alive(pid), "process {pid} runs");
            Ok(())
        })
    })
}

pub fn wait_until_paused(agent: &mut Agent, pid: u32) -> Result<()> {
    agent.wait("SIGSTOP to take effect", || {
        ensure!(read(&format!("/proc/{pid}/stat"))?.contains(") T "), "process {pid} runs");
        Ok(())
    })
}

pub fn allocation_of(pid: u32) -> Result<String> {
    let environment = read(&format!("/proc/{pid}/environ"))?;
    let id = environment.split('\0').find_map(|entry| entry.strip_prefix("NOMAD_ALLOC_ID="));
    id.map(str::to_owned).with_context(|| format!("process {pid} has no NOMAD_ALLOC_ID"))
}

/// The proportional set size, in bytes, of the agent and all that it started but `tasks`.
pub fn memory_without(tasks: &Pids) -> f64 {
    let others = testkit::processes().into_iter().filter(|process| !tasks.contains(&process.pid));
    // A process that has ended meanwhile has no memory.
    let sizes = others.flat_map(|it| number(&format!("/proc/{}/smaps_rollup", it.pid), "Pss:"));
    sizes.sum::<u64>() as f64 * 1024.0
}

fn has_argument(pid: u32, wanted: &str) -> bool {
    read(&format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.split('\0').any(|it| it == wanted))
}
