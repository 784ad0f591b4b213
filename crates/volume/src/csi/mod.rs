//! The Container Storage Interface, version 1.

mod answer;
mod controller;
mod exchange;
mod node;
mod probe;
mod request;
pub mod wire;

use std::path::{Path, PathBuf};
use std::time::Duration;

use model::controller::CALL_DEADLINE;

/// Calls the plugin at one socket.
///
/// Each call has a connection of its own. So a plugin that restarts needs no notice, an idle one
/// costs nothing, and a failure to connect proves that the call was not sent.
#[derive(Debug, Clone)]
pub struct Client {
    socket: PathBuf,
    deadline: Duration,
}

impl Client {
    /// The socket need not exist yet.
    pub fn new(socket: impl Into<PathBuf>) -> Self {
        Self { socket: socket.into(), deadline: CALL_DEADLINE }
    }

    /// For each call but a probe.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }
}
