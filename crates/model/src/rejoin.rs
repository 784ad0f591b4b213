//! What an operator settles with `node rejoin`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{AllocId, ClusterId, NodeId};

/// What becomes of an allocation that the server never heard of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Keep,
    /// It is never taken back.
    Stop,
}

impl Fate {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Keep => "keep",
            Self::Stop => "stop",
        }
    }
}

/// Stored for a node only while it holds something.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejoin {
    pub node: NodeId,
    pub foreign: Option<Foreign>,
    /// By id, so that no order reaches later work. Each stays until its allocation is reported gone.
    pub fates: BTreeMap<AllocId, Fate>,
}

/// A node that asks to be let in, and belongs to another cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Foreign {
    pub cluster: ClusterId,
    /// What it runs, or may run again.
    pub work: BTreeSet<AllocId>,
    /// An operator has accepted it with that work, and it has yet to register as one of ours.
    pub is_invited: bool,
}

/// A node's allocations that the server does not know, each with any order about it.
pub type UnknownWork = BTreeMap<AllocId, Option<Fate>>;

/// What waits for an operator, and how it is settled.
pub fn rejoin_advice(
    node: NodeId,
    foreign: Option<&Foreign>,
    work: &UnknownWork,
) -> Option<String> {
    let rejoin = format!("`tentpeg node rejoin -keep|-stop {}`", node.short());
    match foreign {
        Some(Foreign { cluster, is_invited: true, .. }) => {
            Some(format!("it has been accepted, and has yet to leave cluster {cluster}"))
        }
        Some(Foreign { cluster, .. }) => Some(format!(
            "it belongs to cluster {cluster}: restore a snapshot of that, or move it with {rejoin}"
        )),
        None => (work.values().any(Option::is_none)).then(|| {
            format!("it has unknown allocations, which run on: settle them with {rejoin}")
        }),
    }
}
