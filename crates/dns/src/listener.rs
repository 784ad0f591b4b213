//! The sockets, and the tasks that serve them.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::resolver::Resolver;
use crate::wire::{MAX_QUERY_BYTES, Transport};
use crate::{Config, Follow};

/// For each socket. It is more than can be waiting for servers and recursors together.
const MAX_QUERIES: usize = 512;
const MAX_CONNECTIONS: usize = 128;
const MAX_CONNECTIONS_OF_ONE_CLIENT: usize = 32;
/// For a query to come, be answered and be sent.
const EXCHANGE_TIME: Duration = Duration::from_secs(10);
/// After an error such as a lack of descriptors, which would come again at once.
const ERROR_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen for DNS on {address}: {cause}")]
pub struct BindError {
    pub address: SocketAddr,
    cause: io::Error,
}

/// Dropping it stops it.
pub struct Listener {
    _tasks: JoinSet<()>,
}

impl Listener {
    /// Call it within a runtime. `bridge` is the subnet of the node's bridge, if it can have one.
    pub fn start(config: Config, bridge: Option<IpNet>, follow: Follow) -> Result<Self, BindError> {
        let gateway = bridge.and_then(|bridge| config.address_on(bridge));
        let addresses = config.sockets(bridge);
        let (resolver, mut tasks) =
            (Arc::new(Resolver::new(config, bridge, follow)), JoinSet::new());
        for address in addresses {
            // The bridge is made only for its first task.
            let sockets = bind_both(address, Some(address.ip()) == gateway);
            let (udp, tcp) = sockets.map_err(|cause| BindError { address, cause })?;
            tasks.spawn(serve_udp(udp.into(), resolver.clone()));
            tasks.spawn(serve_tcp(tcp, resolver.clone()));
            tracing::info!(%address, "listening for DNS");
        }
        Ok(Self { _tasks: tasks })
    }
}

fn bind_both(address: SocketAddr, may_be_absent: bool) -> io::Result<(UdpSocket, TcpListener)> {
    let bind = |kind| -> io::Result<OwnedFd> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(family, kind, flags, None)?;
        sockopt::set_ip_freebind(&socket, may_be_absent)?;
        // On UDP it would let two agents share the port.
        sockopt::set_socket_reuseaddr(&socket, kind == SocketType::STREAM)?;
        rustix::net::bind(&socket, &address)?;
        Ok(socket)
    };
    let (udp, tcp) = (bind(SocketType::DGRAM)?, bind(SocketType::STREAM)?);
    rustix::net::listen(&tcp, MAX_CONNECTIONS as i32)?;
    Ok((UdpSocket::from_std(udp.into())?, TcpListener::from_std(tcp.into())?))
}

async fn serve_udp(socket: Arc<UdpSocket>, resolver: Arc<Resolver>) {
    let (mut queries, mut buffer) = (JoinSet::new(), vec![0; MAX_QUERY_BYTES + 1]);
    loop {
        while queries.len() >= MAX_QUERIES {
            queries.join_next().await;
        }
        let received = tokio::select! {
            received = socket.recv_from(&mut buffer) => received,
            Some(_) = queries.join_next() => continue,
        };
        let Ok((length, client)) = received else {
            sleep(ERROR_PAUSE).await;
            continue;
        };
        let (message, socket, resolver) =
            (buffer[..length].to_vec(), socket.clone(), resolver.clone());
        queries.spawn(async move {
            if let Some(reply) = resolver.answer(&message, client.ip(), Transport::Udp).await {
                // A client that hears nothing asks again.
                let _ = socket.send_to(&reply, client).await;
            }
        });
    }
}

async fn serve_tcp(listener: TcpListener, resolver: Arc<Resolver>) {
    let (mut connections, mut clients) = (JoinSet::new(), HashMap::new());
    loop {
        let Ok((stream, client)) = listener.accept().await else {
            sleep(ERROR_PAUSE).await;
            continue;
        };
        while let Some(ended) = connections.try_join_next_with_id() {
            clients.remove(&ended.map_or_else(|panic| panic.id(), |(id, _)| id));
        }
        let client = client.ip();
        let its_own = clients.values().filter(|other| **other == client).count();
        let has_room = clients.len() < MAX_CONNECTIONS && its_own < MAX_CONNECTIONS_OF_ONE_CLIENT;
        if has_room && resolver.admits(client) {
            clients
                .insert(connections.spawn(converse(stream, client, resolver.clone())).id(), client);
        }
    }
}

/// Until the client hangs up, falls silent or sends what is no query.
async fn converse(
    mut stream: TcpStream,
    client: IpAddr,
    resolver: Arc<Resolver>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    loop {
        let exchange = async {
            let message = receive(&mut stream, MAX_QUERY_BYTES).await?;
            let reply = resolver.answer(&message, client, Transport::Tcp).await;
            send(&mut stream, &reply.ok_or(io::ErrorKind::InvalidData)?).await
        };
        timeout(EXCHANGE_TIME, exchange).await??;
    }
}

pub(crate) async fn receive(stream: &mut TcpStream, max_bytes: usize) -> io::Result<Vec<u8>> {
    let length = usize::from(stream.read_u16().await?);
    if length > max_bytes {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut message = vec![0; length];
    stream.read_exact(&mut message).await.map(|_| message)
}

pub(crate) async fn send(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes()[..], message].concat()).await
}
