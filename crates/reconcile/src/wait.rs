//! Why the planner is doing nothing more for a task just now. `tentpeg why` prints these.

use std::fmt::{self, Display};

use model::{AllocId, Fixture, TaskName, VolumeLabel};

use crate::{StepKind, VolumeWait};

#[derive(Debug, Clone, PartialEq)]
pub enum Wait {
    /// All is as it should be.
    Running,
    Inventory,
    /// The task was found not running, and no assignment since then has listed it.
    Assignment,
    Lease,
    Cleanup(AllocId),
    Shutdown,
    Predecessor(AllocId),
    /// For the network of an allocation that the server does not list.
    Ports(AllocId),
    StartOrder(TaskName),
    StopOrder(TaskName),
    /// It is a prestop task, and its turn has not come.
    GroupsStop,
    Prestop(TaskName),
    Backoff,
    Volume {
        label: VolumeLabel,
        wait: VolumeWait,
    },
    /// It is a storage plugin, whose stop waits for this.
    PluginUsers(String),
    Withdrawal,
    ShutdownDelay,
    Splay,
    Turn,
    /// It has a turn, and is not well for this reason, or has not been for long enough.
    Recovery(Option<String>),
    Ledger,
    LedgerFailing(String),
    Step(StepKind),
    Preparation(Fixture),
    Retry {
        step: StepKind,
        error: String,
    },
    KeeperStarting,
    Exit,
    KeeperEnding,
    Freezing,
    Reaping,
    Confirmation,
}

impl Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => f.write_str("running"),
            Self::Inventory => f.write_str("waiting for the agent to look over the host"),
            Self::Assignment => f.write_str(
                "found not running when the agent started; \
                 waiting for the leader's assignment, in case it has been moved",
            ),
            Self::Lease => f.write_str("waiting for the leader to renew its lease"),
            Self::Cleanup(alloc) => write!(
                f,
                "waiting for allocation {}, which was taken from this node, to be cleared away",
                alloc.short()
            ),
            Self::Shutdown => {
                f.write_str("its host is shutting down; it starts again once its node is back")
            }
            Self::Predecessor(alloc) => {
                write!(f, "waiting for its predecessor {} to be gone", alloc.short())
            }
            Self::Ports(alloc) => write!(
                f,
                "waiting for the network of {}, which may have its ports, to be gone",
                alloc.short()
            ),
            Self::StartOrder(task) => write!(f, "waiting for task {task:?}, which goes first"),
            Self::StopOrder(task) => write!(f, "running until task {task:?} has stopped"),
            Self::GroupsStop => {
                f.write_str("waiting to run just before the main tasks are signalled")
            }
            Self::Prestop(task) => {
                write!(f, "running until prestop task {task:?} is done or out of time")
            }
            Self::Backoff => f.write_str("waiting out its restart delay"),
            Self::Volume { label, wait } => write!(f, "volume {label:?}: {wait}"),
            Self::PluginUsers(user) => {
                write!(f, "told to stop, but still needed as a storage plugin: {user}")
            }
            Self::Withdrawal => f.write_str(
                "due to stop; waiting for the server to take its services out of the catalog",
            ),
            Self::ShutdownDelay => f.write_str("running out its shutdown delay"),
            Self::Splay => f.write_str("running; a template has changed, and waits out its splay"),
            Self::Turn => f.write_str(
                "running; a template or a token has changed, and its restart waits for the leader to give it a turn",
            ),
            Self::Recovery(None) => {
                f.write_str("running; it keeps its turn to restart until it has stayed healthy")
            }
            Self::Recovery(Some(ailment)) => {
                write!(f, "running; it keeps its turn to restart until it is healthy: {ailment}")
            }
            Self::Ledger => f.write_str("waiting for the ledger to be synced"),
            Self::LedgerFailing(error) => write!(f, "waiting to write the ledger: {error}"),
            Self::Step(step) => f.write_str(step.doing()),
            Self::Preparation(fixture) => write!(f, "preparing {fixture}"),
            Self::Retry { step, error } => {
                write!(f, "{} failed, and will be tried again: {error}", step.doing())
            }
            Self::KeeperStarting => f.write_str("waiting to hear from its keeper"),
            Self::Exit => f.write_str("sent its kill signal; waiting up to its kill timeout"),
            Self::KeeperEnding => f.write_str("dead; waiting for its keeper to save the outcome"),
            Self::Freezing => f.write_str("being killed; waiting for its cgroup to freeze"),
            Self::Reaping => f.write_str(
                "killed; waiting for its cgroup to empty \
                 (a process in uninterruptible I/O cannot die until that ends)",
            ),
            Self::Confirmation => f.write_str("ended; waiting for the server to confirm it"),
        }
    }
}
