//! The node's half of `node rejoin`: stopping strays on an order, and moving to another cluster.

use std::sync::Arc;

use model::{AllocId, ClusterId, Index, Job, Stop, StopReason};

use super::Reconciler;
use crate::alloc::{Alloc, Known, Wanted};
use crate::{Notice, Position, Work};

/// No cluster's own index has this bit.
const FOREIGN_INDEX: u64 = 1 << 63;

impl Reconciler {
    /// Whether it is a stray that the server, in this session, has said to stop.
    pub(super) fn is_unwanted(&self, id: AllocId) -> bool {
        self.unwanted.contains(&id)
            && self.allocs.get(&id).is_some_and(|alloc| alloc.wanted == Wanted::Unlisted)
    }

    pub(super) fn plan_petition(&mut self) {
        let Self { session, allocs, .. } = self;
        session.petition(|| {
            let unended = allocs.iter().filter(|(_, alloc)| match alloc.record() {
                Some(record) => !record.status.phase.has_ended(),
                None => alloc.is_active(),
            });
            unended.map(|(id, _)| *id).collect()
        });
    }

    /// One write holds both the new cluster and the jobs under their new indexes.
    pub(super) fn move_to(&mut self, from: ClusterId, to: Position) {
        self.notices.push(Notice::Moved { from, to: to.cluster });
        self.journal.moved_to(to);
        for (id, alloc) in &mut self.allocs {
            if let Some(known) = &mut alloc.known {
                known.set_index_aside(from);
                self.journal.changed(*id);
            }
        }
    }
}

impl Alloc {
    /// Puts the stop of an unwanted stray on record. Returns whether the record changed.
    pub(super) fn dismiss(&mut self) -> bool {
        let record = self.known.as_mut().map(|known| &mut known.record);
        let Some(record) = record.filter(|record| record.stop.is_none()) else { return false };
        record.stop = Some(Stop { reason: StopReason::Operator, skip_shutdown_delay: false });
        true
    }
}

impl Known {
    /// The ledger knows a job by its index, which the new cluster will give to some other job.
    fn set_index_aside(&mut self, cluster: ClusterId) {
        let Index(old) = self.record.job_index;
        if old < FOREIGN_INDEX {
            // Each cluster gets a range of its own, even if its id is next to another's.
            let start = (cluster.as_u128() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let index = Index(start.wrapping_add(old) | FOREIGN_INDEX);
            let job = Arc::new(Job { index, ..Job::clone(&self.work.job) });
            let (slot, grant) = (self.work.slot.clone(), self.work.grant.clone());
            (self.record.job_index, self.work) = (index, Arc::new(Work { slot, job, grant }));
        }
    }
}
