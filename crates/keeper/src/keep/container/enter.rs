//! Running another command in a container. The runtime does it, since only the runtime can give a
//! process the container's seccomp filter, and it hides the process until that is confined.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;

use linux::Context;
use linux::process::Stdio;
use model::Exit;
use rustix::process::Pid;

use super::bundle::{Bundle, CONSOLE, PROCESS, SPECIFICATION};
use super::runtime::Run;
use super::{Contained, RUNTIME_NEED, specification, stage};
use crate::keep::failure::{Refusal, StartError};
use crate::keep::task::Setting;
use crate::{WindowSize, wire};

pub(in crate::keep) enum Streams<'a> {
    Given(Stdio<'a>),
    /// One of the container's own. One of the host's would have no name there.
    NewTerminal(WindowSize),
}

/// A run of the runtime that is putting a command into the container.
pub(in crate::keep) struct Entering {
    run: Run,
    /// Where the runtime sends the master of a new terminal.
    console: Option<UnixListener>,
}

impl Contained {
    /// `others` is how many more are entering at this moment.
    pub fn enter(
        &mut self,
        setting: &Setting<'_>,
        command: Vec<&str>,
        streams: Streams<'_>,
        others: u64,
    ) -> Result<Entering, StartError> {
        let bundle = self.bundle.sequel()?;
        let null = File::options().read(true).write(true).open("/dev/null");
        let null = null.context("open", "/dev/null")?;
        let (stdio, size) = match streams {
            Streams::Given(Stdio::Terminal(it)) => (Stdio::Streams([it; 3]), None),
            Streams::Given(stdio) => (stdio, None),
            Streams::NewTerminal(size) => (Stdio::Streams([null.as_fd(); 3]), Some(size)),
        };
        let process = specification::process_for(&self.bundle.read(SPECIFICATION)?, command, size);
        // A parser's message may quote its input, which holds secrets.
        let process =
            process.or(Err(io::ErrorKind::InvalidData)).context("parse", SPECIFICATION)?;
        bundle.write(PROCESS, process)?;
        let console = size.map(|_| UnixListener::bind(bundle.path(CONSOLE))).transpose();
        let console = console.context("listen at", CONSOLE)?;
        let mut words = vec!["exec", "--detach", "--process", PROCESS];
        if console.is_some() {
            words.extend(["--tty", "--console-socket", CONSOLE]);
        }
        self.room.make(setting.cgroup()?, RUNTIME_NEED.times(others + 1))?;
        let set_stage = |bundle: &Bundle| stage::set_bare(&self.runtime.stage, bundle);
        let run = self.runtime.spawn(setting, bundle, set_stage, &words, stdio)?;
        Ok(Entering { run, console })
    }

    /// Given how the runtime ended: the command's process, and its terminal if it has a new one.
    pub fn entered(
        &self,
        setting: &Setting<'_>,
        entering: &Entering,
        exit: Exit,
    ) -> Result<(Pid, io::Result<Option<OwnedFd>>), Refusal> {
        let pid = self.runtime.result(&entering.run, exit, &setting.launch.home, || None)?;
        Ok((pid, entering.console.as_ref().map(receive_terminal).transpose()))
    }
}

impl Entering {
    pub fn runtime(&self) -> Pid {
        self.run.child.pid
    }

    pub fn command(&self) -> Option<Pid> {
        self.run.pid()
    }
}

fn receive_terminal(console: &UnixListener) -> io::Result<OwnedFd> {
    console.set_nonblocking(true)?;
    let master = wire::receive_descriptor(wire::accept(console)?)?;
    // It was opened among files that the container controls. Only the master of a pty has a name.
    rustix::pty::ptsname(&master, Vec::new())?;
    Ok(master)
}
