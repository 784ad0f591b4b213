//! The keeper's connections. It never waits for one, and drops none for being slow.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use linux::process::Child;
use model::Exit;
use rustix::event::{PollFd, PollFlags};
use rustix::process::Pid;

use super::failure::reason_for;
use super::sweep::kill_child;
use crate::Event;
use crate::wire::{self, Packet};

pub(super) struct Peers {
    listener: OwnedFd,
    peers: Vec<Peer>,
}

struct Peer {
    socket: OwnedFd,
    status: Status,
    exec: Option<Child>,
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
        Self { listener, peers: vec![Peer::new(first)] }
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
        closed.filter_map(|peer| peer.exec).for_each(|exec| kill_child(exec.pid));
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

    pub fn exec_of(&mut self, index: usize) -> &mut Option<Child> {
        &mut self.peers[index].exec
    }

    /// Answers the peer, if any, whose command this was.
    pub fn exec_exited(&mut self, pid: Pid, exit: Exit) {
        for peer in &mut self.peers {
            if let Some(exec) = peer.exec.take_if(|exec| exec.pid == pid) {
                let refused = |error| Event::Refused { reason: reason_for(&error) };
                peer.tell(&exec.failure().map_or(Event::ExecEnded(exit), refused));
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
