//! An image that is whole on this node.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    /// The digest of its configuration.
    pub id: String,
    /// Directories in overlayfs's format, the lowest first. None is there twice.
    pub layers: Vec<PathBuf>,
    pub config: ImageConfig,
}

/// How an image asks to be run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageConfig {
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    /// `NAME=VALUE`
    pub env: Vec<String>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    pub stop_signal: Option<String>,
    /// Where it keeps data, which must be writable even if its root is not.
    pub volumes: Vec<String>,
}
