//! Takes connections, within limits. Each handshake has a task, so none holds up another.

use std::fmt::Display;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::limits::Census;
use crate::{Connection, Limits, Protocol, Tls};

/// Accepting fails when descriptors run out, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The first byte of a TLS handshake.
const HANDSHAKE_RECORD: u8 = 0x16;

/// Dropping it closes the socket, and ends the handshakes that are under way.
pub struct Listener {
    socket: TcpListener,
    tls: Tls,
    limits: Limits,
    census: Census,
    handshakes: JoinSet<(SocketAddr, io::Result<Connection>)>,
}

/// Without TLS, and with the default limits.
impl From<TcpListener> for Listener {
    fn from(socket: TcpListener) -> Self {
        Self::new(socket, Tls::default(), Limits::default())
    }
}

impl Listener {
    pub fn new(socket: TcpListener, tls: Tls, limits: Limits) -> Self {
        let (census, handshakes) = (Census::default(), JoinSet::new());
        Self { socket, tls, limits, census, handshakes }
    }

    /// The next connection that is within the limits and has passed its handshake.
    pub async fn accept(&mut self, protocol: Protocol) -> Connection {
        loop {
            tokio::select! {
                accepted = self.socket.accept() => match accepted {
                    Ok((socket, peer)) => self.greet(protocol, socket, peer),
                    Err(error) => {
                        note_refusal(protocol, None, error);
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
                Some(Ok((peer, outcome))) = self.handshakes.join_next() => match outcome {
                    Ok(connection) => return connection,
                    // A load balancer's check that the port is open.
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                    Err(error) => note_refusal(protocol, Some(peer), error),
                },
            }
        }
    }

    fn greet(&mut self, protocol: Protocol, socket: TcpStream, peer: SocketAddr) {
        let place = match self.census.admit(peer.ip(), &self.limits) {
            Ok(place) => place,
            Err(crowded) => {
                if protocol == Protocol::Http && !self.tls.secures(protocol) {
                    turn_away(socket, "429 Too Many Requests", &crowded.to_string());
                }
                return note_refusal(protocol, Some(peer), crowded);
            }
        };
        let (tls, patience) = (self.tls.clone(), self.limits.handshake_timeout);
        self.handshakes.spawn(async move {
            let shaken = timeout(patience.unwrap_or(Duration::MAX), shake(&tls, protocol, socket));
            let late = |_| Err(io::Error::other("its TLS handshake took too long"));
            let counted = |mut connection: Connection| {
                connection._place = Some(place);
                connection
            };
            (peer, shaken.await.unwrap_or_else(late).map(counted))
        });
    }
}

fn note_refusal(protocol: Protocol, peer: Option<SocketAddr>, error: impl Display) {
    let peer = peer.map(|peer| tracing::field::display(peer.ip()));
    tracing::warn!(?protocol, peer, %error, "refused a connection");
}

async fn shake(tls: &Tls, protocol: Protocol, socket: TcpStream) -> io::Result<Connection> {
    // Otherwise a frame of a log or a keystroke's echo waits for the one before to be acknowledged.
    socket.set_nodelay(true)?;
    let mut first = [HANDSHAKE_RECORD];
    if tls.secures(protocol) {
        socket.peek(&mut first).await?;
    }
    if first != [HANDSHAKE_RECORD] {
        if protocol == Protocol::Http {
            turn_away(socket, "400 Bad Request", "this agent speaks HTTPS: use https://");
        }
        return Err(io::Error::other("it does not speak TLS"));
    }
    tls.accept(protocol, socket).await
}

/// Answers in plain HTTP, as far as that takes no waiting.
fn turn_away(socket: TcpStream, status: &str, message: &str) {
    let Ok(mut socket) = socket.into_std() else { return };
    // Closing with a request unread would reset the connection.
    let _ = socket.read(&mut [0; 4096]);
    let length = message.len();
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n");
    let _ = socket.write_all(format!("{head}\r\n{message}").as_bytes());
}
