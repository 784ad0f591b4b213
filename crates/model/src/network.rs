//! Which network a group's tasks are on.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::is_default;
use crate::setting::is_plain_name;

/// A group's `network` block, less its ports. Its strings may hold `${...}` references.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupNetwork {
    pub mode: NetworkMode,
    #[serde(skip_serializing_if = "is_default")]
    pub hostname: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub dns: Dns,
    #[serde(skip_serializing_if = "is_default")]
    pub cni_args: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NetworkMode {
    #[default]
    Host,
    /// A namespace with loopback alone.
    None,
    Bridge,
    /// A network that the node's CNI configuration names.
    Cni(String),
}

impl NetworkMode {
    /// The reverse of its `Display`. A CNI network's name is held to the rule of CNI.
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix("cni/") {
            Some(name) => is_plain_name(name).then(|| Self::Cni(name.to_owned())),
            None => [Self::Host, Self::None, Self::Bridge]
                .into_iter()
                .find(|mode| mode.to_string() == text),
        }
    }
}

impl Display for NetworkMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("host"),
            Self::None => f.write_str("none"),
            Self::Bridge => f.write_str("bridge"),
            Self::Cni(name) => write!(f, "cni/{name}"),
        }
    }
}

/// What goes in a task's `resolv.conf`. An empty list keeps the host's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dns {
    pub servers: Vec<String>,
    pub searches: Vec<String>,
    pub options: Vec<String>,
}
