//! Undisturbed: which ends may bring others about, and why an agent may stop a task.

use control::State;
use model::{AttemptId, Role};
use reconcile::Ending;

use super::{Checker, Life, Verdict, ensure};
use crate::clock::Time;

impl Checker {
    pub(super) fn ended(&mut self, attempt: &AttemptId, code: Option<i32>, time: Time) {
        let Some(life) = self.lives.get_mut(attempt) else { return };
        life.ended_at = Some(time);
        let role = life.work.task(&attempt.task).map(|task| task.role);
        let is_errand = role.is_some_and(|role| role != Role::Main && !role.is_sidecar());
        if !(life.is_suspended || (is_errand && code == Some(0))) {
            self.bereaved.insert(attempt.alloc);
        }
    }

    pub(super) fn saved(&mut self, attempt: &AttemptId, ending: &Ending) {
        let Some(life) = self.lives.get_mut(attempt) else { return };
        life.saved = Some(ending.clone());
        // It ended by itself before the shutdown's signal came.
        if life.is_suspended && !ending.interrupted {
            self.bereaved.insert(attempt.alloc);
        }
    }

    pub(super) fn disturbed(&mut self, attempt: &AttemptId, stored: &State) -> Verdict {
        let Some(life) = self.lives.get(attempt) else { return Ok(()) };
        // That the server does not know of it is no order.
        let id = attempt.alloc;
        let is_ordered =
            stored.allocation(id).map_or(!self.was_forgotten(id), |it| !it.is_wanted());
        let has_reason = is_ordered || self.has_cause_to_stop(attempt, life);
        ensure!(
            has_reason || self.met_by_shutdown.contains(attempt),
            Undisturbed,
            "the agent set about stopping {attempt:?}, which is wanted"
        );
        if let Some(life) = self.lives.get_mut(attempt) {
            life.was_disturbed = true;
            life.is_suspended |= !has_reason;
        }
        Ok(())
    }

    /// Any but a shutdown, and an order that the store now holds.
    pub(super) fn has_cause_to_stop(&self, attempt: &AttemptId, life: &Life) -> bool {
        let id = attempt.alloc;
        let mut siblings = self.lives.iter().filter(|(other, _)| other.alloc == id);
        let is_bereaved = self.bereaved.contains(&id) || siblings.any(|(_, it)| it.is_forgotten());
        self.pasts(id).any(|past| !past.is_wanted())
            || self.is_dismissed(id)
            || self.cleaned_up.contains(&id)
            || self.restarted.contains(attempt)
            || life.may_be_stopped
            || life.is_mute
            || (life.work.tasks().len() > 1 && is_bereaved)
    }
}
