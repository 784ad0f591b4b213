//! Docker's volume plugins, found and called with no Docker daemon.
//!
//! The protocol has no error codes, and a plugin may refuse a call that it has already carried out.
//! So a refusal is never taken at its word: it is settled by asking what the plugin has, and by
//! looking at the host.

mod address;
mod controller;
mod discovery;
mod exchange;
mod host;
mod mount;
mod tls;
mod watch;

use std::time::Duration;

pub use address::{Address, TlsConfig};
pub use controller::terms_on_first_use;
pub use discovery::{DIRECTORIES, Found, Plugins, scan};
use model::controller::CALL_DEADLINE;
pub use watch::Watcher;

/// Calls one plugin. Each request has a connection of its own, so a restart needs no notice.
#[derive(Debug, Clone)]
pub struct Client {
    address: Address,
    deadline: Duration,
}

impl Client {
    pub fn new(address: Address) -> Self {
        Self { address, deadline: CALL_DEADLINE }
    }

    /// For each method but a probe, with all the requests that it makes.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }
}
