//! Whose ephemeral disk an allocation starts with. Nothing is stored for it.
//!
//! An instance's disk is with the latest of its allocations that has started a task. One that never
//! did is passed over, so the disk outlasts any number of successors that fail to start.

use std::iter::successors;

use model::disk::Heritage;
use model::{Allocation, DiskCarry, EventKind, Phase, StopReason};

use super::State;

impl State {
    pub fn heritage(&self, heir: &Allocation) -> Heritage {
        let carry = self.disk_carry(heir);
        if carry == DiskCarry::Nowhere || has_started(heir) {
            return Heritage::Nothing(None);
        }
        let mut previous = heir.previous;
        while let Some(id) = previous {
            let Some(earlier) = self.allocation(id) else {
                return nothing(format!("allocation {} has been forgotten", id.short()));
            };
            if let Some(heritage) = self.heritage_from(earlier, heir, carry) {
                return heritage;
            }
            previous = earlier.previous;
        }
        Heritage::Nothing(None)
    }

    /// `None` if `earlier` is passed over.
    fn heritage_from(
        &self,
        earlier: &Allocation,
        heir: &Allocation,
        carry: DiskCarry,
    ) -> Option<Heritage> {
        let (id, node) = (earlier.id.short(), self.name_node(earlier.node));
        let out_of_reach = match carry {
            _ if earlier.node == heir.node => None,
            DiskCarry::SameNode => Some("and migrate is not set"),
            _ if self.is_fenced(earlier.node) => Some("which is fenced"),
            _ => self.node(earlier.node).is_none().then_some("which was purged"),
        };
        if let Some(why) = out_of_reach {
            return has_started(earlier)
                .then(|| nothing(format!("allocation {id} has the disk on {node}, {why}")));
        }
        let may_have_it = has_started(earlier) || earlier.holds_resources();
        Some(if may_have_it && !self.is_ready(earlier.node) {
            Heritage::Awaited(format!(
                "allocation {id} has the disk on {node}, which is down; if that is gone for good, \
                 run `tentpeg node fence {}`",
                earlier.node.short()
            ))
        } else if earlier.holds_resources() {
            Heritage::Awaited(format!("allocation {id} on {node} has yet to end"))
        } else if gave_up(earlier) {
            nothing(format!("an operator stopped allocation {id} while it waited for it"))
        } else if !may_have_it {
            return None;
        } else if earlier.node == heir.node {
            Heritage::Here(earlier.id)
        } else {
            Heritage::Elsewhere(earlier.id, earlier.node)
        })
    }

    /// Whether a successor, placed or yet to be, may still look for its disk at this allocation, or
    /// by way of it.
    pub(crate) fn is_disk_awaited(&self, alloc: &Allocation) -> bool {
        let line = || successors(Some(alloc), |it| self.allocation(it.next?).map(|next| &**next));
        let carries = |it: &Allocation| self.disk_carry(it) != DiskCarry::Nowhere;
        line().take(2).any(carries)
            && !line().skip(1).any(|later| has_started(later) || gave_up(later))
            && line()
                .last()
                .is_some_and(|last| carries(last) && (last.is_wanted() || self.has_seat(last)))
    }

    fn disk_carry(&self, alloc: &Allocation) -> DiskCarry {
        self.group_of(alloc).map(|group| group.disk_carry).unwrap_or_default()
    }
}

fn has_started(alloc: &Allocation) -> bool {
    alloc.status.phase == Phase::Running
        || alloc.status.tasks.values().any(|task| task.started_at.is_some())
}

/// Stopping an allocation that waits for its disk is how an operator does without that. A stop of one
/// that is stuck on anything else, such as its image, must not cost the disk.
fn gave_up(alloc: &Allocation) -> bool {
    let is_operators = alloc.stop.is_some_and(|stop| stop.reason == StopReason::Operator);
    let mut events = alloc.status.tasks.values().flat_map(|task| &task.events);
    let was_waiting = events.any(|event| event.kind == EventKind::DiskNotArrived);
    is_operators && was_waiting && !alloc.holds_resources() && !has_started(alloc)
}

fn nothing(why: String) -> Heritage {
    Heritage::Nothing(Some(why))
}
