//! `tentpeg agent`: reads the configuration, and runs a server, a node or both behind the API.

mod args;
mod certificates;
mod cleanup;
mod config;
mod data_dir;
mod dev;
mod listen;
mod logging;
mod wiring;

use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::args::Recover;
pub use self::args::{Args, DevOptions};
use self::config::Config;
pub use self::dev::DevCluster;
use self::wiring::Agent;

/// The workers only move bytes: scheduling, syncs and the node's steps have threads of their own.
const MOST_WORKERS: usize = 4;

/// Runs an agent until it is told to stop.
pub fn run(args: Args) -> Result<ExitCode> {
    let recover = args.recover;
    let config = Config::load(args)?;
    logging::start(&config);
    let runtime = runtime()?;
    let outcome = match recover {
        Recover::Reconnect => runtime.block_on(run_until_stopped(config)),
        Recover::Cleanup => runtime.block_on(cleanup::run(config)),
    };
    // A thread that is stuck on a dead disk must not hold up the exit.
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn run_until_stopped(config: Config) -> Result<()> {
    let mut signals = Signals::catch().context("cannot catch signals")?;
    let is_dev = config.dev;
    let mut agent = Agent::start(config)?;
    for limitation in agent.limitations() {
        tracing::warn!("{limitation}");
    }
    let ended = loop {
        tokio::select! {
            _ = signals.interrupt.recv() => break Ok(()),
            _ = signals.terminate.recv() => break Ok(()),
            _ = signals.hang_up.recv() => {
                if is_dev {
                    break Ok(());
                }
                agent.certificates.reload();
            }
            error = agent.halted() => break Err(error),
        }
    };
    agent.stop().await?;
    ended
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
}

impl Signals {
    fn catch() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
        })
    }
}

fn runtime() -> Result<Runtime> {
    // A server holds a descriptor for each node, and a node some for each task.
    if let Err(error) = linux::raise_open_files_limit() {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.clamp(2, MOST_WORKERS))
        .thread_name("agent")
        // A thread ends once it has idled for a while, which is when a burst of work is over.
        .on_thread_stop(linux::process::release_free_memory)
        .enable_all()
        .build()
        .context("cannot start the agent's threads")
}
