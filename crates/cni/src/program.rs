//! Runs a plugin or `iptables`, within limits of time and output.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use linux::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use crate::{Error, Result};

/// Of each stream. More than this on standard output ends the program.
const MAX_OUTPUT: usize = 1 << 20;
/// Of a program's own words in an error.
const MAX_QUOTED: usize = 600;
/// Where `iptables` is, which the `PATH` of `cron` or `su` leaves out.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/sbin:/sbin";

pub(crate) fn system_path() -> OsString {
    let Some(mut path) = env::var_os("PATH").filter(|path| !path.is_empty()) else {
        return SYSTEM_PATH.into();
    };
    path.extend([":".as_ref(), SYSTEM_PATH.as_ref()]);
    path
}

/// It returns only once the program is dead, so that no effect of it can come later.
pub(crate) fn run(command: &mut Command, timeout: Duration) -> Result<Output> {
    let program = PathBuf::from(command.get_program());
    command.env("PATH", system_path()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.process_group(0).spawn().context("run", &program)?;
    let printed = watch(&mut child, &program, timeout);
    if printed.is_err() {
        // It is not reaped yet, so the number is still its own.
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    }
    let status = child.wait().context("wait for", &program)?;
    printed.map(|[stdout, stderr]| Output { status, stdout, stderr })
}

/// Why a program failed, from its last words.
pub(crate) fn complaint(output: &Output) -> String {
    let said = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
    match quote(&String::from_utf8_lossy(&said[said.len().saturating_sub(MAX_QUOTED)..])) {
        said if said.is_empty() => output.status.to_string(),
        said => format!("{said} ({})", output.status),
    }
}

/// As one short line.
pub(crate) fn quote(text: &str) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control());
    let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    line.chars().take(MAX_QUOTED).collect()
}

/// It waits for the exit and not for the end of the streams, which a daemon may have inherited.
fn watch(child: &mut Child, program: &Path, timeout: Duration) -> Result<[Vec<u8>; 2]> {
    let started = Instant::now();
    let exit = pidfd_open(Pid::from_child(child), PidfdFlags::empty()).context("watch", program)?;
    let mut stdout = Stream::new(child.stdout.take()).context("read from", program)?;
    let mut stderr = Stream::new(child.stderr.take()).context("read from", program)?;
    loop {
        let Some(left) = timeout.checked_sub(started.elapsed()) else {
            return Err(Error::TimedOut { program: program.to_owned(), timeout });
        };
        let has_exited = wait(&exit, [&stdout, &stderr], left).context("watch", program)?;
        stdout.read().and_then(|()| stderr.read()).context("read from", program)?;
        if stdout.bytes.len() > MAX_OUTPUT {
            return Err(Error::Flooded { program: program.to_owned(), limit: MAX_OUTPUT });
        }
        stderr.bytes.drain(..stderr.bytes.len().saturating_sub(MAX_OUTPUT));
        if has_exited {
            return Ok([stdout.bytes, stderr.bytes]);
        }
    }
}

/// Waits for output or the exit, and says whether the exit has come.
fn wait(exit: &OwnedFd, streams: [&Stream; 2], at_most: Duration) -> Result<bool, Errno> {
    let pipes = streams.iter().flat_map(|stream| &stream.pipe).map(AsFd::as_fd);
    let watched = [exit.as_fd()].into_iter().chain(pipes);
    let mut watched = Vec::from_iter(watched.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
    match poll(&mut watched, Timespec::try_from(at_most).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(!watched[0].revents().is_empty()),
        Err(errno) => Err(errno),
    }
}

struct Stream {
    /// `None` once it has ended.
    pipe: Option<fs::File>,
    bytes: Vec<u8>,
}

impl Stream {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> io::Result<Self> {
        let pipe = pipe.map(|pipe| fs::File::from(pipe.into()));
        pipe.iter().try_for_each(|pipe| ioctl_fionbio(pipe, true))?;
        Ok(Self { pipe, bytes: Vec::new() })
    }

    /// Takes what is there, without waiting.
    fn read(&mut self) -> io::Result<()> {
        let Some(pipe) = &self.pipe else { return Ok(()) };
        match pipe.take(MAX_OUTPUT as u64).read_to_end(&mut self.bytes) {
            Ok(0) => self.pipe = None,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        Ok(())
    }
}
