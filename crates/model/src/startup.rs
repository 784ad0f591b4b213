//! What an agent found on its host when it started, and what has come of each thing.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{AllocId, JobId, NamespaceName, NodeId, Timestamp};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Startup {
    pub node: NodeId,
    pub started_at: Timestamp,
    /// When nothing was left in `waiting`.
    pub settled_at: Option<Timestamp>,
    /// The ledger had tasks running in an earlier boot.
    pub has_rebooted: bool,
    /// The host showed an earlier agent's work, and there was no ledger.
    pub has_lost_ledger: bool,
    /// What holds up the node as a whole.
    pub troubles: Vec<String>,
    pub adopted: Finds,
    /// The orphans.
    pub released: Finds,
    /// Tasks that had ended by themselves, or with the host.
    pub ended: Finds,
    pub waiting: Finds,
}

impl Startup {
    pub fn lists_mut(&mut self) -> [&mut Finds; 4] {
        [&mut self.adopted, &mut self.released, &mut self.ended, &mut self.waiting]
    }
}

/// The summary, in one sentence.
impl Display for Startup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.has_rebooted, self.has_lost_ledger) {
            (true, _) => "started after a reboot: ",
            (_, true) => "started with its ledger lost: ",
            _ => "started: ",
        })?;
        let lists = [
            ("adopted", &self.adopted),
            ("released", &self.released),
            ("saw the end of", &self.ended),
            ("has yet to settle", &self.waiting),
        ];
        let told = lists.into_iter().filter(|(_, finds)| finds.total() > 0);
        let told = told.map(|(verb, finds)| format!("{verb} {finds}"));
        let parts: Vec<_> = told.chain(self.troubles.iter().cloned()).collect();
        match parts.is_empty() {
            true => f.write_str("found nothing to adopt or release"),
            false => f.write_str(&parts.join("; ")),
        }
    }
}

/// The first few of some things, and a count of them all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finds {
    pub counts: BTreeMap<FindKind, usize>,
    pub listed: Vec<Find>,
}

impl Finds {
    pub const MAX_LISTED: usize = 100;

    pub fn push(&mut self, find: Find) {
        *self.counts.entry(find.kind).or_default() += 1;
        if self.listed.len() < Self::MAX_LISTED {
            self.listed.push(find);
        }
    }

    pub fn total(&self) -> usize {
        self.counts.values().sum()
    }
}

/// As in `2 tasks, 1 volume`.
impl Display for Finds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.counts.iter().map(|(kind, count)| counted(count, kind.name()));
        f.write_str(&each.collect::<Vec<_>>().join(", "))
    }
}

/// As in `1 task` or `2 tasks`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Find {
    pub kind: FindKind,
    pub alloc: Option<AllocId>,
    /// `None` if nothing says whose it is.
    pub namespace: Option<NamespaceName>,
    pub job: Option<JobId>,
    /// A task's name or a volume's id.
    pub name: String,
    /// What came of it, or what it waits for.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindKind {
    Task,
    Volume,
    Network,
    Image,
}

impl FindKind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Volume => "volume",
            Self::Network => "network",
            Self::Image => "image",
        }
    }
}
