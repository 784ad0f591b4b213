//! The record of every call, in order of arrival.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;

use model::controller::Code;
use serde::{Deserialize, Serialize};

use crate::state::Store;

/// Docker's Activate is `Probe`, its Remove `Delete`, and its Get `Validate`. Its Mount and Unmount
/// are `Publish` and `Unpublish`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Method {
    Probe,
    Create,
    Validate,
    Delete,
    Attach,
    Detach,
    Expand,
    CreateSnapshot,
    DeleteSnapshot,
    ListVolumes,
    ListSnapshots,
    Capacity,
    Stage,
    Unstage,
    Publish,
    Unpublish,
    Grow,
    /// Docker's alone.
    Path,
}

impl Method {
    pub(crate) fn is_for_node(self) -> bool {
        use Method::*;
        matches!(self, Stage | Unstage | Publish | Unpublish | Grow | Path)
    }

    pub(crate) fn is_read_only(self) -> bool {
        use Method::*;
        matches!(self, Probe | Validate | ListVolumes | ListSnapshots | Capacity | Path)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub method: Method,
    /// Its name, if the call is about one.
    pub volume: String,
    /// The node whose instance got the call.
    pub node: String,
    /// The node to attach to, the staging path, the target, Docker's ID or the snapshot's name.
    pub place: String,
    /// `None` while it is under way, and for ever if its instance was killed meanwhile.
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Failed(Code),
    Violation,
}

#[derive(Serialize, Deserialize)]
enum Line {
    Began(u64, Call),
    Ended(u64, Outcome),
}

/// Whoever writes holds the store's lock.
impl Store {
    /// Returns the call's number.
    pub fn note_arrival(&self, call: &Call) -> u64 {
        let number = fs::metadata(self.0.join("journal")).map_or(0, |journal| journal.len());
        self.append(&Line::Began(number, call.clone()));
        number
    }

    pub fn note_outcome(&self, number: u64, outcome: Outcome) {
        self.append(&Line::Ended(number, outcome));
    }

    fn append(&self, line: &Line) {
        // Beginning with the newline keeps a line that a power cut has torn from spoiling the next.
        let line = format!("\n{}", serde_json::to_string(line).unwrap());
        let journal = File::options().create(true).append(true).open(self.0.join("journal"));
        journal.unwrap().write_all(line.as_bytes()).unwrap();
    }

    pub fn calls(&self) -> Vec<Call> {
        let journal = fs::read(self.0.join("journal")).unwrap_or_default();
        let mut calls = BTreeMap::new();
        for line in journal.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice) {
            match line {
                Line::Began(number, call) => drop(calls.insert(number, call)),
                Line::Ended(number, outcome) => {
                    calls.entry(number).and_modify(|call: &mut Call| call.outcome = Some(outcome));
                }
            }
        }
        calls.into_values().collect()
    }
}
