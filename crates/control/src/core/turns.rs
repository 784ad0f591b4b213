//! Gives out the turns in which instances restart for a changed template.

use model::Allocation;

use super::Core;

impl Core {
    pub(super) fn has_turn_to_give(&self) -> bool {
        self.state().next_to_pass_turn_on().or(self.state().next_to_get_turn()).is_some()
    }

    pub(super) fn tend_turns(&mut self, budget: usize) {
        for _ in 0..budget {
            if let Some(replaced) = self.state().next_to_pass_turn_on().cloned() {
                self.pass_turn_on(&replaced);
            } else if let Some(alloc) = self.state().next_to_get_turn().cloned() {
                self.set_turn(&alloc, true);
            } else {
                return;
            }
        }
    }

    /// Or a template that kills each instance would go on through the group, a replacement at a time.
    /// A crash between the two steps only repeats the first.
    fn pass_turn_on(&mut self, replaced: &Allocation) {
        let successor = replaced.next.and_then(|next| self.state().allocation(next));
        if let Some(successor) = successor.filter(|it| !it.holds_turn()).cloned() {
            self.set_turn(&successor, true);
        }
        self.set_turn(replaced, false);
    }

    fn set_turn(&mut self, alloc: &Allocation, is_given: bool) {
        let mut step = self.step(1);
        let order_index = step.index();
        // A node that has come from another cluster may have ended a turn with a higher index.
        let turn = is_given.then(|| order_index.max(alloc.status.turns.ended.next()));
        step.put_allocation(Allocation { turn, order_index, ..alloc.clone() });
        self.sessions.order_changed(alloc);
        // It now goes first in a deployment, as the others may be waiting for it.
        if is_given && self.state().current_deployment(&alloc.slot.job).is_some() {
            self.agenda.review_allocation(self.journal.state(), alloc, None);
        }
    }
}
