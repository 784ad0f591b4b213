//! The node's half of a turn: asking for one, and ending it once the allocation is healthy again.
//!
//! Only the status is stored. As with a probation, a new agent begins both clocks again.

use model::{HealthPolicy, Index, Now, Uptime};

use super::changes::{Restart, note_once};
use crate::Wait;
use crate::alloc::{Alloc, Plan};

#[derive(Debug, Default)]
pub(crate) struct Turn {
    /// The latest that the server has given. It may be over.
    pub(super) granted: Option<Index>,
    began: Option<Uptime>,
    well_since: Option<Uptime>,
    /// Its events say that it is not healthy in time.
    is_overdue: bool,
}

impl Turn {
    pub fn grant(&mut self, granted: Option<Index>) {
        if self.granted != granted {
            *self = Self { granted, ..Self::default() };
        }
    }
}

impl Alloc {
    fn open_turn(&self) -> Option<Index> {
        let turns = self.record()?.status.turns;
        self.turn.granted.filter(|_| turns.is_open(self.turn.granted))
    }

    /// Work that runs to completion has no quorum to keep.
    pub(super) fn may_restart(&self) -> bool {
        let is_batch =
            self.known.as_ref().is_some_and(|it| it.work.job.spec.kind.runs_to_completion());
        is_batch || self.open_turn().is_some()
    }

    /// `nearest` is that of the task which is nearest to a restart.
    pub(crate) fn follow_turn(&mut self, nearest: Restart, now: Now, plan: &mut Plan) {
        let is_asking = nearest == Restart::Due && !self.may_restart();
        let open = self.open_turn();
        let ended = open.filter(|_| self.has_recovered(nearest, now, plan));
        if let Some(known) = &mut self.known {
            let turns = &mut known.record.status.turns;
            (turns.is_asking, turns.ended) = (is_asking, ended.unwrap_or(turns.ended));
        }
    }

    fn has_recovered(&mut self, nearest: Restart, now: Now, plan: &mut Plan) -> bool {
        let Some(work) = self.known.as_ref().map(|known| known.work.clone()) else { return false };
        let health = work.group().map(|group| group.turn_health()).unwrap_or_default();
        let HealthPolicy { check, min_healthy_time, healthy_deadline } = health;
        let (ailment, turn) = (self.ailment(check), &mut self.turn);
        let deadline = *turn.began.get_or_insert(now.uptime) + healthy_deadline;
        let is_well = ailment.is_none() && nearest == Restart::NotNeeded;
        turn.well_since = is_well.then(|| turn.well_since.unwrap_or(now.uptime));
        match turn.well_since.map(|since| since + min_healthy_time) {
            Some(at) if at <= now.uptime => return true,
            Some(at) => plan.wake_by(at),
            None if now.uptime < deadline => plan.wake_by(deadline),
            None => {}
        }
        let is_news = ailment.is_some()
            && deadline <= now.uptime
            && !std::mem::replace(&mut turn.is_overdue, true);
        let ailment = ailment.map(|ailment| ailment.to_string());
        for task in work.tasks().iter().filter(|task| task.has_changing_files()) {
            if self.running_attempt(&task.name).is_some() && !self.is_stopping(&task.name) {
                self.show(&task.name, Wait::Recovery(ailment.clone()));
            }
            if let Some(status) = self.status_of(&task.name).filter(|_| is_news) {
                let message = format!(
                    "Not healthy within {healthy_deadline:?} of its turn to restart, \
                     which holds up the rest of its group"
                );
                note_once(status, &message, now.wall);
            }
        }
        false
    }
}
