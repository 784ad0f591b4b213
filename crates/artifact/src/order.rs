//! What the agent and the fetcher tell each other, as lines of JSON. They are one program.

use std::path::PathBuf;

use model::Artifact;
use serde::{Deserialize, Serialize};

use crate::Config;

/// In the fetcher's directory: the artifact, once it is whole.
pub(crate) const RESULT: &str = "result";

/// It goes by standard input, since anyone can read a process's arguments.
#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub artifact: Artifact,
    pub config: Config,
    pub directory: PathBuf,
    /// `None` without root.
    pub user: Option<linux::Credentials>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Report {
    Progress(String),
    /// It is passed on at once, but only once.
    Warning(String),
    Done,
    Failed(String),
}
