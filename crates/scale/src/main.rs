//! Loads a real server with simulated nodes, and measures what that costs it.
//!
//! It takes the usual ports, so `scripts/scale` runs it in namespaces of its own.

mod cluster;
mod fleet;
mod node;
mod table;
mod trial;
mod usage;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, value_parser};

/// Measures a server under simulated nodes, at growing numbers of allocations
#[derive(Parser)]
struct Args {
    /// The `tentpeg` binary to measure
    tentpeg: PathBuf,
    /// An empty directory for the store and the logs
    #[arg(long)]
    directory: PathBuf,
    #[arg(long, default_value_t = 5000, value_parser = value_parser!(u64).range(1..=16_000))]
    nodes: u64,
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1..=1 << 30))]
    allocations: u64,
    /// In how many equal steps they are placed, with a sample at the start and after each
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u64).range(1..=1000))]
    steps: u64,
    /// The allocations in a sample
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u64).range(1..))]
    sample: u64,
    /// The instances in a job
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u64).range(1..=50_000))]
    job_size: u64,
    /// Spread each job over the nodes' racks
    #[arg(long)]
    spread: bool,
    /// How full the cluster is at the end, in percent
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u64).range(1..=100))]
    fullness: u64,
    /// The time between a node's heartbeats
    #[arg(long, default_value_t = 5000, value_parser = value_parser!(u64).range(10..=60_000))]
    heartbeat_ms: u64,
    /// Run one member of etcd from this binary, and keep the state there
    #[arg(long, value_name = "BINARY")]
    etcd: Option<PathBuf>,
    /// A further configuration file for the server
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Args {
    fn heartbeat_interval(&self) -> Duration {
        Duration::from_millis(self.heartbeat_ms)
    }
}

fn main() -> anyhow::Result<()> {
    trial::run(&Args::parse())
}
