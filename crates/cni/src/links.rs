//! The few things that are done to an interface without a plugin, each as one rtnetlink(7) message
//! in the calling thread's network namespace.

use linux::{Context, Result};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netdevice, recv, send,
    socket_with,
};

const NLMSG_ERROR: u16 = 2;
const RTM_NEWLINK: u16 = 16;
const RTM_DELLINK: u16 = 17;
const RTM_GETLINK: u16 = 18;
const REQUEST_WITH_ACK: u16 = 0x1 | 0x4;
const REQUEST_FOR_ALL: u16 = 0x1 | 0x300;
const IFLA_MASTER: u16 = 10;
const IFF_UP: u32 = 1;
const LOOPBACK: u32 = 1;

pub(crate) fn raise_loopback() -> Result<()> {
    ask(RTM_NEWLINK, REQUEST_WITH_ACK, &link(LOOPBACK, IFF_UP)).map(drop).context("raise", "lo")
}

pub(crate) struct Link<'a> {
    name: &'a str,
    index: u32,
}

impl<'a> Link<'a> {
    pub fn find(name: &'a str) -> Result<Option<Self>> {
        let socket =
            socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None);
        match socket.and_then(|socket| netdevice::name_to_index(socket, name)) {
            Err(Errno::NODEV) => Ok(None),
            index => Ok(Some(Self { name, index: index.context("look for interface", name)? })),
        }
    }

    /// Whether any interface is plugged into this bridge.
    pub fn has_ports(&self) -> Result<bool> {
        let length = 8_u16.to_ne_bytes();
        let filter = [&length[..], &IFLA_MASTER.to_ne_bytes(), &self.index.to_ne_bytes()].concat();
        let first = ask(RTM_GETLINK, REQUEST_FOR_ALL, &[link(0, 0), filter].concat());
        Ok(first.context("list the ports of", self.name)? == RTM_NEWLINK)
    }

    pub fn remove(self) -> Result<()> {
        let removed = ask(RTM_DELLINK, REQUEST_WITH_ACK, &link(self.index, 0));
        removed.map(drop).context("remove interface", self.name)
    }
}

/// `struct ifinfomsg`: a family and type of zero, the index, flags, and which flags to change.
fn link(index: u32, set: u32) -> Vec<u8> {
    [0, index, set, set].into_iter().flat_map(u32::to_ne_bytes).collect()
}

/// Returns the type of the first reply.
fn ask(kind: u16, flags: u16, body: &[u8]) -> Result<u16, Errno> {
    let length = (16 + body.len() as u32).to_ne_bytes();
    let sequence_and_port = [0; 8];
    let message =
        [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &sequence_and_port, body];
    let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    send(&socket, &message.concat(), SendFlags::empty())?;
    let mut reply = [0; 20];
    retry_on_intr(|| recv(&socket, &mut reply, RecvFlags::empty()))?;
    let [_, _, _, _, low, high, .., a, b, c, d] = reply;
    match (u16::from_ne_bytes([low, high]), i32::from_ne_bytes([a, b, c, d])) {
        (NLMSG_ERROR, error @ ..0) => Err(Errno::from_raw_os_error(-error)),
        (kind, _) => Ok(kind),
    }
}
