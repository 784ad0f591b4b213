//! Plays each agent's shell: feeds its core, and carries out what comes back.

use reconcile::{Action, Event, Ledger, Notice, Step, StepResult};

use super::{AgentDue, Due, LONGEST_FAULT_MS, Verdict, World};
use crate::backend::Request;
use crate::checker::Loss;
use crate::clock::{between, one_in};
use crate::faults::Fault;
use crate::host::{Happening, Host};
use crate::machine::Purpose;
use crate::trace::Brief;

impl World {
    pub(super) fn start_agent(&mut self, node: usize) -> Verdict {
        if self.machines[node].agent.is_some() {
            return Ok(());
        }
        if self.time < self.machines[node].off_until {
            self.after(self.machines[node].off_until - self.time, Due::StartAgent { node });
            return Ok(());
        }
        if self.machines[node].runs > 0 {
            self.lose_state(node)?;
        }
        let purpose = self.next_purpose(node);
        self.trace.say(self.time, Some(node), format_args!("the agent starts, for {purpose:?}"));
        self.checker.agent_started(node, purpose, &self.machines[node], self.time);
        self.machines[node].start_agent(purpose, self.time, &mut self.rng);
        if self.strikes(Fault::PluginLate, node, 3) {
            self.harm_a_plugin(node, Fault::PluginLate)?;
        }
        self.list_plugins(node);
        if purpose != Purpose::Work {
            self.review_later(node);
        }
        if purpose != Purpose::Cleanup {
            self.after_ms(0, 20, self.for_agent(node, AgentDue::Connect));
        }
        Ok(())
    }

    /// What operators and disks do to an agent's files while it is down.
    fn lose_state(&mut self, node: usize) -> Verdict {
        let loses_everything = self.strikes(Fault::LostDataDir, node, 10);
        let loses_ledger = loses_everything || self.strikes(Fault::LostLedger, node, 4);
        let loses_run_dir = self.strikes(Fault::LostRunDir, node, 6);
        let machine = &mut self.machines[node];
        let backup = std::mem::take(&mut machine.backup);
        if loses_ledger {
            let is_rolled_back = machine.restart_offline_after.is_none() && self.rng.bool();
            machine.ledger = if is_rolled_back { backup } else { Ledger::default() };
            self.checker.lost(node, Loss::Ledger);
        }
        if loses_run_dir {
            machine.host.wipe_run_directory();
            self.checker.lost(node, Loss::RunDir);
        }
        if loses_everything {
            machine.ledger = Ledger::default();
            machine.host.wipe_exits();
            machine.host.fixtures.wipe_images();
            self.checker.lost(node, Loss::Exits);
            for alloc in machine.host.directories().collect::<Vec<_>>() {
                machine.host.remove_task_directories(alloc);
                self.checker.may_be_stopped(alloc);
            }
        }
        machine.backup = machine.ledger.clone();
        self.witness(node)
    }

    /// Steps that have not begun die with the agent, but for a launch that is with the spawner.
    pub(super) fn kill_agent(&mut self, node: usize) {
        let machine = &mut self.machines[node];
        let Some(agent) = machine.agent.take() else { return };
        machine.host.lose_agent();
        for step in agent.steps.values() {
            if let Step::Attempt(attempt, Action::Launch(work)) = step
                && self.rng.bool()
            {
                machine.host.queue_launch(attempt, work, between(&mut self.rng, 0, 200));
            }
        }
        if let Some(write) = agent.write.filter(|_| self.rng.bool()) {
            machine.save(write);
        }
        let longest = if one_in(&mut self.rng, 4) { LONGEST_FAULT_MS } else { 200 };
        self.after_ms(0, longest, Due::StartAgent { node });
    }

    /// The core plans soon, so that events sometimes come together, as they do in the real loop.
    pub(super) fn tell(&mut self, node: usize, event: Event) {
        let machine = &mut self.machines[node];
        if let Some(agent) = &mut machine.agent {
            agent.core.handle(event, machine.clock.read(self.time));
            let soon = self.time + between(&mut self.rng, 0, 1);
            agent.wake_at = Some(agent.wake_at.map_or(soon, |time| time.min(soon)));
        }
    }

    pub(super) fn plan(&mut self, node: usize) -> Verdict {
        let machine = &mut self.machines[node];
        let Some(agent) = &mut machine.agent else { return Ok(()) };
        let output = agent.core.plan(machine.clock.read(self.time));
        agent.wake_at = output.wake_at.map(|uptime| machine.clock.when(uptime));
        agent.has_obeyed |= output.notices.iter().any(|it| matches!(it, Notice::Registered { .. }));
        agent.was_refused |= output.notices.iter().any(|it| matches!(it, Notice::Refused { .. }));
        if agent.purpose == Purpose::Cleanup && agent.core.is_clean() {
            return self.finish_cleanup(node);
        }
        self.checker.check_heartbeats(
            node,
            agent.is_connected,
            !output.messages.is_empty(),
            self.time,
        )?;
        if let Some(leases) = output.leases {
            machine.host.take_leases(leases, |uptime| machine.clock.when(uptime));
        }
        if output.write.is_some() {
            agent.write = output.write;
            self.after_ms(0, 10, self.for_agent(node, AgentDue::Write));
        }
        output.messages.into_iter().for_each(|message| self.send_to_server(node, message));
        output.steps.into_iter().try_for_each(|step| self.begin(node, step))?;
        output.inspections.into_iter().for_each(|it| self.begin_inspection(node, it));
        output.abandoned.iter().for_each(|id| self.abandon(node, id));
        self.checker.check_acquisitions(node, &self.machines[node])?;
        self.follow_shutdown(node)
    }

    fn begin(&mut self, node: usize, step: Step) -> Verdict {
        self.checker.check_step(node, &step, &self.machines[node], self.time)?;
        self.trace.count(step.kind().name());
        self.tickets += 1;
        let ticket = self.tickets;
        // An errand waits for nothing on the host. Only its plugin can hold it up.
        let hangs = !matches!(step, Step::Errand(..)) && self.strikes(Fault::HungStep, node, 60);
        let usual = self.begin_fetch(node, &step, ticket).unwrap_or(2);
        if let Some(agent) = &mut self.machines[node].agent {
            agent.steps.insert(ticket, step);
        }
        let longest = if hangs { LONGEST_FAULT_MS } else { usual };
        self.after_ms(0, longest, self.for_agent(node, AgentDue::Perform { ticket }));
        Ok(())
    }

    pub(super) fn perform(&mut self, node: usize, ticket: u64) -> Verdict {
        if self.machines[node].agent.is_none() {
            return Ok(());
        }
        if self.strikes(Fault::CrashAtStep, node, 60) {
            self.kill_agent(node);
            return Ok(());
        }
        let agent = self.machines[node].agent.as_mut();
        let Some(step) = agent.and_then(|agent| agent.steps.remove(&ticket)) else { return Ok(()) };
        if let Some(request) = Request::of(node, &step) {
            return self.call_plugin(request);
        }
        if let Some(result) = self.thwart(node, &step) {
            return self.finish(node, step, result);
        }
        let result = match &step {
            Step::Attempt(attempt, Action::Launch(work))
                if self.strikes(Fault::LateLaunch, node, 10) =>
            {
                let delay = between(&mut self.rng, 0, 30);
                self.machines[node].host.queue_launch(attempt, work, delay);
                Err("the keeper did not answer".to_owned())
            }
            _ => self.try_once(node, |host| host.perform(&step)),
        };
        self.finish(node, step, result.unwrap_or_else(StepResult::Failed))
    }

    /// It may report a failure, whether or not it had its effect.
    pub(super) fn try_once<T>(
        &mut self,
        node: usize,
        effect: impl FnOnce(&mut Host) -> T,
    ) -> Result<T, String> {
        if !self.strikes(Fault::FailedStep, node, 30) {
            return Ok(effect(&mut self.machines[node].host));
        }
        if self.rng.bool() {
            effect(&mut self.machines[node].host);
        }
        Err("injected".to_owned())
    }

    pub(super) fn finish(&mut self, node: usize, step: Step, result: StepResult) -> Verdict {
        self.tell_of_step(node, "", &step, &result);
        self.witness(node)?;
        self.checker.check_fixture_effect(&step, &result, &self.machines[node].host)?;
        // The steps of a kill are few, and what matters most is a crash between them.
        let is_killing = matches!(step, Step::Attempt(_, Action::Freeze | Action::KillEach));
        if self.strikes(Fault::CrashAtStep, node, if is_killing { 4 } else { 60 }) {
            self.kill_agent(node);
        } else {
            self.after_ms(0, 2, self.for_agent(node, AgentDue::Answer(Box::new((step, result)))));
        }
        Ok(())
    }

    pub(super) fn tell_of_step(
        &mut self,
        node: usize,
        aside: &str,
        step: &Step,
        result: &StepResult,
    ) {
        let story = format_args!("{aside}{}: {}", Brief(step), Brief(result));
        self.trace.say(self.time, Some(node), story);
    }

    pub(super) fn answer(&mut self, node: usize, (step, result): (Step, StepResult)) {
        self.checker.answered(node, &step, &result, self.time);
        self.tell(node, Event::Finished(step, result));
    }

    pub(super) fn write_ledger(&mut self, node: usize) {
        if self.machines[node].agent.is_some() && self.strikes(Fault::CrashAtStep, node, 60) {
            return self.kill_agent(node);
        }
        let machine = &mut self.machines[node];
        let Some(write) = machine.agent.as_mut().and_then(|it| it.write.take()) else { return };
        if machine.host.is_disk_full {
            return self.fail_write(node, "the disk is full");
        }
        machine.save(write);
        match self.strikes(Fault::FailedStep, node, 30) {
            true => self.fail_write(node, "injected"),
            false => self.tell(node, Event::Written(Ok(()))),
        }
    }

    fn fail_write(&mut self, node: usize, error: &str) {
        self.checker.lost(node, Loss::Write);
        self.tell(node, Event::Written(Err(error.to_owned())));
    }

    /// Shows the checker what has just happened on a host, and passes hints on to its agent.
    pub(super) fn witness(&mut self, node: usize) -> Verdict {
        for happening in self.machines[node].host.take_happenings() {
            match happening {
                Happening::Lapsed(_) => self.trace.count("leases run out"),
                Happening::ShutDown(_) => self.trace.count("mounts shut down"),
                _ => {}
            }
            match &happening {
                Happening::Hint(alloc) => self.tell(node, Event::Changed(*alloc)),
                Happening::Started(attempt, work) => {
                    self.trace.count("tasks started");
                    if Host::claims_of(attempt, work).next().is_some() {
                        self.trace.count("tasks started on volumes");
                    }
                    if !Host::fixtures_of(attempt, work).is_empty() {
                        self.trace.count("tasks started on fixtures");
                    }
                    let story = format_args!("** {attempt:?} starts, as {}", work.slot);
                    self.trace.say(self.time, Some(node), story);
                }
                other => self.trace.say(self.time, Some(node), format_args!("** {other:?}")),
            }
            let stored = &self.server.durable;
            self.checker.witness(node, &happening, &self.machines, stored, self.time)?;
        }
        Ok(())
    }
}
