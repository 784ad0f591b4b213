//! Plays the server's shell, and its operator.

use control::Command;
use model::call::RestartScope;
use model::{Index, JobKey};

use super::{Due, LONGEST_FAULT_MS, Verdict, World};
use crate::checker::{Guarantee, Scene};
use crate::clock::one_in;
use crate::trace::{maintenance_story, part_in_rollout, storage_story};
use crate::workload;

impl World {
    pub(super) fn start_server(&mut self) {
        self.trace.say(self.time, None, format_args!("the server starts"));
        self.server.start(self.rng.u64(..), self.time);
        self.queue_commit(None);
    }

    pub(super) fn crash_server(&mut self) -> Verdict {
        let crashed = self.server.crash(self.rng.usize(..3));
        crashed.map_err(|error| {
            Guarantee::Durable.broken(format!("the store is unreadable: {error}"))
        })?;
        (0..self.machines.len()).for_each(|node| self.disconnect(node));
        let longest = if one_in(&mut self.rng, 3) { LONGEST_FAULT_MS } else { 500 };
        self.after_ms(0, longest, Due::StartServer);
        self.judge_store()
    }

    pub(super) fn tick_server(&mut self) {
        if let Some(core) = &mut self.server.core {
            core.tick(self.server.clock.read(self.time));
            self.queue_commit(None);
        }
    }

    /// A restore brings back no data, so no volume is deleted that one is going to bring back.
    pub(super) fn command(&mut self, command: Command) {
        let Some(core) = &mut self.server.core else { return };
        if self.archive.saved.is_some() && matches!(command, Command::DeleteVolume { .. }) {
            return;
        }
        match &command {
            Command::RegisterJob(it) => {
                let (spec, group) = (&it.spec, &it.spec.groups[0]);
                let story = format_args!("run {} ({:?}, {})", spec.key.id, spec.kind, group.count);
                self.trace.say(self.time, None, story);
            }
            Command::CreateVolume(spec) | Command::RegisterVolume { spec, .. } => {
                let (id, modes) = (&spec.key.id, spec.capabilities.iter().map(|it| it.access));
                let (plugin, bytes, modes) = (&spec.plugin, spec.size.min, Vec::from_iter(modes));
                let story = format_args!("provide {id} ({plugin}, {bytes}, {modes:?})");
                self.trace.say(self.time, None, story);
            }
            Command::ApplyProfiles(set) => {
                let set = set.iter().map(|it| (&it.name, &it.selector, &it.parameters));
                self.trace.say(self.time, None, format_args!("apply {:?}", Vec::from_iter(set)));
            }
            other => self.trace.say(self.time, None, format_args!("{other:?}")),
        }
        let reply = core.command(command.clone(), self.server.clock.read(self.time));
        match &reply {
            Ok(_) => self.checker.ordered(&command),
            Err(rejection) => self.trace.say(self.time, None, format_args!("   {rejection}")),
        }
        self.queue_commit(reply.ok().map(|reply| reply.index));
    }

    pub(super) fn run_job(&mut self, chosen: usize) {
        self.command(Command::RegisterJob(Box::new(self.jobs[chosen].clone().into())));
    }

    pub(super) fn purge(&mut self, job: JobKey) {
        let (skip_shutdown_delay, eval_priority) = (false, None);
        self.command(Command::StopJob { job, purge: true, skip_shutdown_delay, eval_priority });
    }

    /// `answer` is the index that an operator is told of once this is committed.
    pub(super) fn queue_commit(&mut self, answer: Option<Index>) {
        let Some(output) = self.server.take_output() else { return };
        if !output.batches.is_empty() || !output.messages.is_empty() || answer.is_some() {
            self.server.uncommitted.push_back((output, answer));
            self.after_ms(0, 10, Due::Commit { run: self.server.runs });
        }
    }

    pub(super) fn commit(&mut self) -> Verdict {
        let Some((output, answer)) = self.server.uncommitted.pop_front() else { return Ok(()) };
        let has_changes = !output.batches.is_empty();
        output.batches.into_iter().for_each(|batch| self.server.commit(batch));
        self.server.durable = output.state;
        if let Some(index) = answer {
            self.checker.acknowledged(index);
        }
        for (id, message) in output.messages {
            self.checker.check_message(&message)?;
            if let Some(node) = self.machines.iter().position(|machine| machine.info.id == id) {
                self.send_to_node(node, message);
            }
        }
        if has_changes { self.judge_store() } else { Ok(()) }
    }

    pub(super) fn judge_store(&mut self) -> Verdict {
        if self.trace.is_kept() {
            for alloc in self.checker.changed(&self.server.durable) {
                let tasks = alloc.status.tasks.iter().map(|(name, it)| {
                    let last = it.events.last().map(|event| event.kind.title());
                    format!("{name}.{} {:?} ({})", it.attempt, it.state, last.unwrap_or_default())
                });
                let (status, stop) = (alloc.client_status(), alloc.stop.map(|stop| stop.reason));
                let (id, slot, tasks) =
                    (alloc.id, &alloc.slot, tasks.collect::<Vec<_>>().join(", "));
                let (node, part) = (alloc.node, part_in_rollout(&alloc));
                let story = format_args!(
                    "{id:?} {slot} on {node:?}: {status:?}, stop {stop:?}{part}; {tasks}"
                );
                self.trace.say(self.time, None, story);
            }
            let mut story = storage_story(&self.server.durable);
            story.extend(maintenance_story(&self.server.durable));
            self.trace.say_changes(self.time, story);
        }
        self.checker.check_store(&self.server.durable, &self.machines)?;
        if self.has_maintenance {
            let (state, machines) = (&self.server.durable, &self.machines);
            self.checker.check_maintenance(state, machines, self.time, &mut self.trace)?;
        }
        if self.backend.has_pools() {
            let (state, machines, backend) = (&self.server.durable, &self.machines, &self.backend);
            self.checker.check_pools(&Scene { state, machines, backend })?;
        }
        self.checker.check_storage(&self.backend, &self.machines, &self.server.durable)
    }

    pub(super) fn operate(&mut self) {
        self.after_ms(0, 12_000, Due::Operator);
        let chosen = self.rng.usize(..self.jobs.len());
        let job = self.jobs[chosen].key.clone();
        let wanted = self.server.durable.job_allocations(&job).filter(|alloc| alloc.is_wanted());
        let alloc = self.rng.choice(wanted.map(|alloc| (alloc.id, alloc.node)).collect::<Vec<_>>());
        let (purge, skip_shutdown_delay) = (one_in(&mut self.rng, 3), one_in(&mut self.rng, 4));
        match (self.rng.u32(..8), alloc) {
            (0, _) => {
                self.command(Command::StopJob {
                    job,
                    purge,
                    skip_shutdown_delay,
                    eval_priority: None,
                });
            }
            (1, _) => self.command(Command::CollectGarbage),
            (2, Some((alloc, _))) => {
                self.command(Command::StopAllocation { alloc, skip_shutdown_delay })
            }
            (3 | 4, Some((alloc, node))) => self.restart(alloc, node),
            (draw, _) => {
                if draw > 5 {
                    workload::edit(&mut self.jobs[chosen], &mut self.rng);
                }
                self.run_job(chosen);
            }
        }
    }

    /// A node keeps a few directories that the server has forgotten, until it is told not to.
    pub(super) fn collect_on_nodes(&mut self) {
        for agent in self.machines.iter_mut().filter_map(|machine| machine.agent.as_mut()) {
            agent.wake_at = Some(self.time);
            drop(agent.core.collect(None));
        }
    }

    fn restart(&mut self, alloc: model::AllocId, node: model::NodeId) {
        let scope = match self.rng.u32(..3) {
            0 => RestartScope::Task("main".into()),
            1 => RestartScope::RunningTasks,
            _ => RestartScope::AllTasks,
        };
        let Some(machine) = self.machines.iter_mut().find(|it| it.info.id == node) else { return };
        let Some(agent) = &mut machine.agent else { return };
        if agent.core.restart(alloc, &scope, machine.clock.read(self.time)).is_ok() {
            agent.wake_at = Some(self.time);
            self.checker.restart_asked(alloc);
            self.trace.say(self.time, None, format_args!("restart {alloc:?}: {scope:?}"));
        }
    }
}
