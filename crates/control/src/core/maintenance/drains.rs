//! Empties draining nodes, one wave of allocations after another.
//!
//! A draining node gets nothing new, so each wave is listed once, and later looks are only at the
//! heads of those lists. The lists are not stored: a new leader makes them again.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use model::{
    AllocId, Allocation, Drain, GroupName, Index, JobKey, JobKind, Node, NodeId, NodeStatus,
    StopReason, Timestamp, Trigger,
};

use crate::core::Core;
use crate::state::Departure;
use crate::{Kind, State};

/// As many allocations as an event names.
const MAX_NAMED: usize = 8;

#[derive(Default)]
pub(in crate::core) struct Drains {
    /// `None` until the node's first wave is listed.
    nodes: BTreeMap<NodeId, Option<Progress>>,
    /// The last commit, unless there is a reason to look again whatever has been committed.
    looked_at: Option<Index>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Wave {
    Work,
    System,
    Plugins,
}

struct Progress {
    wave: Wave,
    /// The wave's allocations that have not been seen to be gone.
    left: Vec<AllocId>,
    /// Those of them that wait for their turn to migrate.
    queues: BTreeMap<(JobKey, GroupName), VecDeque<AllocId>>,
    /// The lists are out of date at this time, or once the node has changed since that commit.
    deadline: Option<Timestamp>,
    listed_at: Index,
    /// Whether a volume can move depends on the other nodes, so then any node's change counts.
    has_volumes: bool,
}

impl Drains {
    pub fn follow(&mut self, node: &Node) {
        match node.drain {
            Some(_) => self.nodes.insert(node.info.id, None),
            None => self.nodes.remove(&node.info.id),
        };
        self.looked_at = None;
    }

    pub fn has_work(&self, state: &State) -> bool {
        !self.nodes.is_empty() && self.looked_at != Some(state.index())
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.nodes.values().flatten().filter_map(|progress| progress.deadline).min()
    }
}

impl Progress {
    fn is_current(&self, state: &State, node: &Node, now: Timestamp) -> bool {
        let changed = match self.has_volumes {
            true => state.changed(Kind::Nodes),
            false => node.stamps.modify_index,
        };
        changed <= self.listed_at && self.deadline.is_none_or(|deadline| now < deadline)
    }

    /// One that has not settled goes first, as it is what the others would wait for.
    fn enqueue(&mut self, alloc: &Allocation) {
        let group = (alloc.slot.job.clone(), alloc.slot.group.clone());
        let queue = self.queues.entry(group).or_default();
        match alloc.has_settled() {
            true => queue.push_back(alloc.id),
            false => queue.push_front(alloc.id),
        }
    }

    fn is_over(&mut self, state: &State) -> bool {
        let has_left =
            |id: &mut AllocId| state.allocation(*id).is_none_or(|it| State::has_left(it));
        while self.left.pop_if(has_left).is_some() {}
        self.left.is_empty()
    }
}

impl Core {
    pub(in crate::core) fn tend_drains(&mut self) {
        let is_due = self.drains.next_deadline().is_some_and(|at| at <= self.now.wall);
        if !is_due && !self.drains.has_work(self.journal.state()) {
            return;
        }
        // Whatever is written from here on has a later index, and so brings another look.
        self.journal.seal();
        let index = self.state().index();
        self.drains.looked_at = Some(index);
        for (id, progress) in std::mem::take(&mut self.drains.nodes) {
            let Some(node) = self.state().node(id).cloned() else { continue };
            let Some(drain) = node.drain else { continue };
            let progress = progress.filter(|it| it.is_current(self.state(), &node, self.now.wall));
            let progress =
                progress.unwrap_or_else(|| self.begin_wave(&node, &drain, Wave::Work, index));
            if let Some(progress) = self.advance(&node, &drain, progress) {
                self.drains.nodes.insert(id, Some(progress));
            }
        }
    }

    /// Returns how far the drain has come, unless it is complete.
    fn advance(&mut self, node: &Node, drain: &Drain, mut progress: Progress) -> Option<Progress> {
        loop {
            progress.queues.retain(|(job, _), queue| self.migrate(job, queue));
            if !progress.is_over(self.state()) {
                return Some(progress);
            }
            let next = match progress.wave {
                Wave::Work => Wave::System,
                _ if self.state().unreleased(node, |_| false).is_some() => return Some(progress),
                Wave::System => Wave::Plugins,
                Wave::Plugins => {
                    self.complete_drain(node);
                    return None;
                }
            };
            progress = self.begin_wave(node, drain, next, progress.listed_at);
        }
    }

    /// Lists a wave, and stops those of it that have nothing to wait for.
    fn begin_wave(&mut self, node: &Node, drain: &Drain, wave: Wave, listed_at: Index) -> Progress {
        let (state, is_overdue) = (self.state().clone(), drain.is_overdue(self.now.wall));
        let wave_of = |alloc: &Allocation| match state.departure(alloc) {
            Departure::Plugin => Wave::Plugins,
            Departure::System if !is_overdue => Wave::System,
            _ => Wave::Work,
        };
        let members = state.holders(node.info.id);
        let members: Vec<_> =
            members.filter(|it| wave_of(it) == wave && !state.outstays(drain, it)).collect();
        let mut progress = Progress {
            wave,
            left: members.iter().map(|alloc| alloc.id).collect(),
            queues: BTreeMap::new(),
            deadline: drain.force_at.filter(|_| !is_overdue),
            listed_at,
            has_volumes: members.iter().any(|alloc| alloc.grant.claims().next().is_some()),
        };
        // A stop would have it replaced while it may still run. Its `disconnect` block decides that.
        if node.status == NodeStatus::Down {
            return progress;
        }
        let mut stranded = Vec::new();
        for alloc in members.into_iter().filter(|alloc| alloc.is_wanted()) {
            let kind = state.kind_of(alloc);
            let is_stranded = kind == JobKind::Service && state.immovable_volume(alloc).is_some();
            stranded.extend(is_stranded.then_some(alloc));
            let reason = match kind {
                JobKind::System => StopReason::Drained,
                JobKind::Service if is_overdue && is_stranded => StopReason::Stranded,
                JobKind::Service if is_overdue => StopReason::Drained,
                JobKind::Service if !is_stranded => {
                    progress.enqueue(alloc);
                    continue;
                }
                JobKind::Batch | JobKind::Sysbatch if is_overdue => StopReason::CutShort,
                _ => continue,
            };
            self.displace(alloc, reason, Trigger::NodeDrain);
        }
        self.report_stranded(node, drain, &stranded);
        progress
    }

    /// Stops as many of one group as its `migrate` block allows. Returns whether any is left.
    fn migrate(&mut self, job: &JobKey, queue: &mut VecDeque<AllocId>) -> bool {
        // The scheduler may be about to stop some of those that count as running.
        if self.agenda.is_queued(job) {
            self.drains.looked_at = None;
            return true;
        }
        while let Some(&id) = queue.front() {
            match self.state().allocation(id).filter(|alloc| alloc.is_wanted()).cloned() {
                Some(alloc) if !self.state().may_migrate(&alloc) => return true,
                Some(alloc) => self.displace(&alloc, StopReason::Drained, Trigger::NodeDrain),
                None => {}
            }
            queue.pop_front();
        }
        false
    }

    fn report_stranded(&mut self, node: &Node, drain: &Drain, stranded: &[&Arc<Allocation>]) {
        let count = u32::try_from(stranded.len()).unwrap_or(u32::MAX);
        if count <= drain.stranded {
            return;
        }
        let ids: Vec<_> = stranded.iter().take(MAX_NAMED).map(|alloc| alloc.id.short()).collect();
        let more = match stranded.len() - ids.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let ids = ids.join(", ");
        let event = format!("Node drain cannot move allocations whose data is here: {ids}{more}");
        let drain = Some(Drain { stranded: count, ..*drain });
        self.put_node(Node { drain, ..node.clone() }, node.status, &event);
    }
}
