//! The node as each allocation knows it. That stays as it was when the allocation came, or a new
//! name, `meta` or denylist would rewrite a running task's templates, and so restart it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use keeper::RunDir;
use model::{AllocId, NodeInfo};
use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::records::notes;
use crate::{Config, lock};

const NOTE: &str = "descriptions";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Description {
    pub info: Arc<NodeInfo>,
    pub region: String,
    pub denials: Denials,
}

/// The patterns for variables that tasks do not get.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Denials {
    pub env_denylist: Vec<String>,
    pub denied_envvars: Vec<String>,
}

impl Description {
    pub fn new(info: Arc<NodeInfo>, config: &Config) -> Self {
        let denials = Denials {
            env_denylist: config.env_denylist.clone(),
            denied_envvars: config.raw_exec.denied_envvars.clone(),
        };
        Self { info, region: config.region.clone(), denials }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct History {
    current: Arc<Description>,
    /// Each with the allocations that came while it was current.
    earlier: Vec<(Arc<Description>, BTreeSet<AllocId>)>,
}

pub(crate) struct Descriptions {
    layout: Layout,
    history: Mutex<History>,
}

impl Descriptions {
    pub fn open(layout: &Layout, current: Description) -> Self {
        let current = Arc::new(current);
        let first = || History { current: current.clone(), earlier: Vec::new() };
        let history = Mutex::new(notes::read(&layout.run_dir, NOTE).unwrap_or_else(first));
        let descriptions = Self { layout: layout.clone(), history };
        descriptions.replace(current);
        descriptions
    }

    pub fn current(&self) -> Arc<Description> {
        lock(&self.history).current.clone()
    }

    /// It does no I/O.
    pub fn of(&self, alloc: AllocId) -> Arc<Description> {
        let history = lock(&self.history);
        let earlier = history.earlier.iter().find(|(_, allocs)| allocs.contains(&alloc));
        earlier.map_or(&history.current, |(description, _)| description).clone()
    }

    /// For the allocations that come from now on. One call at a time.
    pub fn replace(&self, next: Arc<Description>) {
        let History { current, mut earlier } = lock(&self.history).clone();
        // With no change, a start must not wait for a listing: that is the inventory's work.
        match (current != next).then(|| RunDir::new(&self.layout.run_dir).allocs()) {
            None => {}
            Some(Ok(mut present)) => {
                for (_, allocs) in &mut earlier {
                    allocs.retain(|alloc| present.remove(alloc));
                }
                earlier.push((current, present));
                earlier.retain(|(_, allocs)| !allocs.is_empty());
            }
            Some(Err(error)) => {
                tracing::warn!(%error, "running tasks will see the node's new settings");
            }
        }
        let history = History { current: next, earlier };
        notes::write(&self.layout.run_dir, NOTE, &history);
        *lock(&self.history) = history;
    }
}
