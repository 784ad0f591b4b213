//! Packets, with descriptors, over `SOCK_SEQPACKET` Unix sockets.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// An exec's input, output and errors.
const MAX_DESCRIPTORS: usize = 3;

/// Far more than an agent opens at once.
const BACKLOG: i32 = 128;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub struct Packet {
    bytes: Vec<u8>,
    pub descriptors: Vec<OwnedFd>,
}

impl Packet {
    /// `None` for a message that this version does not know.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.bytes).ok()
    }
}

/// Like every socket here, the two ends never block.
pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?)
}

pub fn listen(path: &Path) -> io::Result<OwnedFd> {
    let socket = socket()?;
    net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket)
}

pub fn accept(listener: impl AsFd) -> io::Result<OwnedFd> {
    Ok(net::accept_with(listener, FLAGS)?)
}

pub fn connect(path: &Path) -> io::Result<OwnedFd> {
    let socket = socket()?;
    net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket)
}

fn socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?)
}

pub fn send(
    socket: impl AsFd,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let bytes = serde_json::to_vec(message)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(Errno::TOOMANYREFS.into());
    }
    net::sendmsg(socket, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// `None` once the peer has closed and all that it sent has been read.
pub fn receive(socket: impl AsFd) -> io::Result<Option<Packet>> {
    read(socket.as_fd(), RecvFlags::empty())
}

/// Like [`receive`], but leaves the packet to be read again.
pub fn peek(socket: impl AsFd) -> io::Result<Option<Packet>> {
    read(socket.as_fd(), RecvFlags::PEEK)
}

fn read(socket: BorrowedFd<'_>, flags: RecvFlags) -> io::Result<Option<Packet>> {
    // A peer that closes with our packets unread causes one ECONNRESET, ahead of its last words.
    loop {
        match read_once(socket, flags) {
            Err(Errno::CONNRESET) => {}
            result => return Ok(result?),
        }
    }
}

fn read_once(socket: BorrowedFd<'_>, flags: RecvFlags) -> Result<Option<Packet>, Errno> {
    let (_, size) = net::recv(socket, &mut [0; 0], RecvFlags::PEEK | RecvFlags::TRUNC)?;
    if size == 0 {
        return Ok(None);
    }
    read_sized(socket, size, flags).map(Some)
}

/// The descriptor that another program has sent at the start of a stream.
pub fn receive_descriptor(stream: impl AsFd) -> io::Result<OwnedFd> {
    let mut packet = read_sized(stream.as_fd(), 1, RecvFlags::empty())?;
    Ok(packet.descriptors.pop().ok_or(Errno::NOMSG)?)
}

fn read_sized(socket: BorrowedFd<'_>, size: usize, flags: RecvFlags) -> Result<Packet, Errno> {
    let mut bytes = vec![0; size];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = flags | RecvFlags::CMSG_CLOEXEC;
    net::recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags)?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    Ok(Packet { bytes, descriptors })
}

/// Waits for one of `events`, or for the peer to close, and returns whether either came in time.
pub fn wait(socket: impl AsFd, events: PollFlags, timeout: Duration) -> io::Result<bool> {
    let deadline = linux::uptime() + timeout;
    loop {
        let left = Timespec::try_from(deadline.since(linux::uptime())).ok();
        match poll(&mut [PollFd::new(&socket, events)], left.as_ref()) {
            Err(Errno::INTR) => {}
            result => return Ok(result? > 0),
        }
    }
}
