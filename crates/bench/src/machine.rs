//! The hardware, and the kernel's counts of CPU time.

use std::fmt;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

#[derive(Serialize)]
pub struct Hardware {
    cpu: String,
    cores: usize,
    memory_gib: f64,
    kernel: String,
    /// Of the directory that holds the agents' data.
    file_system: String,
}

impl Hardware {
    pub fn describe() -> Result<Self> {
        let cpus = read("/proc/cpuinfo")?;
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let data = std::env::temp_dir().canonicalize().context("find the temporary directory")?;
        let holders = testkit::mounts().into_iter().filter(|mount| data.starts_with(&mount.path));
        let holder = holders.max_by_key(|mount| mount.path.components().count());
        Ok(Self {
            cpu: model.map_or(std::env::consts::ARCH, |(_, name)| name).to_owned(),
            cores: std::thread::available_parallelism()?.get(),
            memory_gib: number("/proc/meminfo", "MemTotal:")? as f64 / f64::from(1 << 20),
            kernel: read("/proc/sys/kernel/osrelease")?.trim().to_owned(),
            file_system: holder.context("the root is not mounted")?.file_system,
        })
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { cpu, cores, memory_gib, kernel, file_system } = self;
        write!(out, "{cores} cores of {cpu}, {memory_gib:.0} GiB, Linux {kernel}, {file_system}")
    }
}

/// Times a part of a trial. All its results are in seconds.
pub struct Stopwatch {
    began: Instant,
    trial: Duration,
    own: Duration,
    machine: Duration,
}

impl Stopwatch {
    pub fn start() -> Result<Self> {
        let (machine, trial, own) = (machine_cpu()?, trial_cpu()?, clock(ClockId::ProcessCPUTime));
        Ok(Self { began: Instant::now(), trial, own, machine })
    }

    pub fn elapsed(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    /// The CPU time of the agent and all that it started, whether or not that still runs.
    pub fn cpu(&self) -> Result<f64> {
        let own = clock(ClockId::ProcessCPUTime) - self.own;
        Ok((trial_cpu()? - self.trial).saturating_sub(own).as_secs_f64())
    }

    /// The CPU time of everything outside the trial.
    pub fn foreign_cpu(&self) -> Result<f64> {
        let machine = machine_cpu()?.saturating_sub(self.machine);
        Ok(machine.saturating_sub(trial_cpu()? - self.trial).as_secs_f64())
    }
}

pub fn clock(id: ClockId) -> Duration {
    clock_gettime(id).try_into().unwrap_or_default()
}

/// The root of each hierarchy in view is the trial's own cgroup. `/proc` would round each process's
/// time to 10 ms, which is more than a keeper uses in its life.
fn trial_cpu() -> Result<Duration> {
    let v2 = ["/sys/fs/cgroup/cpu.stat", "/sys/fs/cgroup/unified/cpu.stat"];
    match v2.into_iter().find(|path| Path::new(path).exists()) {
        Some(path) => number(path, "usage_usec").map(Duration::from_micros),
        None => number("/sys/fs/cgroup/cpuacct/cpuacct.usage", "").map(Duration::from_nanos),
    }
}

fn machine_cpu() -> Result<Duration> {
    let stat = read("/proc/stat")?;
    let user_nice_system = stat.split_whitespace().skip(1).take(3).map(str::parse::<u64>);
    let ticks: u64 = user_nice_system.sum::<Result<_, _>>().context("parse /proc/stat")?;
    Ok(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()))
}

/// The number that follows `key` at the start of a line of the file.
pub fn number(path: &str, key: &str) -> Result<u64> {
    let text = read(path)?;
    let word = text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next());
    word.and_then(|word| word.parse().ok()).with_context(|| format!("{path} has no {key:?}"))
}

pub fn read(path: &str) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("read {path}"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
