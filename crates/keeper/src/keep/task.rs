//! Starting the task's processes: the main one, and those of execs.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use linux::Context;
use linux::process::{Child, Command, Namespace, SpawnError, Stdio, View, spawn};
use model::Exit;
use rustix::process::WaitStatus;

use super::failure::StartError;
use super::logs::LogStreams;
use crate::Launch;
use crate::crash::{self, Point};
use crate::launch::Setup;
use crate::record::Entry;
use crate::token::HeldToken;

/// Shells report a death by signal as this plus the signal's number.
const SIGNAL_BASE: i32 = 128;

pub(super) struct Task<'a> {
    pub launch: &'a Launch,
    pub main: Child,
    pub logs: LogStreams,
    /// Set once the main process has handed it over. It pins the task's volumes, so the task must be
    /// dropped before its end is reported.
    pub namespace: Option<Namespace>,
    open_files: u64,
}

impl<'a> Task<'a> {
    pub fn start(
        launch: &'a Launch,
        setup: &Setup,
        token: &mut HeldToken,
    ) -> Result<Self, StartError> {
        let null = File::options().read(true).write(true).open("/dev/null");
        let null = null.context("open", "/dev/null")?;
        let (logs, writers) = LogStreams::open(launch.logs.as_ref())?;
        hand_over(launch, &writers);
        let output = |index: usize| writers.get(index).map_or(null.as_fd(), AsFd::as_fd);
        let stdio = Stdio::Streams([null.as_fd(), output(0), output(1)]);
        crash::reach(Point::LogsOpened);

        let recorded = token.append(&Entry::Starting);
        recorded.context("write to", setup.run_dir.token_path(&launch.attempt))?;
        crash::reach(Point::StartRecorded);
        let main = spawn(&command(launch, setup.open_files), stdio)?;
        crash::reach(Point::Spawned);
        Ok(Self { launch, main, logs, namespace: None, open_files: setup.open_files })
    }

    pub fn exec(
        &self,
        program: &str,
        args: &[String],
        descriptors: &[OwnedFd],
    ) -> Result<Child, SpawnError> {
        let stdio = match descriptors {
            [terminal] => Stdio::Terminal(terminal.as_fd()),
            [input, output, errors] => Stdio::Streams([input, output, errors].map(AsFd::as_fd)),
            _ => {
                let cause = std::io::ErrorKind::InvalidInput.into();
                return Err(SpawnError::Setup { action: "receive the standard streams", cause });
            }
        };
        hand_over(self.launch, descriptors);
        let view = match &self.namespace {
            Some(namespace) => View::Joined(namespace),
            None if self.launch.mounts.is_none() || !linux::is_root() => View::Inherited,
            // The main process was killed on its way, and is about to be reaped.
            None => {
                let cause = std::io::ErrorKind::NotFound.into();
                return Err(SpawnError::Setup { action: "join the task's mounts", cause });
            }
        };
        let main = command(self.launch, self.open_files);
        spawn(&Command { program, tried_first: &[], args, view, ..main }, stdio)
    }

    /// A count that cannot be read leaves a plain SIGKILL, which is still true.
    pub fn oom_kills(&self) -> u64 {
        self.launch.cgroup.as_ref().and_then(|cgroup| cgroup.oom_kills().ok()).unwrap_or(0)
    }
}

fn command(launch: &Launch, open_files: u64) -> Command<'_> {
    Command {
        program: &launch.program,
        tried_first: &launch.tried_first,
        args: &launch.args,
        env: &launch.env,
        cwd: &launch.cwd,
        credentials: launch.credentials.as_ref(),
        oom_score_adj: launch.oom_score_adj,
        open_files,
        cgroup: launch.cgroup.as_ref(),
        view: launch.mounts.as_ref().map_or(View::Inherited, View::New),
    }
}

/// Many programs reopen `/dev/stdout`, which only the owner of the pipe or terminal may do.
fn hand_over(launch: &Launch, streams: &[OwnedFd]) {
    let Some(credentials) = &launch.credentials else { return };
    for stream in streams {
        let _ = std::os::unix::fs::fchown(stream, Some(credentials.uid), None);
    }
}

pub(super) fn exit_of(status: WaitStatus) -> Exit {
    let signal = status.terminating_signal();
    let code = status.exit_status().unwrap_or(SIGNAL_BASE + signal.unwrap_or(0));
    Exit { code, signal, oom_killed: false }
}
