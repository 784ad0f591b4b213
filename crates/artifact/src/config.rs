//! `client { artifact { ... } }`.

use std::time::Duration;

use linux::process::Opening;
use serde::{Deserialize, Serialize};

/// A limit of zero is none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    pub http_timeout: Duration,
    pub git_timeout: Duration,
    pub max_download_bytes: u64,
    pub max_unpacked_bytes: u64,
    pub max_unpacked_files: u64,
    /// If not, the fetcher reads all of the host that its user may.
    pub is_isolated: bool,
    pub extra_paths: Vec<Opening>,
    /// Those of the agent's environment that the fetcher gets.
    pub variables: Vec<String>,
}

/// Nomad's.
impl Default for Config {
    fn default() -> Self {
        Self {
            http_timeout: Duration::from_mins(30),
            git_timeout: Duration::from_mins(30),
            max_download_bytes: 100_000_000_000,
            max_unpacked_bytes: 100_000_000_000,
            max_unpacked_files: 4096,
            is_isolated: true,
            extra_paths: Vec::new(),
            variables: Vec::new(),
        }
    }
}
