//! The websocket of a command that runs inside a task.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};

use model::call::Input;
use reqwest::Method;
use serde_json::json;
use transport::client::Connector;
use tungstenite::client::IntoClientRequest;
use tungstenite::protocol::Role;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::error::Asked;
use super::{Address, Cause, Client, Error, Route, TOKEN_HEADER};
use crate::{ExecInput, ExecOutput, ExecStream, TerminalSize};

/// What a command did.
#[derive(Debug, PartialEq, Eq)]
pub enum ExecEvent {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// The last event.
    Exited {
        code: i32,
    },
}

impl Client {
    /// Starts a command. The halves belong on two threads, so that neither direction stalls the other.
    pub fn exec(
        &self,
        alloc_id: &str,
        task: &str,
        command: &[String],
        tty: bool,
    ) -> Result<(ExecSender, ExecReceiver), Error> {
        let route = Route::<()>::new(&["client", "allocation", alloc_id, "exec"])
            .with("task", task)
            .with("tty", tty)
            .with("command", json!(command));
        let asked = self.asked(&Method::GET, &route.target);
        let mut request = self
            .url("ws", &route.target)?
            .into_client_request()
            .map_err(|error| asked.broken(&error))?;
        if let Some(token) = &self.token {
            request.headers_mut().insert(TOKEN_HEADER, token.clone());
        }
        let socket =
            Socket::connect(&self.address, &self.tls).map_err(|error| asked.broken(&error))?;
        let writing_half =
            Socket { reader: Box::new(io::empty()), writer: Arc::clone(&socket.writer) };
        let (reading, _) = tungstenite::client(request, socket).map_err(|error| match error {
            HandshakeError::Failure(tungstenite::Error::Http(response)) => {
                let body = response.body().as_deref().unwrap_or_default();
                asked.failed(Cause::refusal(response.status(), body))
            }
            error => asked.failed(Cause::Transport { reason: error.to_string() }),
        })?;
        let writing = WebSocket::from_raw_socket(writing_half, Role::Client, None);
        Ok((
            ExecSender { socket: writing, asked: asked.clone() },
            ExecReceiver { socket: reading, asked },
        ))
    }
}

/// The way to a command's input.
pub struct ExecSender {
    socket: WebSocket<Socket>,
    asked: Asked,
}

impl ExecSender {
    pub fn send(&mut self, input: Input) -> Result<(), Error> {
        let mut frame = ExecInput::default();
        match input {
            Input::Stdin(data) => frame.stdin = Some(ExecStream { data: Some(data), close: false }),
            Input::CloseStdin => frame.stdin = Some(ExecStream { data: None, close: true }),
            Input::Resize { rows, columns } => {
                frame.tty_size = Some(TerminalSize { height: rows, width: columns })
            }
        }
        self.send_frame(&frame)
    }

    /// Keeps proxies from closing an idle connection.
    pub fn heartbeat(&mut self) -> Result<(), Error> {
        self.send_frame(&ExecInput::default())
    }

    fn send_frame(&mut self, frame: &ExecInput) -> Result<(), Error> {
        self.socket
            .send(Message::text(json!(frame).to_string()))
            .map_err(|error| self.asked.broken(&error))
    }
}

/// The way from a command's output.
pub struct ExecReceiver {
    socket: WebSocket<Socket>,
    asked: Asked,
}

impl ExecReceiver {
    /// Waits for the next event. It is an error for the connection to end before the command.
    pub fn receive(&mut self) -> Result<ExecEvent, Error> {
        loop {
            let json = match self.socket.read().map_err(|error| self.asked.broken(&error))? {
                message @ (Message::Text(_) | Message::Binary(_)) => message.into_data(),
                Message::Close(frame) => {
                    let reason = frame
                        .map(|frame| frame.reason.to_string())
                        .filter(|reason| !reason.is_empty());
                    let message = reason
                        .unwrap_or_else(|| "the agent hung up before the command ended".to_owned());
                    return Err(self.asked.failed(Cause::Refused { status: 101, message }));
                }
                _ => continue,
            };
            let frame: ExecOutput = serde_json::from_slice(&json)
                .map_err(|error| self.asked.failed(Cause::Malformed(error)))?;
            let bytes = |stream: Option<ExecStream>| Some(stream?.data?.0);
            if let Some(bytes) = bytes(frame.stdout) {
                return Ok(ExecEvent::Stdout(bytes));
            } else if let Some(bytes) = bytes(frame.stderr) {
                return Ok(ExecEvent::Stderr(bytes));
            } else if frame.exited {
                return Ok(ExecEvent::Exited { code: frame.result.unwrap_or_default().exit_code });
            }
        }
    }
}

/// A connection that two websockets write to, each a whole buffer of frames at a time.
struct Socket {
    reader: Box<dyn Read + Send>,
    writer: Arc<Mutex<dyn Write + Send>>,
}

impl Socket {
    fn connect(address: &Address, connector: &Connector) -> io::Result<Self> {
        match address {
            Address::Tcp { host, tls, .. } => {
                let stream = TcpStream::connect(address.authority())?;
                // Each key press is a packet of its own.
                stream.set_nodelay(true)?;
                if *tls {
                    let (reader, writer) = connector.secure(host, stream)?;
                    return Ok(Self::new(reader, writer));
                }
                Ok(Self::new(stream.try_clone()?, stream))
            }
            Address::Unix(path) => {
                let stream = UnixStream::connect(path)?;
                Ok(Self::new(stream.try_clone()?, stream))
            }
        }
    }

    fn new(reader: impl Read + Send + 'static, writer: impl Write + Send + 'static) -> Self {
        Self { reader: Box::new(reader), writer: Arc::new(Mutex::new(writer)) }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner).write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
