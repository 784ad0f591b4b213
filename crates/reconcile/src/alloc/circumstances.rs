//! What goes into the plan of one allocation, and what comes out.

use model::{AllocId, FixtureId, Now, Uptime, VolumeLabel};

use crate::journal::Durability;
use crate::{Inspection, Settings, Step, TemplateOrder, VolumeWait, Wait};

/// What planning one allocation needs to know of the rest of the node.
pub(crate) struct Circumstances<'a> {
    pub settings: &'a Settings,
    pub now: Now,
    pub durability: &'a Durability,
    /// Another allocation of the same slot that is not gone yet.
    pub predecessor: Option<AllocId>,
    /// One that may be running in its place. A restore can bring back one that had been replaced.
    pub usurper: Option<AllocId>,
    /// The usurper is known to be of the same slot, and nothing is left of this one.
    pub is_replaced: bool,
    /// One whose network may have a port that this one is to wire.
    pub port_holder: Option<AllocId>,
    pub leave: Leave,
    /// An allocation that the node has forfeited, and must clear away before it starts anything.
    pub cleanup_ahead: Option<AllocId>,
    pub may_start_offline: bool,
    pub cleaning_up: bool,
    /// The host is going down: tasks stop, and none ends.
    pub shutting_down: bool,
    /// It is a stray, and an operator has ordered it to be stopped.
    pub is_unwanted: bool,
    /// No order will come, so what no process uses is let go.
    pub is_giving_up: bool,
    /// The allocation's claims that are not ready for a task to start on, the most telling first.
    pub volume_waits: &'a [(VolumeLabel, VolumeWait)],
    pub may_have_claims: bool,
}

impl Circumstances<'_> {
    /// Whether the node is stopping it with no order from the server.
    pub const fn is_winding_down(&self) -> bool {
        self.cleaning_up || self.shutting_down
    }

    /// Intent before effect. Letting go is the exception on a ledger that cannot be written: its
    /// reasons are all derived again after a crash, and it may be what frees a full disk.
    pub fn ledger_wait(&self, acquires: bool) -> Option<Wait> {
        match self.durability {
            Durability::Saved => None,
            Durability::Pending => Some(Wait::Ledger),
            Durability::Failing(error) => acquires.then(|| Wait::LedgerFailing(error.clone())),
        }
    }
}

/// Whether an allocation's lease, or a fence, lets a task start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leave {
    Given,
    Awaited,
    /// The server does not list it, and so renews nothing for it.
    Unlisted,
    Forfeited,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub steps: Vec<Step>,
    pub abandoned: Vec<FixtureId>,
    pub inspections: Vec<Inspection>,
    pub templates: Vec<TemplateOrder>,
    pub wake_at: Option<Uptime>,
}

impl Plan {
    pub fn wake_by(&mut self, time: Uptime) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}
