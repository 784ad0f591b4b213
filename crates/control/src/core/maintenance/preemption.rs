//! The scheduler's settings, and the stops that a preemption calls for.

use model::{Allocation, Index, SchedulerConfig, SchedulerRecord, StopReason, Trigger};

use crate::Rejection;
use crate::core::Core;
use crate::stored::Record;

impl Core {
    pub(super) fn configure_scheduler(
        &mut self,
        config: SchedulerConfig,
        expected: Option<Index>,
    ) -> Result<(), Rejection> {
        let old = self.state().scheduler_record();
        let actual = old.map(|old| old.stamps.modify_index).unwrap_or_default();
        if let Some(expected) = expected.filter(|expected| *expected != actual) {
            return Err(Rejection::StaleConfiguration { expected, actual });
        }
        self.write_scheduler(config);
        self.journal.state().nodes(..).for_each(|node| self.agenda.room_on(node.info.id));
        Ok(())
    }

    /// A winner is committed before its victims' stops, which a leader may not have lived to write.
    pub(super) fn resume_preemption(&mut self) {
        let state = self.state().clone();
        if state.scheduler_record().is_none() {
            self.write_scheduler(self.config.scheduler);
        }
        let winners = state.awaited_victims().filter_map(|id| state.winners_over(id).next());
        winners.for_each(|winner| self.evict_for(winner));
    }

    pub(in crate::core) fn evict_for(&mut self, winner: &Allocation) {
        for id in &winner.preempted {
            if let Some(victim) = self.state().allocation(*id).filter(|it| it.is_wanted()) {
                let victim =
                    Allocation { preempted_by: Some(winner.id), ..Allocation::clone(victim) };
                self.displace(&victim, StopReason::Preempted, Trigger::Preemption);
            }
        }
    }

    fn write_scheduler(&mut self, config: SchedulerConfig) {
        let old = self.state().scheduler_record();
        let mut step = self.step(1);
        let stamps = step.stamps(old.map(|old| old.stamps));
        step.put(Record::Scheduler(SchedulerRecord { config, stamps }));
    }
}
