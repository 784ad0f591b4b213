//! Why a claim is not yet mounted, or not yet released.

use std::fmt::{self, Display};

use model::{AllocId, PluginId};

use crate::StepKind;

#[derive(Debug, Clone, PartialEq)]
pub enum VolumeWait {
    /// The server has not spoken of the claim, so the node has no terms to mount it on.
    Server,
    /// The server has assigned the allocation without the claim, which a fence took away.
    Revoked,
    Permit(Option<String>),
    Probe,
    Plugin {
        id: PluginId,
        trouble: String,
    },
    Ledger,
    LedgerFailing(String),
    /// Another allocation has the volume mounted here, or has yet to let go of it.
    Holder(AllocId),
    Processes,
    Step(StepKind),
    Slow(StepKind),
    Retry {
        step: StepKind,
        error: String,
    },
    /// It is tried again only once the request or the plugin changes.
    Refused {
        step: StepKind,
        error: String,
    },
    Confirmation,
}

impl VolumeWait {
    /// Whether it is worth telling the server and the task's events. The rest pass in a moment.
    pub(crate) fn is_lasting(&self) -> bool {
        !matches!(
            self,
            Self::Permit(None)
                | Self::Probe
                | Self::Ledger
                | Self::Processes
                | Self::Step(_)
                | Self::Confirmation
        )
    }
}

impl Display for VolumeWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server => f.write_str("waiting for the server to grant its claim"),
            Self::Revoked => f.write_str("its claim was taken away when the node was fenced"),
            Self::Permit(None) => f.write_str("waiting for it to be attached to the node"),
            Self::Permit(Some(reason)) => f.write_str(reason),
            Self::Probe => f.write_str("waiting for its plugin to answer a first probe"),
            Self::Plugin { id, trouble } => write!(f, "waiting for plugin {id:?}: {trouble}"),
            Self::Ledger => f.write_str("waiting for the ledger to be synced"),
            Self::LedgerFailing(error) => write!(f, "waiting to write the ledger: {error}"),
            Self::Holder(alloc) => {
                write!(f, "waiting for allocation {} to let go of it", alloc.short())
            }
            Self::Processes => f.write_str("waiting for the processes that use it to be gone"),
            Self::Step(step) => f.write_str(step.doing()),
            Self::Slow(step) => write!(f, "{}, which has had no answer yet", step.doing()),
            Self::Retry { step, error } => {
                write!(f, "{} failed, and will be tried again: {error}", step.doing())
            }
            Self::Refused { step, error } => write!(
                f,
                "{} was refused, and waits for the volume or its plugin to change: {error}",
                step.doing()
            ),
            Self::Confirmation => f.write_str("released; waiting for the server to confirm it"),
        }
    }
}
