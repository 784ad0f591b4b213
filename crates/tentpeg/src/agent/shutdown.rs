//! `tentpeg agent -recover=shutdown`: stops the node's work in order, for a host that is going down.
//!
//! It is a whole agent meanwhile, so that services leave the catalog, leases are renewed, and tasks
//! have their API and DNS to the last.

use anyhow::Result;

use super::cleanup::start_alone;
use super::config::{Config, ControlPlane};
use super::wiring::Agent;

/// A signal ends it at once. That is safe, as the next agent finishes any stop that has begun.
pub(super) async fn run(config: Config) -> Result<()> {
    if config.node.is_none() {
        tracing::info!("the client is not enabled, so there is no task to stop");
        return Ok(());
    }
    tracing::info!("stopping every task until the node is back");
    match start_agent(&config) {
        Some(agent) => agent.suspend().await?,
        None => {
            let (node, _data_dir) = start_alone(config)?;
            node.suspend_all().await?;
        }
    }
    tracing::info!("every task has stopped, and every volume is unmounted");
    Ok(())
}

/// `None` if there is no server to tell, or if no agent can start, which may be why the host is
/// being rebooted.
fn start_agent(config: &Config) -> Option<Agent> {
    if matches!(&config.control_plane, ControlPlane::Remote { servers } if servers.is_empty()) {
        return None;
    }
    let warn = |error: &anyhow::Error| {
        tracing::warn!(error = format!("{error:#}"), "going on with no server and no API");
    };
    Agent::start(config.clone()).inspect_err(warn).ok()
}
