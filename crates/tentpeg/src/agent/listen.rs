//! Opens the agent's listeners.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpSocket};
use transport::{Listener, Tls};

use super::config::Service;

/// A whole fleet dials at once when a server comes back. The kernel lowers this to its own limit.
const BACKLOG: u32 = 4096;

/// One service's listeners, which share a port.
pub(super) struct Listeners {
    pub sockets: Vec<Listener>,
    /// `HOST:PORT`, for others.
    pub advertised: String,
    /// For this process.
    pub local: SocketAddr,
}

pub(super) fn open(service: &Service, tls: &Tls) -> Result<Listeners> {
    let Service { name, addresses, port, .. } = service;
    let mut first = SocketAddr::new(*addresses.first().context("no address to listen on")?, *port);
    let failure = |address| format!("cannot listen for {name} on {address}");
    let socket = match bind(first) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse && service.may_move => {
            let socket = bind(SocketAddr::new(first.ip(), 0)).with_context(|| failure(first))?;
            first = socket.local_addr()?;
            tracing::warn!("port {port} is taken, so {name} is on {first} instead");
            socket
        }
        bound => bound.with_context(|| failure(first))?,
    };

    let mut sockets = vec![socket];
    for &other in &addresses[1..] {
        let address = SocketAddr::new(other, first.port());
        sockets.push(bind(address).with_context(|| failure(address))?);
    }
    let local = match first.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        specific => specific,
    };
    let advertised = service.advertised(first.port());
    let guarded = |socket| Listener::new(socket, tls.clone(), service.limits);
    let sockets = sockets.into_iter().map(guarded).collect();
    Ok(Listeners { sockets, advertised, local: SocketAddr::new(local, first.port()) })
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    reserve(address)?.listen(BACKLOG)
}

pub(super) fn reserve(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // A restarted agent must not wait for its predecessor's connections to time out.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_taken_port_is_an_error_unless_the_service_may_move() {
        let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = taken.local_addr().unwrap();
        let mut service = Service {
            name: "HTTP",
            addresses: vec![address.ip()],
            port: address.port(),
            may_move: false,
            advertise: None,
            limits: transport::Limits::default(),
        };
        let refusal = open(&service, &Tls::default()).err().unwrap().to_string();
        assert_eq!(refusal, format!("cannot listen for HTTP on {address}"));

        service.may_move = true;
        let moved = open(&service, &Tls::default()).unwrap();
        assert_ne!(moved.local, address);
        assert_eq!(moved.advertised, moved.local.to_string());
    }
}
