//! The two ways into `alloc exec`: its websocket, and a terminal.

use std::fs::File;
use std::net::TcpStream;
use std::os::fd::OwnedFd;

use reqwest::Method;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::Value;
use tungstenite::client::IntoClientRequest;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::Agent;

/// A failure is the status that refused the upgrade.
pub fn connect(
    agent: &Agent,
    alloc: &str,
    query: &[(&str, &str)],
    origin: &str,
) -> Result<WebSocket<TcpStream>, u16> {
    let route = agent.request(Method::GET, &format!("client/allocation/{alloc}/exec"));
    let url = route.query(query).build().unwrap().url().as_str().replacen("http", "ws", 1);
    let mut request = url.into_client_request().unwrap();
    request.headers_mut().insert("origin", origin.parse().unwrap());
    let connection = TcpStream::connect(("127.0.0.1", agent.port)).unwrap();
    connection.set_read_timeout(Some(testkit::PATIENCE)).unwrap();
    match tungstenite::client(request, connection) {
        Ok((socket, _)) => Ok(socket),
        Err(HandshakeError::Failure(tungstenite::Error::Http(answer))) => {
            Err(answer.status().into())
        }
        Err(error) => panic!("{error}"),
    }
}

/// Sends `messages`, and returns all that comes back, with the reason for the close last.
pub fn converse(mut socket: WebSocket<TcpStream>, messages: &[Value]) -> Vec<Value> {
    messages.iter().for_each(|message| socket.send(message.to_string().into()).unwrap());
    let mut answers = Vec::new();
    loop {
        match socket.read().unwrap() {
            Message::Close(frame) => {
                answers.push(frame.unwrap().reason.as_str().into());
                return answers;
            }
            message => answers.push(serde_json::from_slice(&message.into_data()).unwrap()),
        }
    }
}

/// The side that a person types on, and the side that a program is given.
pub fn open_terminal() -> (File, OwnedFd) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let keyboard = File::from(openpt(flags).unwrap());
    unlockpt(&keyboard).unwrap();
    let terminal = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
    (keyboard, terminal)
}
