//! The keeper's connections. It never waits for one, and drops none for being slow.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use model::Exit;
use rustix::event::{PollFd, PollFlags};
use rustix::process::Pid;

use super::exec::Exec;
use super::task::Task;
use crate::Event;
use crate::wire::{self, Packet};

pub(super) struct Peers {
    listener: OwnedFd,
    peers: Vec<Peer>,
    /// Commands whose connections have closed, and that cannot be killed yet.
    abandoned: Vec<Exec>,
}

struct Peer {
    socket: OwnedFd,
    status: Status,
    exec: Option<Exec>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Open,
    /// It is not reading its answers, so its requests wait. A socket stops being writable at a
    /// quarter of its buffer, which leaves room for the few events that come unasked.
    Behind,
    Closed,
}

impl Peers {
    pub fn new(listener: OwnedFd, first: OwnedFd) -> Self {
        Self { listener, peers: vec![Peer::new(first)], abandoned: Vec::new() }
    }

    pub fn listener(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    /// What to wait for on each peer. Their indexes hold until [`Self::drop_closed`].
    pub fn watches(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.peers.iter().map(|peer| {
            let events = if peer.status == Status::Behind { PollFlags::OUT } else { PollFlags::IN };
            PollFd::new(&peer.socket, events)
        })
    }

    pub fn accept(&mut self, greeting: &Event) -> io::Result<()> {
        let peer = Peer::new(wire::accept(&self.listener)?);
        peer.tell(greeting);
        self.peers.push(peer);
        Ok(())
    }

    /// The next request of a peer that woke the loop, if it has one and room for the answer.
    pub fn receive(&mut self, index: usize) -> Option<Packet> {
        let peer = &mut self.peers[index];
        if !wire::wait(&peer.socket, PollFlags::OUT, Duration::ZERO).unwrap_or(true) {
            peer.status = Status::Behind;
            return None;
        }
        peer.status = Status::Open;
        match wire::receive(&peer.socket) {
            Ok(Some(packet)) => return Some(packet),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Ok(None) | Err(_) => peer.status = Status::Closed,
        }
        None
    }

    pub fn drop_closed(&mut self) {
        let closed = self.peers.extract_if(.., |peer| peer.status == Status::Closed);
        self.abandoned.extend(closed.filter_map(|peer| peer.exec));
        self.abandoned.retain(|exec| !exec.kill());
    }

    pub fn tell(&self, index: usize, event: &Event) {
        self.peers[index].tell(event);
    }

    pub fn tell_all(&self, event: &Event) {
        self.peers.iter().for_each(|peer| peer.tell(event));
    }

    /// Tells every peer, and those still waiting to be accepted. The socket has no name by now.
    pub fn say_farewell(&mut self, event: &Event) {
        self.tell_all(event);
        while self.accept(event).is_ok() {}
    }

    pub fn exec_of(&mut self, index: usize) -> &mut Option<Exec> {
        &mut self.peers[index].exec
    }

    /// How many commands are on their way into the container.
    pub fn entering(&self) -> u64 {
        let execs = self.peers.iter().filter_map(|peer| peer.exec.as_ref()).chain(&self.abandoned);
        execs.filter(|exec| exec.is_entering()).count() as u64
    }

    /// Answers the peer, if any, whose command this child was or was starting.
    pub fn child_exited(&mut self, task: &Task<'_>, pid: Pid, exit: Exit) {
        self.abandoned.retain_mut(|exec| exec.notice(task, pid, exit).ending.is_none());
        for peer in &mut self.peers {
            let Some(exec) = &mut peer.exec else { continue };
            let news = exec.notice(task, pid, exit);
            if let Some(master) = news.terminal {
                let _ = wire::send(&peer.socket, &Event::TerminalOpened, &[master.as_fd()]);
            }
            if let Some(ending) = news.ending {
                peer.exec = None;
                peer.tell(&ending);
            }
        }
    }
}

impl Peer {
    fn new(socket: OwnedFd) -> Self {
        Self { socket, status: Status::Open, exec: None }
    }

    /// A peer that has closed may have left a request, such as a stop, so a failure here does not
    /// drop it: reading to its end does.
    fn tell(&self, event: &Event) {
        let _ = wire::send(&self.socket, event, &[]);
    }
}
