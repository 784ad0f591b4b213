//! Why certificates cannot be used or made.

use std::fmt::Display;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    #[error("{name:?} is not a host name or an IP address")]
    Name { name: String },
    #[error("{0}")]
    Settings(&'static str),
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] tokio_rustls::rustls::Error),
    #[error("cannot make the certificate: {0}")]
    Issue(#[from] rcgen::Error),
}

impl Error {
    pub(crate) fn file(path: &Path, reason: impl Display) -> Self {
        Self::File { path: path.to_owned(), reason: reason.to_string() }
    }
}
