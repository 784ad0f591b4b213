//! Which seats of which jobs the scheduler has yet to look at, and in what order.
//!
//! An event adds only the seats that it concerns. Only a command on a job adds all of its seats.

mod waiting;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use model::{
    Allocation, EvalId, EvalStatus, Evaluation, GroupName, JobKey, NodeId, PlacementMetrics,
    Timestamp, VolumeKey,
};
use scheduler::{Demand, Position, Seat, askers};

use self::waiting::Waiting;
use crate::State;

#[derive(Default)]
pub(super) struct Agenda {
    backlogs: BTreeMap<JobKey, Backlog>,
    /// Highest priority first, and equals by turns.
    queue: BTreeMap<Turn, JobKey>,
    turns_given: u64,
    waiting: Waiting,
    /// Nodes that may have changed in any way since the waiting jobs last looked.
    room: BTreeSet<NodeId>,
    /// Nodes on which only an allocation has ended since.
    freed: BTreeSet<NodeId>,
    /// CSI volumes that a seat may now be able to have.
    volumes: BTreeSet<VolumeKey>,
    /// Of follow-ups and of deployments. Some may have been cancelled since.
    timers: BTreeSet<(Timestamp, JobKey)>,
}

type Turn = (Reverse<u32>, u64);

/// The unfinished work of one job.
#[derive(Default)]
pub(super) struct Backlog {
    turn: Option<Turn>,
    /// The highest that any of `evals` asks for.
    priority: Option<u32>,
    /// Every seat is to be reviewed.
    pub review_all: bool,
    /// Seats to review, not yet sorted into surplus and others.
    pub review: BTreeSet<Seat>,
    /// The seats that are next, surplus ones first.
    pub sorted: BTreeSet<(Reverse<bool>, Seat)>,
    /// The node whose change was last added, for an evaluation that turns out to be needed.
    pub node: Option<NodeId>,
    /// Pending evaluations, oldest first. They complete when no seat is left to review.
    pub evals: Vec<EvalId>,
    /// Whether anything was placed since the backlog was last finished.
    pub has_placed: bool,
    pub unplaced: BTreeMap<GroupName, Unplaced>,
    /// Seats that wait for their turn in a deployment, each with whether its instance is up, so
    /// that those which are not go first. No set is empty.
    pub in_line: BTreeMap<GroupName, BTreeSet<(bool, Seat)>>,
    /// Nodes that the job's unplaced seats have yet to be tried on.
    pub room: BTreeSet<NodeId>,
    /// The same, where all that has changed is that they have more resources free.
    pub freed: BTreeSet<NodeId>,
    /// CSI volumes that have changed since its unplaced seats were tried.
    pub volumes: BTreeSet<VolumeKey>,
    pub follow_ups: BTreeMap<Timestamp, FollowUp>,
}

/// The seats of a group that need a node. One that is vacant fits on none, except perhaps on those
/// in `retry` or in the backlog's `room` or `freed`, or that are on their way to it from [`Waiting`].
#[derive(Default)]
pub(super) struct Unplaced {
    pub seats: BTreeSet<Seat>,
    /// Whether one of `seats` has been refused everywhere, which then goes for the others too.
    pub is_known_full: bool,
    /// Seats that their volumes set apart, and that are not among `seats`. Each is tried for itself.
    pub particular: BTreeSet<Seat>,
    /// The nodes that some of those have yet to be tried on.
    pub particular_retries: Vec<(Seat, Arc<BTreeSet<NodeId>>)>,
    /// Seats that a node may take although it would take no other: it runs their predecessor, or
    /// they are bound to it.
    pub by_home: BTreeMap<NodeId, BTreeSet<Seat>>,
    pub retry: BTreeSet<NodeId>,
    /// From the last search of all nodes.
    pub metrics: Option<PlacementMetrics>,
}

/// A pending evaluation that waits out a reschedule delay.
pub(super) struct FollowUp {
    pub eval: EvalId,
    pub seats: BTreeSet<Seat>,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.turn.is_none()
            && self.unplaced.is_empty()
            && self.in_line.is_empty()
            && self.follow_ups.is_empty()
    }

    /// A seat with a home or a version of its own may do with less than its group asks for.
    fn demand(&self, state: &State, job: &JobKey) -> Demand {
        let is_plain = |it: &Unplaced| it.by_home.is_empty() && it.particular.is_empty();
        let snapshot = state.snapshot(job).filter(|_| self.unplaced.values().all(is_plain));
        snapshot.map(|snapshot| snapshot.demand(self.unplaced.keys())).unwrap_or_default()
    }
}

impl Unplaced {
    /// Returns whether the seat was counted as unplaced.
    pub fn remove(&mut self, seat: &Seat) -> bool {
        if let Position::Node(node) = seat.position {
            self.by_home.remove(&node);
        }
        if self.particular.remove(seat) {
            // They may have named that seat's own volume.
            self.metrics = None;
            return true;
        }
        self.seats.remove(seat)
    }

    pub fn len(&self) -> usize {
        self.seats.len() + self.particular.len()
    }
}

impl Agenda {
    pub fn has_work(&self) -> bool {
        !(self.queue.is_empty()
            && self.room.is_empty()
            && self.freed.is_empty()
            && self.volumes.is_empty())
    }

    pub fn next_follow_up(&self) -> Option<Timestamp> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub fn is_queued(&self, job: &JobKey) -> bool {
        self.backlogs.get(job).is_some_and(|backlog| backlog.turn.is_some())
    }

    pub fn is_being_evaluated(&self, job: &JobKey) -> bool {
        self.backlogs.get(job).is_some_and(|backlog| !backlog.evals.is_empty())
    }

    /// Takes up a job from the store.
    pub fn resume(&mut self, state: &State, job: &JobKey) {
        self.review_job(state, job);
        let pending = state.job_evaluations(job).filter(|eval| eval.status == EvalStatus::Pending);
        let mut pending: Vec<_> = pending.collect();
        pending.sort_by_key(|eval| eval.stamps.create_index);
        for eval in pending {
            let follow_ups = &mut self.enqueue(state, job).follow_ups;
            match eval.wait_until.filter(|due| !follow_ups.contains_key(due)) {
                Some(due) => {
                    follow_ups.insert(due, FollowUp { eval: eval.id, seats: BTreeSet::new() });
                    self.set_timer(due, job);
                }
                None => self.evaluate(state, eval),
            }
        }
    }

    pub fn evaluate(&mut self, state: &State, eval: &Evaluation) {
        let backlog = self.backlogs.entry(eval.job.clone()).or_default();
        backlog.evals.push(eval.id);
        backlog.priority = backlog.priority.max(Some(eval.priority));
        self.enqueue(state, &eval.job);
    }

    pub fn review_job(&mut self, state: &State, job: &JobKey) {
        self.enqueue(state, job).review_all = true;
    }

    /// Reviews an allocation's seat, perhaps because of a change to `node`.
    pub fn review_allocation(&mut self, state: &State, alloc: &Allocation, node: Option<NodeId>) {
        let backlog = self.enqueue(state, &alloc.slot.job);
        backlog.review.extend(state.seat(alloc));
        // A canary that found no node may have been tied to this one's.
        let position = Position::Canary(alloc.slot.index);
        let canary = Seat { group: alloc.slot.group.clone(), position };
        if backlog.unplaced.get(&canary.group).is_some_and(|it| it.particular.contains(&canary)) {
            backlog.review.insert(canary);
        }
        backlog.node = node;
    }

    /// A node has arrived, changed, gone down or come back.
    pub fn node_changed(&mut self, state: &State, node: NodeId) {
        self.room_on(node);
        for alloc in state.holders(node).filter(|alloc| alloc.is_wanted()) {
            self.review_allocation(state, alloc, Some(node));
        }
        for job in state.jobs_on_every_node() {
            let backlog = self.enqueue(state, &job.spec.key);
            let groups = job.spec.groups.iter().map(|group| group.name.clone());
            let position = Position::Node(node);
            backlog.review.extend(groups.map(|group| Seat { group, position }));
            backlog.node = Some(node);
        }
    }

    pub fn room_on(&mut self, node: NodeId) {
        if !self.waiting.is_empty() {
            self.room.insert(node);
        }
    }

    pub fn freed_on(&mut self, node: NodeId) {
        if !self.waiting.is_empty() {
            self.freed.insert(node);
        }
    }

    /// `host` is the node of a host volume. A job whose pass is under way may yet come to wait.
    pub fn volume_changed(&mut self, volume: &VolumeKey, host: Option<NodeId>) {
        match host {
            Some(node) => self.room.insert(node),
            None => self.volumes.insert(volume.clone()),
        };
    }

    /// A wanted allocation has left `node`, which `distinct_hosts` may have closed to its job.
    pub fn left(&mut self, job: &JobKey, node: NodeId) {
        if let Some(backlog) = self.backlogs.get_mut(job) {
            backlog.room.insert(node);
        }
    }

    pub fn set_timer(&mut self, due: Timestamp, job: &JobKey) {
        self.timers.insert((due, job.clone()));
    }

    /// Queues the jobs whose wait is over, or that there may now be room for.
    pub fn wake(&mut self, state: &State, now: Timestamp) {
        while self.next_follow_up().is_some_and(|due| due <= now)
            && let Some((due, job)) = self.timers.pop_first()
        {
            let backlog = self.backlogs.get_mut(&job);
            if let Some(follow_up) = backlog.and_then(|backlog| backlog.follow_ups.remove(&due)) {
                let backlog = self.enqueue(state, &job);
                backlog.evals.push(follow_up.eval);
                backlog.review.extend(follow_up.seats);
            } else if state.active_deployment(&job).is_some() {
                self.enqueue(state, &job);
            }
        }
        let room = mem::take(&mut self.room);
        if !room.is_empty() {
            for job in Vec::from_iter(self.waiting.jobs().cloned()) {
                self.enqueue(state, &job).room.extend(&room);
            }
        }
        for job in self.waiting.offer(state.fleet(), &mem::take(&mut self.freed)) {
            self.enqueue(state, &job);
        }
        let volumes = mem::take(&mut self.volumes);
        if !volumes.is_empty() {
            self.wake_for_volumes(state, &volumes);
        }
    }

    fn wake_for_volumes(&mut self, state: &State, volumes: &BTreeSet<VolumeKey>) {
        for job in Vec::from_iter(self.waiting.jobs_with_volumes().cloned()) {
            let groups = state.job(&job).into_iter().flat_map(|view| &view.job.spec.groups);
            let is_asked_for = |volume: &&VolumeKey| {
                volume.namespace == job.namespace
                    && groups.clone().any(|group| askers(&job, group, &volume.id).next().is_some())
            };
            for volume in volumes.iter().filter(is_asked_for) {
                self.enqueue(state, &job).volumes.insert(volume.clone());
            }
        }
    }

    /// Lends out the backlog whose turn it is.
    pub fn take_next(&mut self) -> Option<(JobKey, Backlog)> {
        let (_, job) = self.queue.pop_first()?;
        let mut backlog = self.backlogs.remove(&job)?;
        backlog.freed.extend(self.waiting.offered_to(&job));
        Some((job, Backlog { turn: None, ..backlog }))
    }

    pub fn put_back(&mut self, state: &State, job: JobKey, mut backlog: Backlog, is_done: bool) {
        let next_in_line = self.waiting.leave(state.fleet(), &job);
        if !backlog.unplaced.is_empty() {
            self.waiting.join(state, &job, backlog.demand(state, &job));
        }
        if let Some(next) = next_in_line {
            self.enqueue(state, &next);
        }
        if is_done {
            (backlog.priority, backlog.node, backlog.has_placed) = (None, None, false);
            if !backlog.is_empty() {
                self.backlogs.insert(job, backlog);
            }
        } else {
            self.backlogs.insert(job.clone(), backlog);
            self.enqueue(state, &job);
        }
    }

    fn enqueue(&mut self, state: &State, job: &JobKey) -> &mut Backlog {
        let backlog = self.backlogs.entry(job.clone()).or_default();
        let priority = Reverse(backlog.priority.unwrap_or_else(|| state.priority(job)));
        if backlog.turn.is_none_or(|(queued_at, _)| queued_at != priority) {
            self.turns_given += 1;
            let turn = (priority, self.turns_given);
            if let Some(old) = backlog.turn.replace(turn) {
                self.queue.remove(&old);
            }
            self.queue.insert(turn, job.clone());
        }
        backlog
    }
}
