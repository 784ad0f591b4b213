//! What deployments, drains and holds promise, judged on each change of the store.

use std::sync::Arc;

use control::State;
use model::{
    Allocation, AttemptId, DeploymentStatus, DrainStatus, Group, HealthCheck, JobKind, Node,
    NodeStatus, Part, Phase, StopReason,
};
use reconcile::Work;

use super::{Checker, Loss, Scene, Verdict, ensure};
use crate::clock::Time;
use crate::machine::Machine;
use crate::trace::Trace;
use crate::workload::{is_plugin, is_sick};

/// One commit, which may hold several steps. So only what held on both sides surely held between.
#[derive(Clone, Copy)]
struct Commit<'a> {
    before: &'a State,
    after: &'a State,
}

impl Checker {
    pub fn work_of(&self, attempt: &AttemptId) -> Option<&Arc<Work>> {
        self.lives.get(attempt).map(|life| &life.work)
    }

    pub fn check_maintenance(
        &mut self,
        after: &State,
        machines: &[Machine],
        time: Time,
        trace: &mut Trace,
    ) -> Verdict {
        let before = &std::mem::replace(&mut self.last_state, after.clone());
        if before.last_restore() != after.last_restore() {
            return Ok(());
        }
        let commit = Commit { before, after };
        for alloc in after.allocations(..) {
            let old = before.allocation(alloc.id);
            if old.is_none() {
                commit.check_placement(alloc)?;
            }
            if old.and_then(|old| old.verdict()) != alloc.verdict() {
                self.check_verdict(alloc, after, time)?;
            }
            if commit.stops(alloc, StopReason::JobUpdated) {
                commit.check_replacement(alloc)?;
            }
            if commit.is_paced_move(alloc) {
                trace.count("instances moved by a drain");
                commit.check_move(alloc)?;
            }
        }
        for machine in machines {
            if let Some(node) = commit.drained(machine) {
                trace.count("drains completed");
                self.check_empty(node, commit, machine)?;
            }
        }
        commit.count_deployments(trace);
        Ok(())
    }

    /// Its main task has truly run for long enough, and is not one that fails its check.
    fn check_verdict(&self, alloc: &Allocation, state: &State, time: Time) -> Verdict {
        let is_healthy = alloc.verdict().is_some_and(|verdict| verdict.is_healthy);
        let Some(health) = alloc.probation.filter(|_| is_healthy).map(|it| it.health) else {
            return Ok(());
        };
        let lives = self.lives.iter().filter(|(it, _)| it.alloc == alloc.id);
        let mains = lives.filter(|(it, life)| life.work.tasks()[0].name == it.task);
        let longest = mains.map(|(_, it)| it.ended_at.unwrap_or(time) - it.started_at).max();
        let has_lasted = longest.is_some_and(|it| it.mul_f64(1.1) >= health.min_healthy_time);
        // With its record lost, a keeper that is slow to start its task looks like one that has.
        let mut intended = self.nodes.iter().flat_map(|facts| &facts.intended);
        let is_starting_unseen = longest.is_none()
            && intended.any(|(it, losses)| it.alloc == alloc.id && losses.contains(&Loss::RunDir));
        let may_seem_to = has_lasted || is_starting_unseen || self.stalled.contains(&alloc.id);
        ensure!(may_seem_to, Paced, "{:?} is healthy, having run for {longest:?}", alloc.id);
        let fails = state
            .version(alloc.job_index)
            .is_some_and(|job| is_sick(&job.spec) && !job.spec.groups[0].services.is_empty());
        let is_excused = health.check == HealthCheck::TaskStates;
        ensure!(!fails || is_excused, Paced, "{:?} is healthy, and fails its check", alloc.id);
        Ok(())
    }

    /// The machine can now be switched off, with no harm to anything that the drain was to move.
    fn check_empty(&self, node: &Node, commit: Commit, machine: &Machine) -> Verdict {
        let (id, state) = (node.info.id, commit.after);
        let drain = commit.before.node(id).and_then(|node| node.drain);
        let spares_system = drain.is_none_or(|drain| drain.spec.ignore_system_jobs);
        let is_spared = |alloc| match state.allocation(alloc) {
            Some(alloc) => state.version(alloc.job_index).is_some_and(|job| {
                spares_system && (job.spec.kind == JobKind::System || is_plugin(&job.spec))
            }),
            None => self.is_unknown(alloc, state),
        };
        let left = machine.host.populated().find(|attempt| !is_spared(attempt.alloc));
        ensure!(left.is_none(), OrderedRelease, "the drain of {id:?} completed under {left:?}");
        let left = machine.host.mounts.targets.keys().find(|claim| !is_spared(claim.alloc));
        ensure!(left.is_none(), OrderedRelease, "the drain of {id:?} completed under {left:?}");
        let left = machine.host.mounts.all().next().filter(|_| !spares_system);
        ensure!(left.is_none(), OrderedRelease, "the drain of {id:?} completed under {left:?}");
        Ok(())
    }

    pub fn check_drained(&self, scene: &Scene) -> Verdict {
        let state = scene.state;
        // The volume of unknown work is the operator's to give up.
        let is_due = |node: &&Arc<Node>| node.drain.is_some() && node.stray_volumes.is_empty();
        let Some(node) = state.nodes(..).find(is_due) else { return Ok(()) };
        let left = state.node_allocations(node.info.id).filter(|it| it.holds_resources());
        let left: Vec<_> = left.map(|it| (it.slot.to_string(), state.needed_by(it))).collect();
        let (id, wait) = (node.info.id, state.unreleased(node, |_| true));
        let account = format!("the drain of {id:?} does not complete: {left:?}, {wait:?}");
        Err(super::Guarantee::Convergence.broken(account))
    }

    /// Each job's current version has been deployed, and is all that runs of it.
    pub fn check_deployed(&self, Scene { state, .. }: &Scene) -> Verdict {
        for job in state.jobs(..).map(|view| view.job).filter(|job| !job.stopped) {
            let (key, group) = (&job.spec.key, &job.spec.groups[0]);
            if group.update.is_none() || group.count == 0 {
                continue;
            }
            let deployment = state.job_deployments(key).find(|it| it.job_index == job.index);
            let status = deployment.map(|it| &it.status);
            let has_succeeded = status == Some(&DeploymentStatus::Successful);
            ensure!(has_succeeded, Convergence, "the deployment of {} is {status:?}", key.id);
            let mut wanted = state.job_allocations(key).filter(|alloc| alloc.is_wanted());
            let old = wanted.find(|it| it.job_index != job.index || it.is_canary()).map(|it| it.id);
            ensure!(old.is_none(), Convergence, "{old:?} has outlasted a deployment");
        }
        Ok(())
    }
}

impl<'a> Commit<'a> {
    fn stops(self, alloc: &Allocation, reason: StopReason) -> bool {
        alloc.stop.is_some_and(|stop| stop.reason == reason)
            && self.before.allocation(alloc.id).is_some_and(|old| old.is_wanted())
    }

    /// The allocation's group in its job's current version, if that is a service.
    fn service_group(self, alloc: &Allocation) -> Option<&'a Group> {
        let spec = &self.after.job(&alloc.slot.job)?.job.spec;
        (spec.kind == JobKind::Service).then(|| &spec.groups[0])
    }

    fn check_placement(self, alloc: &Allocation) -> Verdict {
        let (id, sides) = (alloc.id, [self.before, self.after]);
        let is_closed = |state: &State| state.node(alloc.node).is_some_and(|it| it.is_ineligible);
        let is_needed = self.after.version(alloc.job_index).is_some_and(|it| is_plugin(&it.spec))
            && sides.iter().any(|state| state.node_volumes(alloc.node).next().is_some());
        ensure!(
            is_needed || !sides.into_iter().all(is_closed),
            Paced,
            "{id:?} is placed on an ineligible node"
        );
        let is_per_node = self.service_group(alloc).is_none();
        let is_held = |state: &State| {
            state.job_allocations(&alloc.slot.job).any(|it| {
                it.hold.is_some()
                    && it.slot == alloc.slot
                    && (!is_per_node || it.node == alloc.node)
            })
        };
        let takes_its_place = sides.into_iter().all(is_held) && !alloc.is_canary();
        ensure!(!takes_its_place, Paced, "{id:?} is placed, though its instance is held");
        Ok(())
    }

    fn check_replacement(self, old: &Allocation) -> Verdict {
        let Some(policy) = self.service_group(old).and_then(|group| group.update) else {
            return Ok(());
        };
        let (job, state) = (&old.slot.job, self.after);
        let Some(deployment) = state.current_deployment(job).filter(|_| !old.is_canary()) else {
            return Ok(());
        };
        let is_early = deployment.groups.values().any(|it| it.canaries > 0 && !it.is_promoted);
        ensure!(!is_early, Paced, "{:?} is replaced before its canaries are promoted", old.id);

        let is_unproven = |alloc: &&Arc<Allocation>| {
            let replaces = alloc.previous.and_then(|id| state.allocation(id)?.stop);
            let member = alloc.deployment.filter(|it| it.id == deployment.id && !it.was_up);
            replaces.is_some_and(|stop| stop.reason == StopReason::JobUpdated)
                && alloc.is_wanted()
                && !alloc.silent
                && state.node(alloc.node).is_some_and(|node| node.status == NodeStatus::Ready)
                && member.is_some_and(|it| {
                    it.part == Part::Instance && !it.ruling.is_some_and(|it| it.is_healthy)
                })
        };
        let down: Vec<_> = state.job_allocations(job).filter(is_unproven).map(|it| it.id).collect();
        let is_within = down.len() <= policy.max_parallel as usize;
        let adds_one = old.next.is_some_and(|next| down.contains(&next));
        ensure!(is_within || !adds_one, Paced, "an update has {down:?} down at once");
        Ok(())
    }

    /// A drain stops a running instance of a service, and no deadline makes it.
    fn is_paced_move(self, alloc: &Allocation) -> bool {
        let has_time = |state: &State| {
            let drain = state.node(alloc.node).and_then(|node| node.drain);
            drain.map(|drain| !drain.is_overdue(alloc.stamps.modified_at))
        };
        self.stops(alloc, StopReason::Drained)
            && self.service_group(alloc).is_some()
            && self.after.version(alloc.job_index).is_some_and(|it| !is_plugin(&it.spec))
            && alloc.status.phase == Phase::Running
            && !alloc.is_canary()
            && has_time(self.after).or(has_time(self.before)) == Some(true)
    }

    fn check_move(self, moved: &Allocation) -> Verdict {
        let Some(group) = self.service_group(moved) else { return Ok(()) };
        let of_instance = |state: &'a State, index: u32| {
            let allocs = state.job_allocations(&moved.slot.job);
            allocs.filter(move |alloc| alloc.slot.index == index)
        };
        let is_up = |state, index| {
            of_instance(state, index).any(|it| {
                it.is_wanted() && (it.status.phase == Phase::Running || it.verdict().is_some())
            })
        };
        let is_down = |index: &u32| {
            let moves_too = of_instance(self.after, *index).any(|it| self.is_paced_move(it));
            !is_up(self.after, *index) && (moves_too || !is_up(self.before, *index))
        };
        let down: Vec<_> = (0..group.count).filter(is_down).collect();
        let is_within = down.len() <= group.migrate.max_parallel as usize;
        ensure!(is_within, Paced, "a drain stops {:?}, with instances {down:?} down", moved.id);
        Ok(())
    }

    /// A node that is down was fenced, which is the operator's word that nothing runs there.
    fn drained(self, machine: &Machine) -> Option<&'a Node> {
        let is_complete = |node: &Node| {
            node.last_drain.as_ref().is_some_and(|it| it.status == DrainStatus::Complete)
        };
        let (old, new) = (self.before.node(machine.info.id)?, self.after.node(machine.info.id)?);
        (is_complete(new) && !is_complete(old) && new.status == NodeStatus::Ready).then_some(new)
    }

    fn count_deployments(self, trace: &mut Trace) {
        for new in self.after.deployments(..) {
            let Some(old) = self.before.deployment(new.id) else { continue };
            if old.awaits_promotion() && !new.awaits_promotion() {
                trace.count("promotions");
            }
            match &new.status {
                status if *status == old.status => {}
                DeploymentStatus::Successful => trace.count("deployments that succeeded"),
                _ if new.reverts_to().is_some() => trace.count("deployments reverted"),
                DeploymentStatus::Failed { .. } => trace.count("deployments that failed"),
                _ => {}
            }
        }
    }
}
