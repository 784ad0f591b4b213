//! The pipes or the terminal of an exec. The agent's ends never block; the command's do.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rustix::io::{Errno, ioctl_fionbio};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use serde::{Deserialize, Serialize};

/// The command's ends, for [`crate::Connection::exec`].
#[derive(Debug)]
pub struct ExecStdio {
    pub(crate) descriptors: Vec<OwnedFd>,
}

/// The agent's ends of three pipes.
#[derive(Debug)]
pub struct ExecPipes {
    pub stdin: File,
    pub stdout: File,
    pub stderr: File,
}

impl ExecPipes {
    pub fn open() -> io::Result<(Self, ExecStdio)> {
        let (input, stdin) = pipe_with(PipeFlags::CLOEXEC)?;
        ioctl_fionbio(&stdin, true)?;
        let ((stdout, output), (stderr, errors)) = (output_pipe()?, output_pipe()?);
        let ours = Self { stdin: stdin.into(), stdout: stdout.into(), stderr: stderr.into() };
        Ok((ours, ExecStdio { descriptors: vec![input, output, errors] }))
    }
}

/// A reading end that never blocks, and a writing end that does.
pub(crate) fn output_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    ioctl_fionbio(&reader, true)?;
    Ok((reader, writer))
}

/// Zeros mean that it is not known.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

/// The master side of a pty.
#[derive(Debug)]
pub struct Terminal {
    master: OwnedFd,
}

impl Terminal {
    pub fn open() -> io::Result<(Self, ExecStdio)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags)?;
        unlockpt(&master)?;
        let slave = ioctl_tiocgptpeer(&master, flags)?;
        Ok((Self::of(master)?, ExecStdio { descriptors: vec![slave] }))
    }

    pub(crate) fn of(master: OwnedFd) -> io::Result<Self> {
        ioctl_fionbio(&master, true)?;
        Ok(Self { master })
    }

    pub fn resize(&self, rows: u16, columns: u16) -> io::Result<()> {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        Ok(tcsetwinsize(&self.master, size)?)
    }

    /// Reads 0 bytes once no process has the terminal open.
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match rustix::io::read(&self.master, buffer) {
            Err(Errno::IO) => Ok(0),
            result => Ok(result?),
        }
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(&self.master, bytes)?)
    }
}

impl AsRawFd for Terminal {
    fn as_raw_fd(&self) -> RawFd {
        self.master.as_raw_fd()
    }
}
