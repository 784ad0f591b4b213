//! Why an image could not be had.

use std::fmt::Display;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Digest, archive, layer};

const MAX_QUOTED_CHARS: usize = 200;

pub(crate) type Result<T> = std::result::Result<T, PullError>;

/// None holds a credential, or more of a URL than its host. It is plain data, so that all who wait
/// on one pull can be given it.
#[derive(Debug, Clone, thiserror::Error)]
pub enum PullError {
    #[error("{registry} does not have {what}{said}")]
    NotFound { registry: String, what: String, said: Remark },
    #[error("{registry} refused {who}{said}")]
    Refused { registry: String, who: String, said: Remark },
    #[error("cannot get the credentials for {registry}: {cause}")]
    Credentials { registry: String, cause: String },
    #[error("wrong digest: {what} should be {expected}, but is {actual}")]
    WrongDigest { what: &'static str, expected: Digest, actual: String },
    #[error("wrong platform: it is built for {offered}, and this node is {wanted}")]
    WrongPlatform { offered: String, wanted: String },
    #[error("{what} is not usable: {cause}")]
    Unusable { what: String, cause: String },
    #[error("cannot reach {host}: {cause}")]
    Unreachable { host: String, cause: String },
    #[error("{host} does not speak TLS; plain HTTP needs `insecure = true` in its registry block")]
    NotTls { host: String },
    #[error("cannot set up TLS with {host}: {cause}")]
    Tls { host: String, cause: String },
    #[error("{host} answered {status}{said}")]
    Status { host: String, status: http::StatusCode, said: Remark, wait: Option<Duration> },
    #[error("the disk is full: cannot write {}", path.display())]
    DiskFull { path: PathBuf },
    #[error("{0}")]
    System(String),
    #[error("it timed out after {0:?}")]
    TimedOut(Duration),
    #[error("it is no longer wanted")]
    Cancelled,
}

impl PullError {
    /// Whether a later try could do better, with nothing changed by anyone.
    pub fn may_pass(&self) -> bool {
        self.is_of_this_node()
            || self.is_passing_fault()
            || matches!(self, Self::Credentials { .. })
    }

    /// Whether the same request is worth sending again at once.
    pub(crate) fn is_passing_fault(&self) -> bool {
        match self {
            Self::Unreachable { .. } => true,
            Self::Status { status, .. } => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 429)
            }
            _ => false,
        }
    }

    /// Whether no other registry would do better.
    pub(crate) fn is_of_this_node(&self) -> bool {
        self.is_interruption() || matches!(self, Self::DiskFull { .. } | Self::System(_))
    }

    /// Whether it says nothing of the image, only of the one who asked.
    pub(crate) fn is_interruption(&self) -> bool {
        matches!(self, Self::TimedOut(_) | Self::Cancelled)
    }

    pub(crate) fn unusable(what: impl Display, cause: impl Display) -> Self {
        Self::Unusable { what: what.to_string(), cause: quoted(&cause.to_string()) }
    }

    pub(crate) fn of_layer(digest: &Digest, error: layer::Error) -> Self {
        match error {
            layer::Error::DiskFull { path, .. } => Self::DiskFull { path },
            error if error.may_pass() => Self::System(error.to_string()),
            error => Self::unusable(format!("layer {digest}"), error),
        }
    }
}

impl From<linux::Error> for PullError {
    fn from(error: linux::Error) -> Self {
        match error.cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                Self::DiskFull { path: error.path }
            }
            _ => Self::System(error.to_string()),
        }
    }
}

impl From<archive::Error> for PullError {
    fn from(error: archive::Error) -> Self {
        match error {
            archive::Error::Tar(layer::Error::DiskFull { path, .. }) => Self::DiskFull { path },
            error if error.may_pass() => Self::System(error.to_string()),
            error => Self::unusable("the file to load", error),
        }
    }
}

/// What a registry gave as its reason, if anything. It shows in brackets.
#[derive(Debug, Clone, Default)]
pub struct Remark(pub(crate) Option<String>);

impl Display for Remark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|text| write!(f, " ({})", quoted(text)))
    }
}

/// A stranger's text, made fit for one line of an event.
pub(crate) fn quoted(text: &str) -> String {
    let plain = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line = String::from_iter(plain.clone().take(MAX_QUOTED_CHARS));
    line.extend(plain.skip(MAX_QUOTED_CHARS).take(1).map(|_| '…'));
    line
}

pub(crate) fn verify(what: &'static str, expected: &Digest, content: &[u8]) -> Result<()> {
    let mut hasher = expected.hasher();
    hasher.update(content);
    compare(what, expected, hasher.finish().as_str())
}

pub(crate) fn compare(what: &'static str, expected: &Digest, actual: &str) -> Result<()> {
    if expected.as_str() == actual {
        return Ok(());
    }
    Err(PullError::WrongDigest { what, expected: expected.clone(), actual: actual.to_owned() })
}
