//! Writes lines to a stream whose reader may stall, which must not stall the agent.

use std::io::Write;
use std::os::fd::AsFd;

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use tracing::Level;

use super::Line;

/// How long a reader has to make room. Once it has failed to, nothing waits until it does.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
const AT_ONCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };
/// A pipe that has any room takes this much without blocking.
const PIPE_BUF: usize = 4096;

pub struct Outlet<W> {
    stream: W,
    is_json: bool,
    is_journal: bool,
    /// Lines that have been dropped since the last that was written.
    lost: u64,
    /// The last line was cut off before its end.
    is_mid_line: bool,
}

impl<W: Write + AsFd> Outlet<W> {
    pub fn new(stream: W, is_json: bool) -> Self {
        Self { is_journal: is_journal(&stream), stream, is_json, lost: 0, is_mid_line: false }
    }

    pub fn write(&mut self, line: &Line) {
        if self.lost > 0 && self.send(&self.loss()) {
            self.lost = 0;
        }
        if self.lost > 0 || !self.send(line) {
            self.lost += 1;
        }
    }

    fn loss(&self) -> Line {
        Line {
            message: "the log's reader fell behind, and lines were dropped".to_owned(),
            fields: vec![("lines", self.lost.into())],
            ..Line::new(Level::WARN, module_path!(), file!())
        }
    }

    fn send(&mut self, line: &Line) -> bool {
        let start = if self.is_mid_line { "\n" } else { "" };
        let text = format!("{start}{}\n", self.render(line));
        for piece in text.as_bytes().chunks(PIPE_BUF) {
            if !self.has_room() || self.stream.write_all(piece).is_err() {
                return false;
            }
            self.is_mid_line = !piece.ends_with(b"\n");
        }
        true
    }

    fn has_room(&self) -> bool {
        let patience = if self.lost == 0 { &PATIENCE } else { &AT_ONCE };
        let mut streams = [PollFd::new(&self.stream, PollFlags::OUT)];
        retry_on_intr(|| poll(&mut streams, Some(patience))) != Ok(0)
    }

    fn render(&self, line: &Line) -> String {
        let now = Timestamp::now();
        let body = if self.is_json { line.json(now) } else { line.text() };
        if self.is_journal {
            format!("<{}>{}", priority(line.level), body.trim_start())
        } else if self.is_json {
            body
        } else {
            format!("{now:.6} {body}")
        }
    }
}

/// systemd names the stream that it reads, since the variable may be inherited without it.
fn is_journal(stream: &impl AsFd) -> bool {
    let both = std::env::var("JOURNAL_STREAM").ok().zip(rustix::fs::fstat(stream).ok());
    both.is_some_and(|(named, own)| named == format!("{}:{}", own.st_dev, own.st_ino))
}

/// As syslog numbers them.
fn priority(level: Level) -> u8 {
    match level {
        Level::ERROR => 3,
        Level::WARN => 4,
        Level::INFO => 6,
        _ => 7,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_stalled_reader_holds_nothing_up_and_is_told_what_it_missed() {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut outlet = Outlet::new(writer, false);
        let line = |message| Line { message, ..Line::new(Level::INFO, "node", "here") };
        (0..2000).for_each(|_| outlet.write(&line("x".repeat(1000))));

        let mut text = vec![0; 2 << 20];
        let length = reader.read(&mut text).unwrap();
        let missed = 2000 - text[..length].iter().filter(|byte| **byte == b'\n').count();
        outlet.write(&line("later".to_owned()));
        drop(outlet);
        let rest = std::io::read_to_string(reader).unwrap();
        assert!(rest.contains(&format!("were dropped lines={missed}\n")), "{rest}");
        assert!(rest.ends_with(" INFO node: later\n"), "{rest}");
    }
}
