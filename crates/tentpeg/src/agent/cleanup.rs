//! `tentpeg agent -recover=cleanup`: a node alone, with no server and no API, that stops all its
//! work and exits.

use anyhow::{Context, Result};
use node::Node;

use super::config::Config;
use super::data_dir::DataDir;

/// A signal ends it at once. That is safe, as the next agent finishes any stop that has begun.
pub(super) async fn run(config: Config) -> Result<()> {
    let (node, data_dir) = start_alone(config)?;
    tracing::info!(data_dir = %data_dir.path().display(), "stopping every task");
    node.release_all().await?;
    tracing::info!("every task has stopped, and all that they held is released");
    Ok(())
}

/// The directory is claimed for as long as it is kept.
pub(super) fn start_alone(config: Config) -> Result<(Node, DataDir)> {
    let node = config.node.context("there is no node to clean up: the client is not enabled")?;
    let path =
        config.data_dir.context("name the node to clean up: set data_dir, or pass -data-dir")?;
    let data_dir = DataDir::claim(Some(&path))?;
    let node =
        node::Config { data_dir: data_dir.path().into(), restart_offline_after: None, ..node };
    let no_server = rpc::connect(Vec::new());
    Ok((Node::start(node, no_server).context("cannot start the node")?, data_dir))
}
