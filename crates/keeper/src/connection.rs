//! The agent's end of a connection to a keeper.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use model::Signal;
use rustix::event::PollFlags;

use crate::protocol::{ExecRequest, Request};
use crate::{Event, ExecStdio, Phase, Terminal, WindowSize, wire};

/// A keeper serves any number of these, and closing one affects only its own exec.
///
/// Nothing but [`Self::receive_within`] blocks. A request fails with `BrokenPipe` or
/// `ConnectionReset` if the keeper has gone; what it said before that can still be received.
/// One thread at a time may receive.
#[derive(Debug)]
pub struct Connection {
    socket: OwnedFd,
}

impl Connection {
    pub(crate) fn new(socket: OwnedFd) -> Self {
        Self { socket }
    }

    /// The next event, or a `WouldBlock` error if there is none yet.
    ///
    /// `None` is the end. If no [`crate::Phase::Ended`] came before it the keeper died, perhaps after
    /// saving the outcome: its token tells.
    pub fn receive(&self) -> io::Result<Option<Event>> {
        while let Some(packet) = wire::receive(&self.socket)? {
            if let Some(event) = packet.parse() {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Like [`Self::receive`], but waits, and fails with `TimedOut`.
    pub fn receive_within(&self, timeout: Duration) -> io::Result<Option<Event>> {
        let deadline = linux::uptime() + timeout;
        while wire::wait(&self.socket, PollFlags::IN, deadline.since(linux::uptime()))? {
            match self.receive() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// Signals the main process. The answer is [`Event::Signalled`] or [`Event::Refused`].
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        wire::send(&self.socket, &Request::Signal { signal }, &[])
    }

    /// Begins a stop, unless one has begun: the kill signal now, and after the kill timeout SIGKILL
    /// for everything. The keeper finishes it unaided. The answer is an [`Event::State`].
    pub fn stop(&self) -> io::Result<()> {
        wire::send(&self.socket, &Request::Stop, &[])
    }

    /// [`Self::stop`], with these in place of the launch's kill signal and timeout.
    pub fn stop_with(&self, signal: Signal, timeout: Duration) -> io::Result<()> {
        wire::send(&self.socket, &Request::StopWith { signal, timeout }, &[])
    }

    /// Runs a command with the task's cgroup, environment, user and working directory, one at a time
    /// on each connection. The answer is [`Event::ExecEnded`] or [`Event::Refused`]. Closing the
    /// connection kills the command's process group.
    pub fn exec(&self, program: &str, args: &[String], stdio: ExecStdio) -> io::Result<()> {
        let descriptors: Vec<_> = stdio.descriptors.iter().map(AsFd::as_fd).collect();
        wire::send(&self.socket, &exec_request(program, args, None), &descriptors)
    }

    /// [`Self::exec`], in a terminal that the task makes: see [`crate::State::has_own_terminals`].
    /// Call [`Self::receive_terminal`] next.
    pub fn exec_in_own_terminal(
        &self,
        program: &str,
        args: &[String],
        size: WindowSize,
    ) -> io::Result<()> {
        wire::send(&self.socket, &exec_request(program, args, Some(size)), &[])
    }

    /// Like [`Self::receive`]. `None` means that no terminal will come, and the next event says why.
    pub fn receive_terminal(&self) -> io::Result<Option<Terminal>> {
        while let Some(mut packet) = wire::peek(&self.socket)? {
            let master = match packet.parse() {
                Some(Event::TerminalOpened) => packet.descriptors.pop(),
                Some(Event::State(state)) if !matches!(state.phase, Phase::Ended(_)) => None,
                Some(_) => break,
                None => None,
            };
            wire::receive(&self.socket)?;
            if let Some(master) = master {
                return Terminal::of(master).map(Some);
            }
        }
        Ok(None)
    }
}

fn exec_request(program: &str, args: &[String], own_terminal: Option<WindowSize>) -> Request {
    Request::Exec(ExecRequest { program: program.to_owned(), args: args.to_vec(), own_terminal })
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsRawFd for Connection {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn messages_of_the_first_version_keep_their_form() {
        let state =
            json!({ "state": { "protocol": 1, "phase": "starting", "stop_deadline": null } });
        let state = serde_json::from_value(state).unwrap();
        assert!(matches!(state, Event::State(state) if !state.has_own_terminals));
        let exec = json!({ "exec": { "program": "sh", "args": [], "own_terminal": null } });
        assert_eq!(json!(exec_request("sh", &[], None)), exec);
    }

    #[test]
    fn unknown_events_are_skipped_and_last_words_outlast_a_close() {
        let (ours, keepers) = wire::pair().unwrap();
        let connection = Connection::new(ours);
        wire::send(&keepers, &json!({ "checkpointed": {} }), &[]).unwrap();
        assert_eq!(connection.receive().unwrap_err().kind(), io::ErrorKind::WouldBlock);

        wire::send(&keepers, &json!({ "refused": { "reason": "no", "new": 1 } }), &[]).unwrap();
        connection.stop().unwrap();
        drop(keepers);
        assert_eq!(connection.receive().unwrap(), Some(Event::Refused { reason: "no".into() }));
        assert_eq!(connection.receive().unwrap(), None);
    }
}
