//! A model of one host: its kernel, its keepers, and the agent's executor on top of them.
//!
//! It is as unkind as the worst real kernel. A frozen process survives SIGKILL until it is thawed,
//! a stuck one can neither die nor freeze, and a fork bomb outruns signals unless it is frozen.

mod faults;
mod fixtures;
mod leases;
mod life;
mod mounts;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use model::{
    AllocId, AttemptId, ClaimId, Exit, FixtureId, PluginRole, TaskName, Timestamp, VolumeHandle,
};
use reconcile::{Ending, Endpoint, Note, StopTerms, Work};

pub use self::fixtures::Fixtures;
use self::leases::Deadlines;
pub use self::mounts::{Mount, Mounts};
pub use crate::clock::Time;

/// What a task does once it is started.
#[derive(Debug, Clone, Copy, Default)]
pub struct Behaviour {
    pub cannot_start: bool,
    /// It exits by itself after this long, with this code.
    pub exits: Option<(Duration, i32)>,
    /// How long it takes to exit on its kill signal. `None` ignores it.
    pub obeys_within: Option<Duration>,
    pub offspring: Offspring,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Offspring {
    #[default]
    None,
    /// Outlives the main process.
    Daemon,
    ForkBomb,
}

/// What truly happened, for the checker.
#[derive(Debug, Clone)]
pub enum Happening {
    Started(AttemptId, Arc<Work>),
    FailedToStart(AttemptId),
    /// The agent signalled, froze or killed a main process that was alive.
    Disturbed(AttemptId),
    /// Its lease has run out.
    Lapsed(AttemptId),
    /// The volume's guard has shut its file system down.
    ShutDown(VolumeHandle),
    /// With its exit code, unless the power was cut.
    MainEnded(AttemptId, Option<i32>),
    /// The keeper has made the outcome durable.
    Saved(AttemptId, Ending),
    /// The disk was full, so the outcome lasts only as long as the run directory.
    NotSaved(AttemptId),
    /// The agent removed an exit record.
    Forgotten(AttemptId),
    DirectoryRemoved(AllocId),
    Released(FixtureId),
    /// The agent is told to look again.
    Hint(AllocId),
}

pub struct Host {
    pub has_cgroup_kill: bool,
    /// Decides what each task that starts will do.
    pub script: fn(&Work, &TaskName, &mut Rng) -> Behaviour,
    pub is_disk_full: bool,
    pub mounts: Mounts,
    pub fixtures: Fixtures,
    rng: Rng,
    time: Time,
    wall: Timestamp,
    directories: BTreeMap<AllocId, BTreeSet<TaskName>>,
    exits: BTreeMap<AttemptId, Ending>,
    /// Removals are not synced, so a power cut can undo them.
    removed_exits: Vec<(AttemptId, Ending)>,
    run_dirs: BTreeSet<AllocId>,
    tokens: BTreeMap<AttemptId, Token>,
    cgroups: BTreeMap<AttemptId, Freezer>,
    keepers: BTreeMap<AttemptId, Keeper>,
    processes: BTreeMap<AttemptId, Processes>,
    /// What the living agent's executor knows of each keeper.
    lines: BTreeMap<AttemptId, Line>,
    timers: BTreeMap<(Time, u64), (AttemptId, Timer)>,
    timers_set: u64,
    deadlines: Deadlines,
    happenings: Vec<Happening>,
}

#[derive(Debug, Clone)]
enum Token {
    Settled,
    Claimed { note: Arc<Note>, may_have_started: bool, ending: Option<Ending> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Freezer {
    Thawed,
    Freezing,
    Frozen,
}

#[derive(Debug)]
struct Keeper {
    work: Arc<Work>,
    terms: StopTerms,
    started_at: Timestamp,
    has_started: bool,
    /// A stop that it has been sent, and has yet to act on.
    asked: Option<StopTerms>,
    is_stopping: bool,
    is_past_deadline: bool,
    lease_ran_out: bool,
    exit: Option<Exit>,
    has_given_up_sweeping: bool,
    /// Someone has sent it SIGSTOP.
    is_paused: bool,
}

#[derive(Debug)]
struct Processes {
    has_main: bool,
    offspring: Offspring,
    obeys_within: Option<Duration>,
    /// The main process ends so as soon as it can run.
    due_exit: Option<Exit>,
    is_offspring_killed: bool,
    /// In uninterruptible I/O.
    is_stuck: bool,
    /// What they have in their own mount namespace, whatever has become of the targets.
    binds: Vec<(ClaimId, Mount)>,
    plugin: Option<PluginRole>,
}

#[derive(Debug, Clone, Default)]
struct Line {
    is_watched: bool,
    /// Otherwise it is watched as a process, which says nothing as it ends.
    has_socket: bool,
    farewell: Option<Ending>,
}

#[derive(Debug, Clone)]
enum Timer {
    Spawn(Arc<Work>),
    Start,
    Exit(i32),
    StopDeadline,
    /// The task's init ends, and takes every process with it.
    LeaseKill,
    GiveUpSweeping,
    Frozen,
    Unstick,
    Resume,
}

impl Host {
    pub fn new(
        has_cgroup_kill: bool,
        script: fn(&Work, &TaskName, &mut Rng) -> Behaviour,
        seed: u64,
    ) -> Self {
        Self {
            has_cgroup_kill,
            script,
            is_disk_full: false,
            mounts: Mounts::default(),
            fixtures: Fixtures::default(),
            rng: Rng::with_seed(seed),
            time: Time::ZERO,
            wall: Timestamp::default(),
            directories: BTreeMap::new(),
            exits: BTreeMap::new(),
            removed_exits: Vec::new(),
            run_dirs: BTreeSet::new(),
            tokens: BTreeMap::new(),
            cgroups: BTreeMap::new(),
            keepers: BTreeMap::new(),
            processes: BTreeMap::new(),
            lines: BTreeMap::new(),
            timers: BTreeMap::new(),
            timers_set: 0,
            deadlines: Deadlines::default(),
            happenings: Vec::new(),
        }
    }

    /// Lets time pass, and with it whatever tasks and keepers do by themselves.
    pub fn advance(&mut self, time: Time, wall: Timestamp) {
        (self.time, self.wall) = (time, wall);
        self.enforce_leases();
        while let Some(due) = self.timers.first_entry().filter(|due| due.key().0 <= time) {
            let (attempt, timer) = due.remove();
            self.fire(&attempt, timer);
        }
    }

    pub fn wake_at(&self) -> Option<Time> {
        let timer = self.timers.first_key_value().map(|((time, _), _)| *time);
        timer.into_iter().chain(self.next_lease_end()).min()
    }

    fn after(&mut self, span: Duration, attempt: &AttemptId, timer: Timer) {
        self.timers_set += 1;
        self.timers.insert((self.time + span, self.timers_set), (attempt.clone(), timer));
    }

    pub fn take_happenings(&mut self) -> Vec<Happening> {
        std::mem::take(&mut self.happenings)
    }

    /// The attempts that have any process.
    pub fn populated(&self) -> impl Iterator<Item = &AttemptId> {
        self.processes.keys()
    }

    /// The attempts whose main process lives.
    pub fn running(&self) -> impl Iterator<Item = &AttemptId> {
        self.processes.iter().filter(|(_, it)| it.has_main).map(|(attempt, _)| attempt)
    }

    pub fn kept(&self) -> impl Iterator<Item = &AttemptId> {
        self.keepers.keys()
    }

    pub fn cgroups(&self) -> impl Iterator<Item = &AttemptId> {
        self.cgroups.keys()
    }

    pub fn directories(&self) -> impl Iterator<Item = AllocId> {
        self.directories.keys().copied()
    }

    /// Each volume that any process has, with its attempt and its claim.
    pub(crate) fn binds(&self) -> impl Iterator<Item = (&AttemptId, &ClaimId, &Mount)> {
        self.processes.iter().flat_map(|(attempt, processes)| {
            processes.binds.iter().map(move |(claim, mount)| (attempt, claim, mount))
        })
    }

    /// The claims whose targets the attempt's task mounts.
    pub(crate) fn claims_of(attempt: &AttemptId, work: &Work) -> impl Iterator<Item = ClaimId> {
        let mounts = work.task(&attempt.task).into_iter().flat_map(|task| &task.volume_mounts);
        mounts.map(|mount| ClaimId { alloc: attempt.alloc, label: mount.volume.clone() })
    }

    /// The attempt that listens at an endpoint, if that is a task's.
    pub(crate) fn plugin_process(&self, endpoint: &Endpoint) -> Option<&AttemptId> {
        let (alloc, task) = endpoint.task.as_ref()?;
        self.running().find(|attempt| attempt.alloc == *alloc && attempt.task == *task)
    }

    pub(crate) fn has_node_plugin(&self) -> bool {
        let mut living = self.processes.values().filter(|processes| processes.has_main);
        living.any(|processes| processes.plugin.is_some_and(PluginRole::serves_node))
    }

    /// A description of anything at all that is on the host, but for the exit records that may stay.
    pub fn any_leftover(&self, may_keep_exit: impl Fn(&AttemptId) -> bool) -> Option<String> {
        let kinds = [
            ("a process", self.processes.keys().next()),
            ("a keeper", self.keepers.keys().next()),
            ("a cgroup", self.cgroups.keys().next()),
            ("an exit record", self.exits.keys().find(|it| !may_keep_exit(it))),
            ("a token", self.tokens.keys().next()),
        ];
        let of_attempt =
            kinds.iter().find_map(|(kind, it)| Some(format!("{kind} of {:?}", (*it)?)));
        let directory = self.directories.keys().chain(&self.run_dirs).next();
        let volume = self.mounts.all().map(|it| &it.handle).chain(self.mounts.marks.keys()).next();
        of_attempt
            .or_else(|| self.fixtures.all().next().map(ToString::to_string))
            .or_else(|| directory.map(|alloc| format!("a directory of {alloc:?}")))
            .or_else(|| volume.map(|handle| format!("a mount or a mark of {handle}")))
    }
}
