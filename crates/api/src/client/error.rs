//! What can go wrong, and with which request.

use std::io::{self, Read};

use reqwest::StatusCode;

/// The most of an error's body that is shown. A proxy may answer with a whole web page.
const MAX_MESSAGE_BYTES: u64 = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the agent's address cannot be used: {reason} (expected http[s]://HOST:PORT or unix://PATH)"
    )]
    Address { reason: &'static str },
    #[error("the token holds characters that no token has")]
    Token,
    #[error(
        "the secret {key:?} cannot be sent in a header: it may hold no comma or control character, \
         nor a space at either end"
    )]
    Secret { key: String },
    #[error("{name:?} cannot be used as a name or an ID")]
    Name { name: String },
    #[error(transparent)]
    Tls(#[from] transport::Error),
    #[error("cannot set up an HTTP client")]
    Setup(#[source] reqwest::Error),
    #[error("cannot write the request as JSON")]
    Body(#[source] serde_json::Error),
    #[error("{cause}\n  (asked {address} for {request})")]
    Request { request: String, address: String, cause: Cause },
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Request { cause: Cause::Refused { status: 404, .. }, .. })
    }

    /// Whether the token does not allow it.
    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Request { cause: Cause::Refused { status: 403, .. }, .. })
    }

    /// Whether the agent could not reach the server or the node that the request is for.
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Request { cause: Cause::Refused { status: 503, .. }, .. })
    }

    /// Whether the agent or its server is not there at the moment.
    pub fn is_away(&self) -> bool {
        self.is_unavailable()
            || matches!(self, Self::Request { cause: Cause::NoAgent | Cause::Transport { .. }, .. })
    }

    /// Whether there was no agent to ask.
    pub fn is_no_agent(&self) -> bool {
        matches!(self, Self::Request { cause: Cause::NoAgent, .. })
    }
}

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(
        "no agent is listening. Start one with \"tentpeg dev\", or name yours with -address or NOMAD_ADDR"
    )]
    NoAgent,
    #[error("the connection to the agent failed: {reason}")]
    Transport { reason: String },
    #[error("{message}")]
    Refused { status: u16, message: String },
    #[error("the answer is not what an agent sends: {0}")]
    Malformed(serde_json::Error),
}

impl Cause {
    /// Only the innermost error says anything that the request and the address do not.
    fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let chain = std::iter::successors(Some(error), |error| error.source());
        let innermost = chain.last().unwrap_or(error);
        match innermost.downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) => Self::NoAgent,
            _ => Self::Transport { reason: with_advice(innermost.to_string()) },
        }
    }

    pub(super) fn refusal(status: StatusCode, body: impl Read) -> Self {
        let mut bytes = Vec::new();
        // The status alone still says something if the body is cut short.
        let _ = body.take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes);
        let message = match String::from_utf8_lossy(&bytes).trim() {
            "" => format!("the agent answered {status}"),
            message => message.to_owned(),
        };
        Self::Refused { status: status.as_u16(), message }
    }
}

/// TLS says what went wrong, but not which flag puts it right.
fn with_advice(reason: String) -> String {
    const ADVICE: [(&str, &str); 4] = [
        ("UnknownIssuer", "name the agent's authority with -ca-cert or NOMAD_CACERT"),
        ("not valid for name", "choose one with -tls-server-name or NOMAD_TLS_SERVER_NAME"),
        ("CertificateRequired", "give -client-cert and -client-key"),
        ("InvalidContentType", "the agent does not speak TLS, so use http://"),
    ];
    match ADVICE.iter().find(|(sign, _)| reason.contains(sign)) {
        Some((_, advice)) => format!("{reason}; {advice}"),
        None => reason,
    }
}

/// A request in progress, kept in order to name it in errors.
#[derive(Clone)]
pub(super) struct Asked {
    pub request: String,
    pub address: String,
}

impl Asked {
    /// The connection failed.
    pub fn broken(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        self.failed(Cause::transport(error))
    }

    pub fn failed(&self, cause: Cause) -> Error {
        Error::Request { request: self.request.clone(), address: self.address.clone(), cause }
    }
}
