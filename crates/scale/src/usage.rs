//! What the kernel has counted against the server and etcd.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::cluster::{Cluster, Process};

/// Each counts from its process's start.
pub struct Usage {
    /// The CPU time of the whole server, of two of its threads, and of etcd.
    pub server: Duration,
    pub core: Duration,
    pub commit: Duration,
    pub etcd: Duration,
    /// To the disk, by both.
    pub written_bytes: u64,
}

impl Usage {
    pub fn of(cluster: &Cluster) -> Result<Self> {
        let (server, etcd) = (&cluster.server, cluster.etcd.as_ref());
        let written = |process| number(process, "io", "write_bytes:");
        Ok(Self {
            server: process_time(server)?,
            core: thread_time(server, "server-core")?,
            commit: thread_time(server, "server-commit")?,
            etcd: etcd.map(process_time).transpose()?.unwrap_or_default(),
            written_bytes: etcd.into_iter().chain([server]).map(written).sum::<Result<_>>()?,
        })
    }

    /// A server on etcd has new threads in each term, so their times can fall.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            server: self.server - earlier.server,
            core: self.core.saturating_sub(earlier.core),
            commit: self.commit.saturating_sub(earlier.commit),
            etcd: self.etcd - earlier.etcd,
            written_bytes: self.written_bytes - earlier.written_bytes,
        }
    }
}

pub fn resident_bytes(process: &Process) -> Result<u64> {
    Ok(number(process, "status", "VmRSS:")? << 10)
}

pub fn peak_resident_bytes(process: &Process) -> Result<u64> {
    Ok(number(process, "status", "VmHWM:")? << 10)
}

pub fn process_time(process: &Process) -> Result<Duration> {
    cpu_time(&read(process, "stat")?)
}

fn thread_time(process: &Process, name: &str) -> Result<Duration> {
    let threads = fs::read_dir(format!("/proc/{}/task", process.pid()))?.flatten();
    let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    let name = format!("({name})");
    stats.filter(|stat| stat.contains(&name)).map(|stat| cpu_time(&stat)).sum()
}

fn cpu_time(stat: &str) -> Result<Duration> {
    // `utime` and `stime` are the twelfth and thirteenth fields after the name.
    let (_, fields) = stat.rsplit_once(')').context("a process's stat has no name")?;
    let times = fields.split_whitespace().skip(11).take(2);
    let ticks = times.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    Ok(Duration::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second()))
}

fn number(process: &Process, file: &str, label: &str) -> Result<u64> {
    let text = read(process, file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(value.with_context(|| format!("a process's {file} has no {label}"))?.parse()?)
}

fn read(process: &Process, file: &str) -> Result<String> {
    let path = format!("/proc/{}/{file}", process.pid());
    fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
}
