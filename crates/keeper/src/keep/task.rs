//! Starting the task's processes: the main one, and those of execs.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use linux::Context;
use linux::cgroup::Cgroup;
use linux::process::{Child, Command, Forker, Namespace, SpawnError, Stdio, View, spawn};
use model::Exit;
use rustix::event::PollFd;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, WaitStatus};

use super::container::{self, Contained, Starting, Streams};
use super::exec::Exec;
use super::failure::{Refusal, StartError};
use super::leash::Leash;
use super::logs::LogStreams;
use crate::crash::{self, Point};
use crate::launch::Setup;
use crate::protocol::ExecRequest;
use crate::record::Entry;
use crate::token::HeldToken;
use crate::{Container, Launch};

/// Shells report a death by signal as this plus the signal's number.
const SIGNAL_BASE: i32 = 128;

/// Its namespaces pin its volumes and its network, so it must be dropped before its end is reported.
pub(super) struct Task<'a> {
    pub setting: Setting<'a>,
    pub logs: LogStreams,
    /// That of a program of the host, once its main process has handed it over.
    pub namespace: Option<Namespace>,
    /// Set once its program runs.
    pub container: Option<Contained>,
    /// Who is given its streams.
    uid: Option<u32>,
    /// The far end of a standard input that stays open.
    _input: Option<OwnedFd>,
}

/// What all of a task's processes are started with.
pub(super) struct Setting<'a> {
    pub launch: &'a Launch,
    pub forker: &'a Forker,
    pub leash: Option<&'a Leash>,
    open_files: u64,
    network: Option<File>,
}

/// A main process that has not reached its program.
pub(super) enum Start {
    Program(Child),
    Container(Box<Starting>),
}

impl<'a> Task<'a> {
    /// `container` is taken out of `launch`, so that it need not stay in memory.
    pub fn start(
        launch: &'a Launch,
        container: Option<Container>,
        leash: Option<&'a Leash>,
        (setup, forker): (&Setup, &'a Forker),
        token: &mut HeldToken,
    ) -> Result<(Self, Start), StartError> {
        let network = launch.network.as_ref().map(File::open).transpose();
        let network = network.map_err(SpawnError::Network)?;
        let setting = Setting { launch, forker, leash, open_files: setup.open_files, network };
        let uid = match &container {
            Some(container) => container::uid(container),
            None => launch.credentials.as_ref().map(|credentials| credentials.uid),
        };
        let null = File::options().read(true).write(true).open("/dev/null");
        let null = null.context("open", "/dev/null")?;
        let is_held = container.as_ref().is_some_and(|container| container.holds_input_open);
        let pipe = is_held.then(|| pipe_with(PipeFlags::CLOEXEC)).transpose();
        let (reader, input) = pipe.context("make a pipe for", "/dev/stdin")?.unzip();
        let (logs, writers) = LogStreams::open(launch.logs.as_ref())?;
        hand_over(uid, writers.iter().chain(&reader));
        let streams = [reader.as_ref(), writers.first(), writers.get(1)];
        let stdio = Stdio::Streams(streams.map(|it| it.map_or(null.as_fd(), AsFd::as_fd)));
        crash::reach(Point::LogsOpened);

        let recorded = token.append(&Entry::Starting);
        recorded.context("write to", setup.run_dir.token_path(&launch.attempt))?;
        crash::reach(Point::StartRecorded);
        let start = match container {
            Some(container) => Start::Container(Starting::begin(&setting, container, stdio)?),
            None => Start::Program(spawn(&setting.command(), stdio)?),
        };
        if let (Some(leash), Start::Program(child)) = (leash, &start) {
            leash.name_main(child.pid);
        }
        crash::reach(Point::Spawned);
        Ok((Self { setting, logs, namespace: None, container: None, uid, _input: input }, start))
    }

    /// `entering` is how many other commands are on their way into the container.
    pub fn exec(
        &mut self,
        request: &ExecRequest,
        descriptors: &[OwnedFd],
        entering: u64,
    ) -> Result<Exec, StartError> {
        let ExecRequest { program, args, own_terminal } = request;
        hand_over(self.uid, descriptors);
        if let Some(container) = &mut self.container {
            let command = [program].into_iter().chain(args).map(String::as_str).collect();
            let streams = match own_terminal {
                Some(size) => Streams::NewTerminal(*size),
                None => Streams::Given(stdio_of(descriptors)?),
            };
            let entering = container.enter(&self.setting, command, streams, entering)?;
            return Ok(Exec::Entering(entering, None));
        }
        let view = match &self.namespace {
            Some(namespace) => View::Joined(namespace),
            None if self.setting.launch.mounts.is_none() || !linux::is_root() => View::Inherited,
            // The main process was killed on its way, and is about to be reaped.
            None => {
                let cause = io::ErrorKind::NotFound.into();
                return Err(SpawnError::Setup { action: "join the task's mounts", cause }.into());
            }
        };
        let command = Command { program, tried_first: &[], args, view, ..self.setting.command() };
        Ok(Exec::Spawned(spawn(&command, stdio_of(descriptors)?)?))
    }

    /// Wakes a poll after a change to its mounts, if it has any of its own.
    pub fn mount_changes(&self) -> Option<PollFd<'_>> {
        let of_container = self.container.as_ref().map(|it| it.mounts.changes());
        of_container.or(self.namespace.as_ref().map(Namespace::changes))
    }

    pub fn has_lost_a_bind(&self) -> bool {
        self.namespace.as_ref().is_some_and(Namespace::has_lost_a_bind)
            || self.container.as_ref().is_some_and(|it| it.mounts.has_lost_one())
    }

    /// A count that cannot be read leaves a plain SIGKILL, which is still true.
    pub fn oom_kills(&self) -> u64 {
        self.setting.launch.cgroup.as_ref().and_then(|it| it.oom_kills().ok()).unwrap_or(0)
    }
}

impl Setting<'_> {
    /// That of the main process, for a program of the host.
    pub fn command(&self) -> Command<'_> {
        let launch = self.launch;
        Command {
            program: &launch.program,
            tried_first: &launch.tried_first,
            args: &launch.args,
            env: &launch.env,
            cwd: &launch.cwd,
            credentials: launch.credentials.as_ref(),
            oom_score_adj: launch.oom_score_adj,
            open_files: self.open_files,
            cgroup: launch.cgroup.as_ref(),
            view: launch.mounts.as_ref().map_or(View::Inherited, View::New),
            network: self.network.as_ref().map(AsFd::as_fd),
        }
    }

    /// A container cannot do without one: nothing else would end it if its keeper died.
    pub fn cgroup(&self) -> Result<&Cgroup, Refusal> {
        let missing = || Refusal::of_node(&"a container needs cgroups, and this node has none");
        self.launch.cgroup.as_ref().ok_or_else(missing)
    }
}

fn stdio_of(descriptors: &[OwnedFd]) -> Result<Stdio<'_>, SpawnError> {
    match descriptors {
        [terminal] => Ok(Stdio::Terminal(terminal.as_fd())),
        [input, output, errors] => Ok(Stdio::Streams([input, output, errors].map(AsFd::as_fd))),
        _ => {
            let cause = io::ErrorKind::InvalidInput.into();
            Err(SpawnError::Setup { action: "receive the standard streams", cause })
        }
    }
}

/// Many programs reopen `/dev/stdout`, which only the owner of the pipe or terminal may do.
fn hand_over<'a>(uid: Option<u32>, streams: impl IntoIterator<Item = &'a OwnedFd>) {
    for stream in streams.into_iter().filter(|_| uid.is_some()) {
        let _ = std::os::unix::fs::fchown(stream, uid, None);
    }
}

pub(super) fn number_of(pid: Pid) -> u32 {
    pid.as_raw_pid().unsigned_abs()
}

pub(super) fn exit_of(status: WaitStatus) -> Exit {
    match status.terminating_signal() {
        Some(signal) => exit_by(signal),
        None => Exit { code: status.exit_status().unwrap_or(0), signal: None, oom_killed: false },
    }
}

pub(super) const fn exit_by(signal: i32) -> Exit {
    Exit { code: SIGNAL_BASE + signal, signal: Some(signal), oom_killed: false }
}
