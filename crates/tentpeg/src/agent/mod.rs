//! `tentpeg agent`: reads the configuration, and runs a server, a node or both behind the API.

mod args;
mod cleanup;
mod config;
mod data_dir;
mod dev;
mod doctor;
mod listen;
mod reload;
mod shutdown;
mod supervisor;
mod unattended;
mod validate;
mod wiring;

use std::io;
use std::os::fd::RawFd;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::args::Recover;
pub use self::args::{Args, DevOptions};
use self::config::Config;
pub use self::dev::DevCluster;
pub use self::doctor::DoctorArgs;
use self::reload::Reloader;
pub use self::validate::ConfigCommand;
use self::wiring::Agent;
use crate::logging;

/// The workers only move bytes: scheduling, syncs and the node's steps have threads of their own.
const MOST_WORKERS: usize = 4;
/// A table for this many takes 64 KiB.
const FIRST_DESCRIPTORS: RawFd = 8192;

/// Runs an agent until it is told to stop.
pub fn run(args: Args) -> Result<ExitCode> {
    let recover = args.recover;
    let room = make_room_for_descriptors();
    let runtime = runtime()?;
    // Before anything that takes time, since an uncaught SIGHUP would end the agent.
    let hang_up = runtime.block_on(async { signal(SignalKind::hangup()) });
    let hang_up = hang_up.context("cannot catch signals")?;
    let config = Config::load(args.clone())?;
    start_log(&config, room);
    let outcome = match recover {
        Recover::Reconnect => runtime.block_on(run_until_stopped(args, config, hang_up)),
        Recover::Cleanup => runtime.block_on(cleanup::run(config)),
        Recover::Shutdown => runtime.block_on(shutdown::run(config)),
    };
    // A thread that is stuck on a dead disk must not hold up the exit.
    runtime.shutdown_background();
    logging::flush();
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn run_until_stopped(args: Args, config: Config, mut hang_up: Signal) -> Result<()> {
    let mut signals = Signals::catch().context("cannot catch signals")?;
    let is_dev = config.dev;
    let mut agent = Agent::start(config.clone())?;
    let reloader = Reloader::new(args, config, agent.reloadable.clone());
    for limitation in agent.limitations() {
        tracing::warn!("{limitation}");
    }
    supervisor::ready();
    let ended = loop {
        tokio::select! {
            _ = signals.interrupt.recv() => break Ok(()),
            _ = signals.terminate.recv() => break Ok(()),
            _ = hang_up.recv() => {
                if is_dev {
                    break Ok(());
                }
                reloader.request();
            }
            error = agent.halted() => break Err(error),
        }
    };
    supervisor::stopping();
    agent.stop().await?;
    ended
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }
}

/// Starts the log, and says in it what has had no effect so far.
fn start_log(config: &Config, room_for_descriptors: io::Result<()>) {
    logging::start(config.log_level, config.log_json);
    for ignored in &config.ignored {
        tracing::warn!("{ignored}");
    }
    if let Err(error) = room_for_descriptors {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// A server holds a descriptor for each node, and a node two for each task.
///
/// Call it before there is a second thread. From then on, each time that the kernel doubles the table
/// of descriptors, every thread that opens one waits about 10 ms.
fn make_room_for_descriptors() -> io::Result<()> {
    let limit = RawFd::try_from(linux::raise_open_files_limit()?).unwrap_or(RawFd::MAX);
    // The table never shrinks.
    drop(rustix::io::fcntl_dupfd_cloexec(io::stderr(), limit.min(FIRST_DESCRIPTORS) - 1));
    Ok(())
}

fn runtime() -> Result<Runtime> {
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
