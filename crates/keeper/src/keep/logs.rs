//! Carrying the task's output from its pipes to its log files.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use linux::Context;
use rustix::buffer::spare_capacity;
use rustix::io::{Errno, ioctl_fionread, read};

use super::rotation::RotatingFile;
use crate::Logs;
use crate::exec_io::output_pipe;

/// Large enough that system calls are a small part of the cost. A page of it takes memory only once
/// a read has been long enough to reach it.
const BUFFER_BYTES: usize = 32 << 10;

pub(super) struct LogStreams {
    /// Those that some process can still write to.
    streams: [Option<Stream>; 2],
    buffer: Vec<u8>,
}

struct Stream {
    pipe: OwnedFd,
    file: RotatingFile,
}

impl LogStreams {
    /// Also returns the task's ends, output then errors, or none if logs are off.
    pub fn open(logs: Option<&Logs>) -> linux::Result<(Self, Vec<OwnedFd>)> {
        let (mut streams, mut writers) = ([None, None], Vec::new());
        if let Some(logs) = logs {
            for (stream, name) in streams.iter_mut().zip(["stdout", "stderr"]) {
                let (pipe, writer) = output_pipe().context("make a pipe to", &logs.directory)?;
                *stream = Some(Stream { pipe, file: RotatingFile::open(logs, name)? });
                writers.push(writer);
            }
        }
        Ok((Self { streams, buffer: Vec::new() }, writers))
    }

    pub fn pipes(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        let streams = self.streams.iter().enumerate();
        streams.filter_map(|(index, stream)| Some((index, stream.as_ref()?.pipe.as_fd())))
    }

    /// Copies one buffer's worth at most, so that a chatty task cannot keep a stop waiting.
    pub fn copy(&mut self, index: usize) {
        self.buffer.clear();
        self.buffer.reserve_exact(BUFFER_BYTES);
        let Some(stream) = &mut self.streams[index] else { return };
        match read(&stream.pipe, spare_capacity(&mut self.buffer)) {
            Ok(1..) => stream.file.write(&self.buffer),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.streams[index] = None,
        }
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
                self.copy(index);
                left = match self.buffer.len() {
                    0 => 0,
                    copied => left.saturating_sub(copied as u64),
                };
            }
        }
    }
}
