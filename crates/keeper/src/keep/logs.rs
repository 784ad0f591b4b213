//! Carrying the task's output from its pipes to its log files.
//!
//! It reads and writes. `splice` would spare a copy, but holds the pipe's lock while it waits for the
//! disk, and a task that waits for that lock cannot be killed.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use linux::Context;
use model::Uptime;
use rustix::buffer::spare_capacity;
use rustix::io::{Errno, ioctl_fionread, read};
use rustix::pipe::{fcntl_getpipe_size, fcntl_setpipe_size};

use super::rotation::RotatingFile;
use crate::Logs;
use crate::exec_io::output_pipe;

/// Large enough that system calls are a small part of the cost. A page of it takes memory only once
/// a read has been long enough to reach it.
const BUFFER_BYTES: usize = 32 << 10;

/// The most that is copied between two polls, so that a chatty task cannot keep a stop waiting.
const TURN_BYTES: usize = 8 * BUFFER_BYTES;

/// A turn that finds as much as a usual pipe holds has probably kept the task waiting.
const FLOOD_BYTES: usize = 64 << 10;

/// A flood's pipe, which is the largest that needs no privilege. It holds 5 ms at 200 MB a second.
const WIDE_PIPE_BYTES: usize = 1 << 20;

/// How long a pipe stays wide after a flood. Wide ones count against a limit on all of a user's pipes.
const WIDE_FOR: Duration = Duration::from_secs(1);

pub(super) struct LogStreams {
    /// Those that some process can still write to.
    streams: [Option<Stream>; 2],
    buffer: Vec<u8>,
}

struct Stream {
    pipe: OwnedFd,
    file: RotatingFile,
    widened: Option<Widened>,
}

#[derive(Clone, Copy)]
struct Widened {
    usual_bytes: usize,
    until: Uptime,
}

impl LogStreams {
    /// Also returns the task's ends, output then errors, or none if logs are off.
    pub fn open(logs: Option<&Logs>) -> linux::Result<(Self, Vec<OwnedFd>)> {
        let (mut streams, mut writers) = ([None, None], Vec::new());
        if let Some(logs) = logs {
            for (stream, name) in streams.iter_mut().zip(["stdout", "stderr"]) {
                let (pipe, writer) = output_pipe().context("make a pipe to", &logs.directory)?;
                *stream =
                    Some(Stream { pipe, file: RotatingFile::open(logs, name)?, widened: None });
                writers.push(writer);
            }
        }
        Ok((Self { streams, buffer: Vec::new() }, writers))
    }

    pub fn pipes(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        let streams = self.streams.iter().enumerate();
        streams.filter_map(|(index, stream)| Some((index, stream.as_ref()?.pipe.as_fd())))
    }

    /// Gives a stream one turn, and returns how many bytes it had.
    pub fn copy(&mut self, index: usize) -> usize {
        let Some(stream) = &mut self.streams[index] else { return 0 };
        let mut copied = 0;
        while copied < TURN_BYTES {
            self.buffer.clear();
            self.buffer.reserve_exact(BUFFER_BYTES);
            match read(&stream.pipe, spare_capacity(&mut self.buffer)) {
                Ok(1..) => stream.file.write(&self.buffer),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(0) | Err(_) => {
                    self.streams[index] = None;
                    return copied;
                }
            }
            copied += self.buffer.len();
            if self.buffer.len() < BUFFER_BYTES {
                break;
            }
        }
        if copied >= FLOOD_BYTES {
            stream.widen(linux::uptime());
        }
        copied
    }

    /// When to call [`Self::narrow`].
    pub fn next_look(&self) -> Option<Uptime> {
        self.streams.iter().flatten().filter_map(|stream| Some(stream.widened?.until)).min()
    }

    /// Gives each pipe whose flood is over its usual size.
    pub fn narrow(&mut self, now: Uptime) {
        self.streams.iter_mut().flatten().for_each(|stream| stream.narrow(now));
    }

    /// Takes what waits on the stream of errors, and returns its last line.
    pub fn take_last_error(&mut self) -> Option<String> {
        let mut bytes = Vec::with_capacity(BUFFER_BYTES);
        if let Some(stream) = &self.streams[1] {
            let _ = read(&stream.pipe, spare_capacity(&mut bytes));
        }
        String::from_utf8_lossy(&bytes).lines().next_back().map(str::to_owned)
    }

    /// Drops what the pipes hold, and all that is yet to come.
    pub fn discard(&mut self) {
        self.streams = [None, None];
    }

    /// Copies what the pipes hold now. It does not wait for their ends, which a process outside the
    /// task may have been handed.
    pub fn drain(&mut self) {
        for index in 0..self.streams.len() {
            let held = self.streams[index].as_ref().and_then(|s| ioctl_fionread(&s.pipe).ok());
            let mut left = held.unwrap_or(0);
            while left > 0 {
                left = match self.copy(index) {
                    0 => 0,
                    copied => left.saturating_sub(copied as u64),
                };
            }
        }
    }
}

impl Stream {
    /// A pipe that the kernel will not widen is only slower.
    fn widen(&mut self, now: Uptime) {
        let resize = || {
            let usual = fcntl_getpipe_size(&self.pipe).ok().filter(|it| *it < WIDE_PIPE_BYTES)?;
            fcntl_setpipe_size(&self.pipe, WIDE_PIPE_BYTES).ok().and(Some(usual))
        };
        let usual = self.widened.map(|widened| widened.usual_bytes).or_else(resize);
        self.widened = usual.map(|usual_bytes| Widened { usual_bytes, until: now + WIDE_FOR });
    }

    fn narrow(&mut self, now: Uptime) {
        if let Some(widened) = self.widened.take_if(|widened| widened.until <= now)
            && fcntl_setpipe_size(&self.pipe, widened.usual_bytes) == Err(Errno::BUSY)
        {
            // It holds too much at the moment.
            self.widened = Some(Widened { until: now + WIDE_FOR, ..widened });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::Write;

    use super::*;

    #[test]
    fn a_pipe_is_wide_during_a_flood_and_loses_nothing_as_it_narrows() {
        let home = tempfile::tempdir().unwrap();
        let directory = home.path().to_owned();
        let logs = Logs { directory, stem: "web".into(), max_files: 1, max_file_bytes: 1 << 30 };
        let (mut streams, mut writers) = LogStreams::open(Some(&logs)).unwrap();
        let output = File::from(writers.remove(0));
        let print = |bytes| (&output).write_all(&vec![b'x'; bytes]).unwrap();
        let size = || fcntl_getpipe_size(&output).unwrap();
        let usual = fcntl_setpipe_size(&output, FLOOD_BYTES).unwrap();

        print(FLOOD_BYTES - 1);
        assert_eq!((streams.copy(0), size(), streams.next_look()), (FLOOD_BYTES - 1, usual, None));
        print(FLOOD_BYTES);
        assert_eq!((streams.copy(0), size()), (FLOOD_BYTES, WIDE_PIPE_BYTES));
        print(WIDE_PIPE_BYTES);
        assert_eq!(streams.copy(0), TURN_BYTES);
        streams.narrow(streams.next_look().unwrap());
        assert_eq!(size(), WIDE_PIPE_BYTES, "it holds more than a usual one");

        streams.drain();
        streams.narrow(streams.next_look().unwrap());
        assert_eq!((size(), streams.next_look()), (usual, None));
        let logged = fs::metadata(home.path().join("web.stdout.0")).unwrap().len();
        assert_eq!(logged as usize, 2 * FLOOD_BYTES - 1 + WIDE_PIPE_BYTES);
    }
}
