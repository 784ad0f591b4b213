//! One allocation on the node: what is known of it, and how far it has come.

mod assignment;
mod circumstances;
pub(crate) mod fixture;
mod goals;
pub(crate) mod lifecycle;
mod plan;
mod probation;

use std::collections::BTreeMap;
use std::sync::Arc;

use model::{Grant, Slot, Stop, TaskName, TaskState, Uptime};

pub(crate) use self::circumstances::{Circumstances, Leave, Plan};
use self::fixture::Fixtures;
use self::probation::Trial;
use crate::attempt::Attempt;
use crate::services::Services;
use crate::task::Watch;
use crate::templates::Turn;
use crate::{Note, Record, Work};

#[derive(Debug, Default)]
pub(crate) struct Alloc {
    /// `None` for what was found on the host and has no record, until the server names it.
    pub known: Option<Known>,
    pub wanted: Wanted,
    pub tasks: BTreeMap<TaskName, Watch>,
    pub fixtures: Fixtures,
    pub turn: Turn,
    /// The revision of its status that the server is known to have.
    pub confirmed: Option<u64>,
    pub removal: Removal,
    /// The server has listed it in this session.
    pub is_listed: bool,
    /// Neither the ledger, the inventory nor this agent's first assignment had it, so no mark that
    /// an earlier agent left is its own.
    pub is_new: bool,
    /// The order to stop a storage plugin, while that still has users.
    pub put_off_stop: Option<Stop>,
    /// What the server still needs its plugin for.
    pub needed_by: Option<String>,
    /// A copy that the server does not know may run on another node, until its lease runs out.
    pub may_have_twin: bool,
    pub trial: Option<Trial>,
    pub services: Services,
}

#[derive(Debug)]
pub(crate) struct Known {
    pub record: Record,
    pub work: Arc<Work>,
}

/// What the server has said of an allocation since this agent started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Wanted {
    #[default]
    NotHeard,
    /// To be run or stopped, as its record says.
    Assigned,
    /// The server knows it to have ended.
    Ended,
    /// The server has answered, and never heard of it. That is no order to stop.
    Unlisted,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Removal {
    #[default]
    NotAsked,
    Due,
    UnderWay,
    Failed {
        retry_at: Uptime,
        error: String,
    },
    Done,
}

impl Alloc {
    pub fn record(&self) -> Option<&Record> {
        self.known.as_ref().map(|known| &known.record)
    }

    /// Makes sure that an attempt which the host or a record mentions gets looked at.
    pub fn track(&mut self, task: &TaskName, number: u32) {
        let attempts = &mut self.tasks.entry(task.clone()).or_default().attempts;
        attempts.entry(number).or_insert_with(Attempt::found);
    }

    pub fn track_open_attempts(&mut self) {
        let open = self.record().map(|record| record.open.clone()).unwrap_or_default();
        for (task, open) in &open {
            self.track(task, open.number);
        }
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.tasks.values().flat_map(|watch| watch.attempts.values())
    }

    pub fn is_observed(&self) -> bool {
        self.attempts().all(|attempt| attempt.seen().is_some())
    }

    /// A record may be out of date until the host has been looked at. An old one may even show an end
    /// while the allocation runs again, which a restore can bring about.
    pub fn is_true_to_host(&self) -> bool {
        let shows_end = self.record().is_some_and(|record| record.status.phase.has_ended());
        self.is_observed() && (!shows_end || self.has_ended())
    }

    /// Whether its processes and cgroups are proven gone. Its fixtures may be left.
    pub fn holds_nothing(&self) -> bool {
        self.tasks.values().all(Watch::holds_nothing)
    }

    /// Whether nothing of it runs or will run, so that what its tasks shared can go.
    pub fn is_over(&self) -> bool {
        let is_finished = |record: &Record| {
            record.status.phase.has_ended()
                || record.status.tasks.values().all(|task| task.state == TaskState::Dead)
        };
        self.holds_nothing()
            && (self.record().map_or(self.wanted != Wanted::NotHeard, is_finished)
                || (self.wanted == Wanted::Unlisted && !self.is_supervised()))
    }

    pub fn is_supervised(&self) -> bool {
        self.tasks.values().any(|watch| watch.supervised)
    }

    pub fn has_ended(&self) -> bool {
        self.holds_nothing()
            && !self.fixtures.holds_up_end()
            && match self.record() {
                Some(record) => record.status.phase.has_ended(),
                None => self.wanted != Wanted::NotHeard,
            }
    }

    /// Whether something of it runs or holds a port, or may run again without a word from the server.
    pub fn is_active(&self) -> bool {
        !self.holds_nothing() || self.is_under_way()
    }

    /// Whether it is active by more than attempts that were found dead. Those give it no right to
    /// its slot: a restored server names attempts that ended before its successor began.
    pub fn is_under_way(&self) -> bool {
        self.attempts().any(Attempt::is_in_hand)
            || self.fixtures.holds_up_end()
            || (!self.has_ended() && self.is_supervised())
    }

    /// Whether its slot is free. An end that the server has not heard of could be lost with the
    /// node's records, and the allocation would then go on where it left off.
    pub fn has_left_slot(&self) -> bool {
        self.has_ended() && self.is_reported()
    }

    /// Whether only its directory and its pins are left, and nothing will start in it.
    pub fn is_collectable(&self) -> bool {
        self.has_ended() || (self.wanted == Wanted::Unlisted && !self.is_active())
    }

    /// Whether a successor may want its ephemeral disk. The server forgets it only once none can.
    pub fn keeps_disk(&self) -> bool {
        let Some(Known { record, work }) = &self.known else { return false };
        let is_carried = work.group().is_some_and(|it| it.disk_carry != model::DiskCarry::Nowhere);
        // A service that a cleanup has ended is complete too, and is replaced.
        let has_finished = work.job.spec.kind.runs_to_completion()
            && record.stop.is_none()
            && record.status.phase == model::Phase::Complete;
        is_carried && !has_finished && (self.is_listed || self.wanted == Wanted::NotHeard)
    }

    /// Whether the server needs nothing more from this node about it, as things stand.
    pub fn is_reported(&self) -> bool {
        match (self.wanted, self.record()) {
            (Wanted::NotHeard, _) => false,
            (Wanted::Assigned, Some(record)) => self.confirmed == Some(record.status.revision),
            _ => true,
        }
    }

    fn note(&self) -> Option<&Note> {
        self.attempts().find_map(Attempt::note)
    }

    pub fn slot(&self) -> Option<&Slot> {
        self.record().map(|record| &record.slot).or_else(|| Some(&self.note()?.slot))
    }

    pub fn grant(&self) -> Option<&Arc<Grant>> {
        self.record().map(|record| &record.grant).or_else(|| Some(&self.note()?.grant))
    }
}
