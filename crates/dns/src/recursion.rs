//! Passes a query on to the configured recursors, over the transport that it came by.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use crate::listener::{receive, send};
use crate::wire::{self, Query, Transport};

/// For each recursor, so that a second one is tried before the client gives up.
const PATIENCE: Duration = Duration::from_secs(2);
/// More than any client is sent over UDP, so that a reply that was cut here is seen to be too long.
const DATAGRAM_BYTES: usize = 2048;

/// The first reply that is not a failure, under the id of `message`.
pub async fn forward(
    recursors: &[SocketAddr],
    message: &[u8],
    query: &Query<'_>,
    transport: Transport,
) -> Option<Vec<u8>> {
    for &recursor in recursors {
        // A new id and a new port each time make a reply hard to forge.
        let id = (crate::random() as u16).to_be_bytes();
        let renamed = [&id[..], &message[2..]].concat();
        let is_reply = |reply: &[u8]| query.is_answered_by(reply, id);
        let reply = match transport {
            Transport::Udp => timeout(PATIENCE, over_udp(recursor, &renamed, is_reply)).await,
            Transport::Tcp => timeout(PATIENCE, over_tcp(recursor, &renamed)).await,
        };
        match reply.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(reply) if is_reply(&reply) && !wire::is_failure(&reply) => {
                return Some([&message[..2], &reply[2..]].concat());
            }
            Ok(_) => tracing::debug!(%recursor, "a recursor did not resolve a name"),
            Err(error) => tracing::debug!(%recursor, %error, "a recursor did not answer"),
        }
    }
    None
}

async fn over_udp(
    recursor: SocketAddr,
    message: &[u8],
    is_reply: impl Fn(&[u8]) -> bool,
) -> io::Result<Vec<u8>> {
    let any: IpAddr = if recursor.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(recursor).await?;
    socket.send(message).await?;
    let mut buffer = vec![0; DATAGRAM_BYTES];
    loop {
        let length = socket.recv(&mut buffer).await?;
        if is_reply(&buffer[..length]) {
            return Ok(buffer[..length].to_vec());
        }
    }
}

async fn over_tcp(recursor: SocketAddr, message: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect(recursor).await?;
    send(&mut stream, message).await?;
    receive(&mut stream, u16::MAX.into()).await
}
