//! What the planner asks of the executor. Each step is one idempotent effect, or one look.

use std::sync::Arc;
use std::time::Duration;

use model::controller::{Answer, Call, Fault};
use model::{
    AllocId, AttemptId, CoreSet, ErrandId, Fixture, FixtureId, Grant, Group, Job, Lease,
    PluginFacts, Signal, Slot, Task, VolumeHandle,
};

use crate::{Endpoint, Found, Plugin, Seen, VolumeAction, VolumeSeen};

/// The executor tries a step once, and must answer it with [`Event::Finished`](crate::Event).
/// At most one is under way for each attempt, fixture, volume and endpoint.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// List all that this agent's instance has on the host.
    Inventory,
    /// Keep tasks that have no cores of their own off these.
    ReserveCores(CoreSet),
    /// Remove an allocation's files, tokens and exit records.
    RemoveDirectory(AllocId),
    Attempt(AttemptId, Action),
    Fixture(FixtureId, FixtureAction),
    /// Ask a plugin whether it is ready, and what it can do.
    Probe(Endpoint),
    Volume(VolumeHandle, VolumeAction),
    /// Make one call to a controller, for the server.
    Errand(ErrandId, Plugin, Arc<Call>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Also arranges for [`Event::Changed`](crate::Event) when a running keeper ends.
    Observe,
    MakeDirectory(Arc<Work>),
    MakeCgroup(Arc<Work>),
    /// Asked at most once for an attempt. A failure means that it may yet happen.
    Launch(Arc<Work>),
    /// Take the attempt's token if nobody has, so that a launch still queued can never start.
    Settle,
    /// Have the keeper send the kill signal, and kill the task itself after the timeout. `None`
    /// leaves both as the task was launched with.
    AskToStop(Option<StopTerms>),
    /// Write `cgroup.kill`.
    KillCgroup,
    Freeze,
    /// Send SIGKILL to each process of the cgroup.
    KillEach,
    Thaw,
    RemoveCgroup,
    /// Drop the exit record and the token. A settled token stays, since it bars a late launch.
    Forget,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FixtureAction {
    /// Make sure that it is there and whole. It is asked before each attempt that needs it, perhaps
    /// while other tasks use it. It may tell [`Event::Progress`](crate::Event) as it goes.
    Acquire(Arc<Work>),
    /// Undo however much of it there is. It needs no record, only the host's traces. It is never asked
    /// of a preparation.
    Release,
}

#[derive(Debug, Clone, PartialEq)]
pub enum StepResult {
    Done,
    Found(Found),
    Seen(Seen),
    VolumeSeen(VolumeSeen),
    Probed(Arc<PluginFacts>),
    Answered(Answer),
    /// A plugin refused, or did not answer.
    Faulted(Fault),
    /// It may have happened, wholly or in part.
    Failed(String),
    /// The job asks for what this node cannot do, or a mount is dead, so trying again would not help.
    Unfit(String),
}

/// What an allocation runs.
#[derive(Debug, PartialEq)]
pub struct Work {
    pub slot: Slot,
    pub job: Arc<Job>,
    pub grant: Arc<Grant>,
}

impl Work {
    pub fn group(&self) -> Option<&Group> {
        self.job.spec.group(&self.slot.group)
    }

    pub fn lease(&self) -> Option<Lease> {
        self.group()?.lease()
    }

    /// Whether the task may be answering for any service.
    pub(crate) fn has_service_of(&self, task: &str) -> bool {
        self.group().is_some_and(|group| {
            let mut behind = group.all_services().flat_map(|(of, it)| group.tasks_behind(of, it));
            behind.any(|it| it.name.as_str() == task)
        })
    }

    pub fn tasks(&self) -> &[Task] {
        self.group().map_or(&[], |group| &group.tasks)
    }

    pub fn task(&self, name: &str) -> Option<&Task> {
        self.group()?.task(name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StopTerms {
    /// `None` is the one that the task was launched with, which its image may have chosen.
    pub signal: Option<Signal>,
    pub timeout: Duration,
}

impl StopTerms {
    pub fn of(task: &Task, max_timeout: Duration) -> Self {
        Self {
            signal: task.kill_signal.or(task.driver.default_kill_signal()),
            timeout: task.kill_timeout.min(max_timeout),
        }
    }
}

macro_rules! step_kinds {
    ($($kind:ident: $name:literal, $doing:literal;)*) => {
        /// A step without its arguments.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum StepKind {
            $($kind,)*
        }

        impl StepKind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            pub(crate) const fn doing(self) -> &'static str {
                match self {
                    $(Self::$kind => $doing,)*
                }
            }
        }
    };
}

step_kinds! {
    Inventory: "inventory", "taking the host's inventory";
    ReserveCores: "reserve-cores", "reserving cores";
    RemoveDirectory: "remove-directory", "removing its directory";
    Observe: "observe", "looking at its keeper and cgroup";
    MakeDirectory: "make-directory", "making its directory";
    MakeCgroup: "make-cgroup", "making its cgroup";
    Launch: "launch", "launching it";
    Settle: "settle", "making sure that a doubtful launch cannot happen";
    AskToStop: "ask-to-stop", "sending its kill signal";
    KillCgroup: "kill-cgroup", "killing its cgroup";
    Freeze: "freeze", "freezing its cgroup";
    KillEach: "kill-each", "killing its processes";
    Thaw: "thaw", "thawing its cgroup";
    RemoveCgroup: "remove-cgroup", "removing its cgroup";
    Forget: "forget", "removing its exit record";
    PullImage: "pull-image", "getting its image";
    UnpinImage: "unpin-image", "letting go of its image";
    MakeNetwork: "make-network", "making its network";
    RemoveNetwork: "remove-network", "removing its network";
    Prepare: "prepare", "preparing its files";
    Probe: "probe", "probing its plugin";
    LookAtVolume: "look-at-volume", "looking at its mounts";
    Stage: "stage", "staging it";
    Publish: "publish", "mounting it";
    Grow: "grow", "growing its file system";
    Unpublish: "unpublish", "unmounting it";
    Unstage: "unstage", "unstaging it";
    Errand: "errand", "calling its controller";
}

impl StepKind {
    pub(crate) const fn to_acquire(fixture: &Fixture) -> Self {
        match fixture {
            Fixture::Image(_) => Self::PullImage,
            Fixture::GroupNetwork | Fixture::TaskNetwork(_) => Self::MakeNetwork,
            Fixture::CarriedDisk | Fixture::Prepared(..) => Self::Prepare,
        }
    }

    pub(crate) const fn to_release(fixture: &Fixture) -> Self {
        if fixture.is_network() { Self::RemoveNetwork } else { Self::UnpinImage }
    }
}

impl Step {
    /// The plugin that it calls, if it is past a probe.
    pub fn plugin(&self) -> Option<&Plugin> {
        match self {
            Self::Volume(_, action) => action.plugin(),
            Self::Errand(_, plugin, _) => Some(plugin),
            _ => None,
        }
    }

    pub fn kind(&self) -> StepKind {
        match self {
            Self::Inventory => StepKind::Inventory,
            Self::ReserveCores(_) => StepKind::ReserveCores,
            Self::RemoveDirectory(_) => StepKind::RemoveDirectory,
            Self::Attempt(_, action) => action.kind(),
            Self::Fixture(id, FixtureAction::Acquire(_)) => StepKind::to_acquire(&id.fixture),
            Self::Fixture(id, FixtureAction::Release) => StepKind::to_release(&id.fixture),
            Self::Probe(_) => StepKind::Probe,
            Self::Volume(_, action) => action.kind(),
            Self::Errand(..) => StepKind::Errand,
        }
    }
}

impl Action {
    pub fn kind(&self) -> StepKind {
        match self {
            Self::Observe => StepKind::Observe,
            Self::MakeDirectory(_) => StepKind::MakeDirectory,
            Self::MakeCgroup(_) => StepKind::MakeCgroup,
            Self::Launch(_) => StepKind::Launch,
            Self::Settle => StepKind::Settle,
            Self::AskToStop(_) => StepKind::AskToStop,
            Self::KillCgroup => StepKind::KillCgroup,
            Self::Freeze => StepKind::Freeze,
            Self::KillEach => StepKind::KillEach,
            Self::Thaw => StepKind::Thaw,
            Self::RemoveCgroup => StepKind::RemoveCgroup,
            Self::Forget => StepKind::Forget,
        }
    }
}
