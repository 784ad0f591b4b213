//! What must come true once the faults have ended.

use control::{JobView, State};
use model::{
    Allocation, AttemptId, ClaimId, EvalStatus, JobKey, JobKind, NodeStatus, Phase, Role, TaskState,
};

use super::{Checker, Guarantee, Loss, Verdict, ensure, pools_at_rest};
use crate::backend::Backend;
use crate::host::Host;
use crate::machine::{Machine, Purpose};

/// All that there is to see.
pub(crate) struct Scene<'a> {
    pub state: &'a State,
    pub machines: &'a [Machine],
    pub backend: &'a Backend,
}

impl Checker {
    /// The server's view is the truth, and the truth is what the jobs ask for.
    pub fn check_converged(&self, scene: &Scene) -> Verdict {
        let Scene { state, machines, .. } = scene;
        for machine in *machines {
            let is_ready =
                state.node(machine.info.id).is_some_and(|it| it.status == NodeStatus::Ready);
            ensure!(is_ready, Convergence, "node {:?} is not ready", machine.info.id);
            let is_at_work = machine.agent.as_ref().is_some_and(|it| it.purpose == Purpose::Work);
            ensure!(is_at_work, Convergence, "node {:?} has no agent at work", machine.info.id);
            let obeyed = machine.ledger.position.map(|position| position.epoch);
            ensure!(obeyed == Some(state.epoch()), Convergence, "a node still obeys {obeyed:?}");
            for attempt in machine.host.cgroups() {
                let is_wanted =
                    state.allocation(attempt.alloc).is_some_and(|alloc| alloc.is_wanted());
                let runs = machine.host.running().any(|running| running == attempt);
                let is_at_peace = is_wanted && runs && !self.was_disturbed(attempt);
                ensure!(is_at_peace, KillsFinish, "the cgroup of {attempt:?} is still there");
            }
            for id in machine.host.fixtures.all() {
                let is_wanted = state.allocation(id.alloc).is_some_and(|alloc| alloc.is_wanted());
                ensure!(is_wanted, Accounted, "{id} is left");
            }
        }
        state.allocations(..).try_for_each(|alloc| check_runs(alloc, scene))?;
        state.jobs(..).try_for_each(|job| check_filled(job, scene))?;
        self.check_storage_at_rest(scene)
    }

    /// These jobs run as asked, while a plugin that none of them uses is hung on every node.
    pub fn check_spared(&self, jobs: &[JobKey], scene: &Scene) -> Verdict {
        let verdict = jobs.iter().filter_map(|key| scene.state.job(key)).try_for_each(|job| {
            let mut allocs = scene.state.job_allocations(&job.job.spec.key);
            allocs.try_for_each(|alloc| check_runs(alloc, scene))?;
            check_filled(job, scene)
        });
        verdict.map_err(|violation| Guarantee::NoSharedFate.broken(violation.account))
    }

    /// Nothing is under way, and nothing is held but for an allocation that runs.
    fn check_storage_at_rest(&self, scene: &Scene) -> Verdict {
        let Scene { state, machines, backend } = scene;
        let pending = state.operations(..).find(|operation| !operation.status.has_ended());
        ensure!(pending.is_none(), Convergence, "{pending:?} is still pending");
        let is_used =
            |claim: &ClaimId| state.allocation(claim.alloc).is_some_and(|it| it.is_wanted());
        for volume in state.volumes(..) {
            let key = &volume.spec.key;
            let disk = volume.handle().and_then(|handle| backend.disks.get(&handle));
            ensure!(disk.is_some(), Convergence, "volume {} does not exist", key.id);
            let bytes = volume.backing.as_ref().map_or(0, |backing| backing.bytes);
            for claim in state.volume_claims(key) {
                ensure!(is_used(&claim.id), Accounted, "{claim:?} is left");
                let is_grown = disk.is_some_and(|disk| disk.file_system_bytes >= bytes);
                let has_target =
                    machines.iter().any(|it| it.host.mounts.mounted_at(&claim.id).is_some());
                let can_grow = has_target && !claim.usage.read_only;
                ensure!(is_grown || !can_grow, Convergence, "{} has not grown", key.id);
            }
            for &node in disk.iter().flat_map(|disk| disk.attachments.keys()) {
                let is_recorded = state.attachment(key, machines[node].info.id).is_some();
                ensure!(is_recorded, Accounted, "{} is left attached to node {node}", key.id);
            }
            for attachment in state.volume_attachments(key) {
                let is_claimed = state.volume_claims(key).any(|it| it.node == attachment.node);
                ensure!(is_claimed, Accounted, "{attachment:?} is left");
            }
        }
        let mut debts = machines.iter().flat_map(|machine| machine.ledger.debts.keys());
        let debt = debts.find(|claim| !is_used(claim));
        ensure!(debt.is_none(), Accounted, "the debt of {debt:?} is left");
        let id = backend.mount_ids.keys().find(|id| !is_used(&id.claim) && !self.is_forsaken(id));
        ensure!(id.is_none(), Accounted, "{id:?} is left");
        if backend.has_pools() {
            pools_at_rest::check_grown(scene)?;
            pools_at_rest::check_measured(scene)?;
        }
        Ok(())
    }

    pub fn check_forgotten_by_server(&self, scene: &Scene) -> Verdict {
        let cgroup = scene.machines.iter().flat_map(|machine| machine.host.cgroups()).next();
        ensure!(cgroup.is_none(), KillsFinish, "the cgroup of {cgroup:?} is left");
        let alloc = scene.state.allocations(..).next().map(|alloc| alloc.id);
        ensure!(alloc.is_none(), Convergence, "the server still has {alloc:?}");
        Ok(())
    }

    pub fn check_nothing_left(&self, scene: &Scene) -> Verdict {
        for machine in scene.machines {
            let leftover = machine.host.any_leftover(|attempt| self.may_have_saved_unseen(attempt));
            ensure!(leftover.is_none(), Accounted, "{} is left", leftover.unwrap_or_default());
            let record = machine.ledger.allocs.keys().next();
            ensure!(record.is_none(), Accounted, "the record of {record:?} is left");
        }
        self.check_storage_at_rest(scene)
    }

    /// A stalled keeper that has lost its token saves its record unseen. The next agent removes it.
    fn may_have_saved_unseen(&self, attempt: &AttemptId) -> bool {
        self.paused.contains(attempt)
            && self.lives.get(attempt).is_some_and(|life| life.losses.contains(&Loss::RunDir))
    }

    pub fn check_cleaned_up(&self, host: &Host) -> Verdict {
        let left = host.cgroups().next();
        ensure!(left.is_none(), KillsFinish, "a cleanup left {left:?}");
        let left = host.fixtures.all().next();
        ensure!(left.is_none(), Accounted, "a cleanup left {left:?}");
        let left = host.mounts.marks.keys().next();
        ensure!(left.is_none(), Accounted, "a cleanup left {left:?}");
        Ok(())
    }
}

/// An allocation that has not ended is a service's, is wanted, and runs all its lasting tasks.
pub(super) fn check_runs(alloc: &Allocation, Scene { state, machines, .. }: &Scene) -> Verdict {
    if !alloc.holds_resources() {
        return Ok(());
    }
    let job = state.version(alloc.job_index).filter(|it| !it.spec.kind.runs_to_completion());
    let group = job.and_then(|job| job.spec.group(&alloc.slot.group));
    let is_in_place =
        alloc.stop.is_none() && alloc.next.is_none() && !alloc.silent && group.is_some();
    ensure!(is_in_place, Convergence, "{:?} is still {:?}", alloc.id, alloc.client_status());
    let lasting = group.iter().flat_map(|group| &group.tasks);
    for task in lasting.filter(|task| task.role == Role::Main || task.role.is_sidecar()) {
        let status = alloc.status.tasks.get(&task.name);
        let number = status.filter(|it| it.state == TaskState::Running).map(|it| it.attempt);
        let mut running = machines.iter().flat_map(|machine| machine.host.running());
        let runs = running
            .any(|it| it.alloc == alloc.id && it.task == task.name && Some(it.number) == number);
        ensure!(runs, Convergence, "task {} of {:?} is not running", task.name, alloc.id);
    }
    Ok(())
}

/// Each instance of a job runs or is done. Jobs for every node are not rescheduled, so may fail.
fn check_filled(view: JobView, Scene { state, machines, .. }: &Scene) -> Verdict {
    let spec = &view.job.spec;
    let fills = |alloc: &Allocation| match spec.kind {
        JobKind::Service => alloc.is_wanted(),
        JobKind::Batch => alloc.status.phase == Phase::Complete,
        JobKind::System => alloc.is_wanted() || alloc.status.phase == Phase::Failed,
        JobKind::Sysbatch => !alloc.holds_resources(),
    };
    let filled = |is_seat: &dyn Fn(&Allocation) -> bool| {
        state.job_allocations(&spec.key).any(|alloc| is_seat(alloc) && fills(alloc))
    };
    let is_full = match spec.kind.runs_on_every_node() {
        true => machines.iter().all(|machine| filled(&|alloc| alloc.node == machine.info.id)),
        false => (0..spec.groups[0].count).all(|index| filled(&|alloc| alloc.slot.index == index)),
    };
    let has_wanted = state.job_allocations(&spec.key).any(|alloc| alloc.is_wanted());
    let waiting =
        state.job_evaluations(&spec.key).filter(|eval| eval.status == EvalStatus::Blocked);
    let is_as_asked = if view.job.stopped { !has_wanted } else { is_full };
    ensure!(
        is_as_asked,
        Convergence,
        "job {} does not have the instances it asks for: {:?}",
        spec.key.id,
        Vec::from_iter(waiting.map(|eval| &eval.failures))
    );
    Ok(())
}
