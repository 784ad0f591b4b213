//! The operator who releases versions, drains nodes and holds instances.

use std::time::Duration;

use control::{Command, DeploymentOrder, DrainNote, Maintenance};
use model::{DrainSpec, JobSpec, NodeId};

use super::{Due, Verdict, World};
use crate::checker::Checker;
use crate::clock::{between, one_in};
use crate::workload;

impl World {
    pub(super) fn maintain(&mut self) {
        self.after_ms(0, 10_000, Due::Steward);
        let chosen = self.rng.usize(..self.jobs.len());
        match self.rng.u32(..8) {
            0..3 => {
                workload::risky_release(&mut self.jobs[chosen], &mut self.rng);
                self.run_job(chosen);
            }
            3 | 4 => self.steer_a_deployment(),
            5 | 6 => self.tend_a_node(),
            _ => self.hold_or_release(chosen),
        }
    }

    fn steer_a_deployment(&mut self) {
        let active = self.server.durable.deployments(..).filter(|it| it.status.is_active());
        let Some(id) = self.rng.choice(active.map(|it| it.id).collect::<Vec<_>>()) else { return };
        let order = match self.rng.u32(..6) {
            0 => DeploymentOrder::Fail,
            1 => DeploymentOrder::Pause,
            2 => DeploymentOrder::Resume,
            _ => DeploymentOrder::Promote(None),
        };
        self.command(Command::Deployment { id, order });
    }

    fn tend_a_node(&mut self) {
        let node = self.machines[self.rng.usize(..self.machines.len())].info.id;
        if self.server.durable.node(node).is_some_and(|it| it.is_ineligible) && self.rng.bool() {
            return self.reopen(node);
        }
        let deadline = match self.rng.u32(..5) {
            0 => {
                return self
                    .command(Maintenance::SetEligibility { node, is_eligible: false }.into());
            }
            1 => None,
            2 => Some(Duration::ZERO),
            _ => Some(between(&mut self.rng, 1000, 30_000)),
        };
        let ignore_system_jobs = one_in(&mut self.rng, 4);
        self.drain(node, DrainSpec { deadline, ignore_system_jobs });
    }

    fn drain(&mut self, node: NodeId, spec: DrainSpec) {
        self.command(Maintenance::Drain { node, spec, note: DrainNote::default() }.into());
    }

    fn reopen(&mut self, node: NodeId) {
        let note = DrainNote::default();
        self.command(Maintenance::CancelDrain { node, mark_eligible: true, note }.into());
    }

    fn hold_or_release(&mut self, chosen: usize) {
        let allocs = self.server.durable.job_allocations(&self.jobs[chosen].key);
        let latest: Vec<_> = allocs.filter(|it| it.next.is_none()).cloned().collect();
        let order = match self.rng.choice(latest) {
            Some(alloc) if alloc.hold.is_some() => Maintenance::Release { alloc: alloc.id },
            Some(alloc) => Maintenance::Hold { alloc: alloc.id, message: String::new() },
            None => return,
        };
        self.command(order.into());
    }

    /// Once the faults have ended, a drain that has a deadline must complete. It may need a
    /// plugin's controller, so that is given somewhere to run.
    pub(super) fn finish_drains(&mut self) -> Verdict {
        let state = self.server.durable.clone();
        let refuge = state.nodes(..).min_by_key(|it| it.drain.is_some()).map(|it| it.info.id);
        for node in state.nodes(..) {
            let deadline = Some(Duration::from_secs(10));
            match node.drain {
                _ if refuge == Some(node.info.id) => self.reopen(node.info.id),
                Some(drain) => self.drain(node.info.id, DrainSpec { deadline, ..drain.spec }),
                None => {}
            }
        }
        self.release_holds();
        self.release_soundly(workload::is_plugin);
        self.come_to(Checker::check_drained)
    }

    pub(super) fn end_maintenance(&mut self) {
        self.trace.say(self.time, None, format_args!("== maintenance ends"));
        let state = self.server.durable.clone();
        state.nodes(..).for_each(|node| self.reopen(node.info.id));
        self.release_holds();
        self.release_soundly(|_| true);
    }

    fn release_holds(&mut self) {
        let state = self.server.durable.clone();
        for alloc in state.allocations(..).filter(|alloc| alloc.hold.is_some()) {
            self.command(Maintenance::Release { alloc: alloc.id }.into());
        }
    }

    /// Whatever became of earlier deployments, one of a sound release must succeed.
    pub(super) fn deploy_once_more(&mut self) -> Verdict {
        self.release_soundly(|spec| spec.groups[0].update.is_some());
        self.come_to(Checker::check_deployed)
    }

    fn release_soundly(&mut self, is_chosen: impl Fn(&JobSpec) -> bool) {
        for chosen in 0..self.jobs.len() {
            let spec = &mut self.jobs[chosen];
            if !is_chosen(spec) {
                continue;
            }
            workload::sound_release(spec, &mut self.rng);
            let is_meant_to_run = spec.key.id.as_str() != workload::RIVAL
                && self.server.durable.job(&spec.key).is_some_and(|it| !it.job.stopped);
            if is_meant_to_run {
                self.run_job(chosen);
            }
        }
    }
}
