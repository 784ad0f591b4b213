//! The agent's handle on its spawner.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use linux::Context;
use linux::cgroup::Cgroup;
use rustix::event::PollFlags;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;

use crate::launch::Setup;
use crate::protocol::Declined;
use crate::{Connection, Event, ExitsDir, Launch, Phase, RunDir, SPAWNER_ARG, crash, wire};

/// A start takes milliseconds, unless a freezer or a dead mount holds it, which may be for ever.
const PATIENCE: Duration = Duration::from_secs(30);

/// A process's title cannot outgrow its arguments, so they are padded to fit any attempt's id.
const TITLE_BYTES: usize = 200;

/// After the first four, this launch has certainly started nothing. After the others it may have,
/// or may yet: [`RunDir::settle`] decides.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("the attempt was launched or settled before")]
    Taken,
    #[error("the allocation has no run directory")]
    NoDirectory,
    #[error("cannot start a keeper: {reason}")]
    NoKeeper { reason: String },
    #[error("cannot send the launch to the spawner: {0}")]
    NotSent(io::Error),
    /// Start another [`Spawner`].
    #[error("the spawner has died")]
    SpawnerDead,
    #[error("the keeper died while starting the task")]
    KeeperDied,
    #[error("the keeper did not answer: {0}")]
    NoAnswer(io::Error),
}

#[derive(Debug)]
pub struct Launched {
    /// `Running`, or `Ended` if it failed to start; `Starting` only if a stop was asked meanwhile.
    pub phase: Phase,
    /// Its first event is that same state, as on any new connection.
    pub connection: Connection,
}

/// The small process that keepers are forked from. Dropping it ends that process, and no keeper.
#[derive(Debug)]
pub struct Spawner {
    socket: OwnedFd,
    process: Child,
}

impl Spawner {
    /// Runs `exe` with [`SPAWNER_ARG`], and waits until it is in the `keepers` cgroup. Pass
    /// `/proc/self/exe`, which stays this very program when an upgrade replaces its file.
    pub fn start(
        exe: &Path,
        run_dir: &RunDir,
        exits_dir: &ExitsDir,
        keepers: Option<Cgroup>,
    ) -> linux::Result<Self> {
        let setup = Setup {
            run_dir: run_dir.clone(),
            exits_dir: exits_dir.clone(),
            keepers,
            boot_id: linux::boot_id()?,
            open_files: linux::original_open_files_limit(),
        };
        Self::run(exe, &setup).context("start a spawner from", exe)
    }

    fn run(exe: &Path, setup: &Setup) -> io::Result<Self> {
        let (socket, theirs) = wire::pair()?;
        wire::send(&socket, setup, &[])?;
        let process = Command::new(exe)
            .arg0("tentpeg")
            .args([SPAWNER_ARG, &" ".repeat(TITLE_BYTES)])
            .env_clear()
            .envs(crash::environment())
            .current_dir("/")
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let spawner = Self { socket, process };
        await_ready(&spawner.socket, PollFlags::IN)?;
        let answer = wire::receive(&spawner.socket)?.and_then(|packet| packet.parse());
        let ready = answer.unwrap_or_else(|| Err("it exited at once".to_owned()));
        ready.map(|()| spawner).map_err(io::Error::other)
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn is_alive(&self) -> bool {
        !wire::wait(&self.socket, PollFlags::empty(), Duration::ZERO).unwrap_or(false)
    }

    /// Returns once the keeper has started the task, or failed to, or after 30 seconds. Any number
    /// of threads may launch at once.
    pub fn launch(&self, launch: &Launch) -> Result<Launched, LaunchError> {
        let dead_or = |error| if self.is_alive() { error } else { LaunchError::SpawnerDead };
        let socket = self.send(launch).map_err(|cause| dead_or(LaunchError::NotSent(cause)))?;
        let answer = await_ready(&socket, PollFlags::IN).and_then(|()| wire::peek(&socket));
        let answer = answer.map_err(LaunchError::NoAnswer)?;
        let answer = answer.ok_or_else(|| dead_or(LaunchError::KeeperDied))?;
        if let Some(Event::State(state)) = answer.parse() {
            return Ok(Launched { phase: state.phase, connection: Connection::new(socket) });
        }
        Err(match answer.parse() {
            Some(Declined::Taken) => LaunchError::Taken,
            Some(Declined::NoDirectory) => LaunchError::NoDirectory,
            Some(Declined::Failed { reason }) => LaunchError::NoKeeper { reason },
            None => LaunchError::NoAnswer(io::ErrorKind::InvalidData.into()),
        })
    }

    /// The launch travels in a memfd: it may be larger than any packet, and the spawner never reads
    /// it, so no keeper inherits another task's secrets.
    fn send(&self, launch: &Launch) -> io::Result<OwnedFd> {
        let mut payload = File::from(memfd_create("launch", MemfdFlags::CLOEXEC)?);
        payload.write_all(&serde_json::to_vec(launch)?)?;
        payload.rewind()?;
        let (ours, theirs) = wire::pair()?;
        loop {
            match wire::send(&self.socket, &"launch", &[theirs.as_fd(), payload.as_fd()]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    await_ready(&self.socket, PollFlags::OUT)?;
                }
                result => return result.map(|()| ours),
            }
        }
    }
}

impl Drop for Spawner {
    fn drop(&mut self) {
        // It holds nothing that needs saving, and its pid is ours until we reap it.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn await_ready(socket: &OwnedFd, events: PollFlags) -> io::Result<()> {
    if wire::wait(socket, events, PATIENCE)? { Ok(()) } else { Err(Errno::TIMEDOUT.into()) }
}
