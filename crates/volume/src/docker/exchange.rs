//! The requests that one method of the client makes, under one deadline.

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_util::rt::TokioIo;
use model::controller::{Code, Fault};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::{Address, tls};
use crate::limits::{MAX_ANSWER_BYTES, bad_answer};
use crate::redact::Confidences;
use crate::socket;

const MEDIA_TYPE: &str = "application/vnd.docker.plugins.v1+json";

/// The fields of all replies. Go writes `null` for an empty list, and reads names in any case.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Reply {
    #[serde(alias = "err")]
    err: Option<String>,
    #[serde(alias = "implements")]
    pub implements: Option<Vec<String>>,
    #[serde(alias = "capabilities")]
    pub capabilities: Option<Capabilities>,
    #[serde(alias = "mountpoint", alias = "MountPoint")]
    pub mountpoint: Option<PathBuf>,
    #[serde(alias = "volume")]
    pub volume: Option<Volume>,
    #[serde(alias = "volumes")]
    pub volumes: Option<Vec<Volume>>,
}

#[derive(Deserialize)]
pub(super) struct Capabilities {
    #[serde(rename = "Scope", alias = "scope")]
    pub scope: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Volume {
    #[serde(alias = "name")]
    pub name: String,
    #[serde(alias = "mountpoint", alias = "MountPoint")]
    pub mountpoint: Option<PathBuf>,
}

/// The plugin answered, and said no. What that means is for the caller to find out.
pub(super) struct Refusal {
    /// It may have no such method.
    pub is_404: bool,
    message: String,
}

impl Refusal {
    pub fn into_fault(self, code: Code) -> Fault {
        Fault::new(code, self.message)
    }
}

pub(super) type Outcome = Result<Reply, Refusal>;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) struct Exchange<'a> {
    pub address: &'a Address,
    allowed: Duration,
    pub deadline: Instant,
    confidences: Confidences,
    has_sent: bool,
    /// The process that listens, if it is one of this host's.
    pub peer: Option<u32>,
}

impl<'a> Exchange<'a> {
    pub fn new(address: &'a Address, allowed: Duration, confidences: Confidences) -> Self {
        let deadline = Instant::now() + allowed;
        Self { address, allowed, deadline, confidences, has_sent: false, peer: None }
    }

    /// A fault means that there was no answer, or none that makes sense.
    pub async fn post(&mut self, method: &str, body: Value) -> Result<Outcome, Fault> {
        let connected = timeout_at(self.deadline, self.connect()).await;
        let connected = connected.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        let stream = connected.map_err(|cause| {
            let code = if self.has_sent { Code::Unavailable } else { Code::NotSent };
            Fault::new(code, format!("cannot connect to {}: {cause}", self.address))
        })?;
        self.has_sent = true;
        match timeout_at(self.deadline, self.send(stream, method, body)).await {
            Ok(Ok((status, body))) => self.read(method, status, &body),
            Ok(Err(cause)) if cause.is::<LengthLimitError>() => {
                Err(bad_answer(format!("to {method} is longer than {MAX_ANSWER_BYTES} bytes")))
            }
            Ok(Err(cause)) => {
                let cause = cause.source().unwrap_or(&*cause);
                Err(Fault::new(Code::Unavailable, format!("{method} was cut off: {cause}")))
            }
            Err(_) => {
                let message = format!("{method} got no answer within {:?}", self.allowed);
                Err(Fault::new(Code::TimedOut, message))
            }
        }
    }

    /// `None` only if the plugin has no such volume. A refused Get could mean anything, so the list
    /// decides.
    pub async fn look_up(&mut self, name: &str) -> Result<Option<Volume>, Fault> {
        let got = self.post("VolumeDriver.Get", json!({ "Name": name })).await?;
        if let Ok(Reply { volume: Some(volume), .. }) = got {
            return Ok(Some(volume));
        }
        match self.post("VolumeDriver.List", json!({})).await? {
            Ok(list) => Ok(list.volumes.into_iter().flatten().find(|volume| volume.name == name)),
            Err(refusal) if refusal.is_404 => Ok(None),
            Err(refusal) => Err(refusal.into_fault(Code::Internal)),
        }
    }

    async fn connect(&mut self) -> io::Result<Box<dyn Stream>> {
        match self.address {
            Address::Unix(path) => {
                let stream = socket::connect(path).await?;
                // It is zero for a process outside our pid namespace.
                let pid = stream.peer_cred()?.pid().filter(|pid| *pid > 0);
                self.peer = pid.map(i32::unsigned_abs);
                Ok(Box::new(stream))
            }
            Address::Tcp { host, port, tls } => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                Ok(match tls {
                    Some(config) => Box::new(tls::secure(stream, host, config).await?),
                    None => Box::new(stream),
                })
            }
        }
    }

    async fn send(
        &self,
        stream: Box<dyn Stream>,
        method: &str,
        body: Value,
    ) -> Result<(StatusCode, Bytes), Box<dyn Error + Send + Sync>> {
        let body = if body.is_null() { Bytes::new() } else { body.to_string().into() };
        let request = Request::post(format!("/{method}"))
            .header(HOST, self.address.authority())
            .header(ACCEPT, MEDIA_TYPE)
            .header(CONTENT_TYPE, MEDIA_TYPE)
            .body(Full::new(body))?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let answer = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok((head.status, Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes()))
        };
        // The connection ends once the sender is dropped, and its errors reach the answer.
        tokio::join!(answer, connection).0
    }

    fn read(&self, method: &str, status: StatusCode, body: &[u8]) -> Result<Outcome, Fault> {
        let parsed = match body.trim_ascii() {
            b"" | b"null" => Ok(Reply::default()),
            body => serde_json::from_slice::<Reply>(body),
        };
        let reason = match parsed {
            Ok(Reply { err: Some(reason), .. }) if !reason.is_empty() => reason,
            Ok(reply) if status == StatusCode::OK => return Ok(Ok(reply)),
            Err(error) if status == StatusCode::OK => {
                let error = self.confidences.redact(&error.to_string());
                return Err(bad_answer(format!("to {method} cannot be read: {error}")));
            }
            _ => format!("{status}: {}", String::from_utf8_lossy(body)),
        };
        let message = format!("{method} failed: {}", self.confidences.redact(&reason));
        Ok(Err(Refusal { is_404: status == StatusCode::NOT_FOUND, message }))
    }
}
