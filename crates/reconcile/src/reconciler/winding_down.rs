//! The two ways in which a node stops all its work with no order from the server.
//!
//! A cleanup ends every allocation. At a shutdown of the host, every task stops in order and every
//! volume is unmounted, but no allocation ends and no claim is given up. The next agent finds the
//! tasks pending.

use super::{Chore, Contact, Reconciler};
use crate::Wait;
use crate::alloc::Alloc;

impl Reconciler {
    /// From now on, stops everything and starts nothing. It needs no server.
    pub fn clean_up(&mut self) {
        self.cleaning_up = true;
        self.plan_everything();
    }

    /// Whether a cleanup has nothing left to do.
    pub fn is_clean(&self) -> bool {
        self.holds_nothing() && self.dirty.is_empty() && self.journal.is_idle()
    }

    /// From now on, stops everything and starts nothing. It needs no server, but tells one that answers.
    pub fn shut_down(&mut self) {
        self.shutting_down = true;
        self.plan_everything();
    }

    pub(super) const fn is_winding_down(&self) -> bool {
        self.cleaning_up || self.shutting_down
    }

    /// Whether every process, network and mount is proven gone, and the ledger says so.
    pub fn is_shut_down(&self) -> bool {
        let is_still = |alloc: &Alloc| alloc.holds_nothing() && !alloc.fixtures.holds_up_end();
        self.inventory == Chore::Done
            && self.dirty.is_empty()
            && self.journal.is_idle()
            && self.allocs.values().all(is_still)
            && self.storage.holds_nothing()
    }

    /// Whether some task is running out a delay that its job asks for, however long that is.
    pub fn is_delaying_a_stop(&self) -> bool {
        let mut watches = self.allocs.values().flat_map(|alloc| alloc.tasks.values());
        watches.any(|watch| matches!(watch.wait, Some(Wait::ShutdownDelay | Wait::Prestop(_))))
    }

    /// Whether a server that has answered has yet to confirm some allocation's status.
    pub fn owes_a_report(&self) -> bool {
        self.contact == Contact::Made && !self.allocs.values().all(Alloc::is_reported)
    }
}
