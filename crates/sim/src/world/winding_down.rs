//! Plays the operator who cleans a node up, and the init system that shuts its host down.

use std::mem::{replace, take};

use super::{AgentDue, Verdict, World};
use crate::checker::Loss;
use crate::faults::Fault;
use crate::machine::Purpose;

/// As the agent has it.
const REPORT_PATIENCE_MS: u64 = 2000;

impl World {
    pub(super) fn next_purpose(&mut self, node: usize) -> Purpose {
        if take(&mut self.machines[node].is_going_down) {
            Purpose::Shutdown
        } else if self.machines[node].runs > 0 && self.strikes(Fault::Cleanup, node, 15) {
            Purpose::Cleanup
        } else {
            Purpose::Work
        }
    }

    pub(super) fn review_later(&mut self, node: usize) {
        self.after_ms(5000, 10_000, self.for_agent(node, AgentDue::ReviewWindingDown));
    }

    /// Either is given up only if it waits for a plugin which is hung, or not running. The host of
    /// a shutdown then goes down all the same.
    pub(super) fn review_winding_down(&mut self, node: usize) {
        let Some(purpose) = self.machines[node].agent.as_ref().map(|it| it.purpose) else { return };
        if !self.lacks_a_plugin(node) {
            return self.review_later(node);
        }
        self.trace.say(self.time, Some(node), format_args!("the {purpose:?} is given up"));
        match purpose {
            Purpose::Shutdown => self.cut_power(node, Loss::Power),
            _ => self.kill_agent(node),
        }
    }

    pub(super) fn finish_cleanup(&mut self, node: usize) -> Verdict {
        self.checker.check_cleaned_up(&self.machines[node].host)?;
        self.trace.say(self.time, Some(node), format_args!("the cleanup is done"));
        self.kill_agent(node);
        Ok(())
    }

    /// It comes after each plan.
    pub(super) fn follow_shutdown(&mut self, node: usize) -> Verdict {
        let machine = &mut self.machines[node];
        let agent = machine.agent.as_mut().filter(|it| it.purpose == Purpose::Shutdown);
        if agent.is_some_and(|it| it.core.is_shut_down() && !replace(&mut it.has_shut_down, true)) {
            self.checker.check_shut_down(&machine.host)?;
            self.trace.count("shutdowns completed");
            self.trace.say(self.time, Some(node), format_args!("the shutdown is done"));
            self.after_ms(0, REPORT_PATIENCE_MS, self.for_agent(node, AgentDue::Reboot));
        }
        Ok(())
    }

    /// With no attempt under way, nothing is lost that a wipe of the run directory would not take.
    pub(super) fn reboot(&mut self, node: usize) {
        let machine = &self.machines[node];
        if machine.agent.is_some() {
            let is_still = machine.ledger.allocs.values().all(|record| record.open.is_empty());
            self.trace.say(self.time, Some(node), format_args!("the host reboots"));
            self.cut_power(node, if is_still { Loss::RunDir } else { Loss::Power });
        }
    }
}
