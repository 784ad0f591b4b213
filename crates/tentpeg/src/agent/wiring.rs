//! Starts an agent's parts, joins them to each other, and stops them.

use std::net::SocketAddr;

use anyhow::{Result, bail};

use super::Config;

pub(super) struct Agent {
    http_address: SocketAddr,
}

impl Agent {
    pub(super) fn start(_config: Config) -> Result<Self> {
        bail!("this build has no node and no HTTP API to start")
    }

    pub(super) fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    pub(super) fn limitations(&self) -> Vec<String> {
        Vec::new()
    }

    pub(super) async fn node_ready(&self) -> Result<()> {
        Ok(())
    }

    pub(super) async fn halted(&self) {}

    pub(super) async fn stop(self) -> Result<()> {
        Ok(())
    }
}
