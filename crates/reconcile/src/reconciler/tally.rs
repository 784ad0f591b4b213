//! The counts that a node's metrics give.

use model::{FindKind, Uptime};

use super::Reconciler;
use crate::alloc::Removal;
use crate::{StepKind, Wait};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// Found running when the agent started, and still wanted then.
    pub adopted_tasks: usize,
    /// Tasks, volumes, networks and images that were found then, and have been released.
    pub orphans_released: usize,
    /// Those that are still being released.
    pub orphans_pending: usize,
    /// Attempts that are still there [long after](model::chain::STUCK_AFTER) their kill timeout.
    pub stuck_kills: usize,
    /// Mounts, networks and directories that nothing needs any more, and that are not yet gone.
    pub pending_releases: usize,
}

impl Reconciler {
    /// It walks every allocation.
    pub fn tally(&self, now: Uptime) -> Tally {
        let report = &self.stocktaking.report;
        let attempts = self.allocs.values().flat_map(|alloc| alloc.attempts());
        Tally {
            adopted_tasks: report.adopted.counts.get(&FindKind::Task).copied().unwrap_or(0),
            orphans_released: report.released.total(),
            orphans_pending: self.unsettled().filter(|(_, is_orphan)| *is_orphan).count(),
            stuck_kills: attempts.filter(|it| it.is_stuck(&self.settings, now)).count(),
            pending_releases: self.pending_releases(),
        }
    }

    fn pending_releases(&self) -> usize {
        let mounts = self.volumes().map(|volume| match volume.claims.as_slice() {
            [] => usize::from(self.storage.holds(&volume.handle)),
            claims => claims.iter().filter(|claim| claim.is_over && !claim.is_released).count(),
        });
        let networks = self.fixtures().filter(|(_, wait)| {
            matches!(
                wait,
                Some(
                    Wait::Step(StepKind::RemoveNetwork)
                        | Wait::Retry { step: StepKind::RemoveNetwork, .. }
                )
            )
        });
        let directories =
            self.allocs.values().filter(|alloc| matches!(alloc.removal, Removal::Failed { .. }));
        mounts.sum::<usize>() + networks.count() + directories.count()
    }
}
