//! What must come true once the faults have ended.

use control::JobView;
use model::{Allocation, JobKind, NodeStatus, Phase, Role, TaskState};

use super::{Checker, Verdict, ensure};
use crate::host::Host;
use crate::machine::Machine;
use crate::server::Server;

impl Checker {
    /// The server's view is the truth, and the truth is what the jobs ask for.
    pub fn check_converged(&self, server: &Server, machines: &[Machine]) -> Verdict {
        let state = &server.durable;
        for machine in machines {
            let is_ready =
                state.node(machine.info.id).is_some_and(|it| it.status == NodeStatus::Ready);
            ensure!(is_ready, Convergence, "node {:?} is not ready", machine.info.id);
            for attempt in machine.host.cgroups() {
                let is_wanted =
                    state.allocation(attempt.alloc).is_some_and(|alloc| alloc.is_wanted());
                let runs = machine.host.running().any(|running| running == attempt);
                let is_at_peace = is_wanted && runs && !self.was_disturbed(attempt);
                ensure!(is_at_peace, KillsFinish, "the cgroup of {attempt:?} is still there");
            }
        }
        for alloc in state.allocations(..).filter(|alloc| alloc.holds_resources()) {
            let job =
                state.version(alloc.job_index).filter(|it| !it.spec.kind.runs_to_completion());
            let group = job.and_then(|job| job.spec.group(&alloc.slot.group));
            let is_in_place = alloc.stop.is_none() && !alloc.silent && group.is_some();
            ensure!(
                is_in_place,
                Convergence,
                "{:?} is still {:?}",
                alloc.id,
                alloc.client_status()
            );
            let lasting = group.iter().flat_map(|group| &group.tasks);
            for task in lasting.filter(|task| task.role == Role::Main || task.role.is_sidecar()) {
                let status = alloc.status.tasks.get(&task.name);
                let number =
                    status.filter(|it| it.state == TaskState::Running).map(|it| it.attempt);
                let mut running = machines.iter().flat_map(|machine| machine.host.running());
                let runs = running.any(|it| {
                    it.alloc == alloc.id && it.task == task.name && Some(it.number) == number
                });
                ensure!(runs, Convergence, "task {} of {:?} is not running", task.name, alloc.id);
            }
        }
        state.jobs(..).try_for_each(|job| check_filled(job, server, machines))
    }

    pub fn check_forgotten_by_server(&self, server: &Server, machines: &[Machine]) -> Verdict {
        let cgroup = machines.iter().flat_map(|machine| machine.host.cgroups()).next();
        ensure!(cgroup.is_none(), KillsFinish, "the cgroup of {cgroup:?} is left");
        let alloc = server.durable.allocations(..).next().map(|alloc| alloc.id);
        ensure!(alloc.is_none(), Convergence, "the server still has {alloc:?}");
        Ok(())
    }

    pub fn check_nothing_left(&self, _: &Server, machines: &[Machine]) -> Verdict {
        for machine in machines {
            let leftover = machine.host.any_leftover();
            ensure!(leftover.is_none(), Accounted, "{} is left", leftover.unwrap_or_default());
            let record = machine.ledger.allocs.keys().next();
            ensure!(record.is_none(), Accounted, "the record of {record:?} is left");
        }

        Ok(())
    }

    pub fn check_cleaned_up(&self, host: &Host) -> Verdict {
        let left = host.cgroups().next();
        ensure!(left.is_none(), KillsFinish, "a cleanup left {left:?}");
        Ok(())
    }
}

/// Each instance of a job runs or is done. Jobs for every node are not rescheduled, so may fail.
fn check_filled(view: JobView, server: &Server, machines: &[Machine]) -> Verdict {
    let spec = &view.job.spec;
    let fills = |alloc: &Allocation| match spec.kind {
        JobKind::Service => alloc.is_wanted(),
        JobKind::Batch => alloc.status.phase == Phase::Complete,
        JobKind::System => alloc.is_wanted() || alloc.status.phase == Phase::Failed,
        JobKind::Sysbatch => !alloc.holds_resources(),
    };
    let filled = |is_seat: &dyn Fn(&Allocation) -> bool| {
        server.durable.job_allocations(&spec.key).any(|alloc| is_seat(alloc) && fills(alloc))
    };
    let is_full = match spec.kind.runs_on_every_node() {
        true => machines.iter().all(|machine| filled(&|alloc| alloc.node == machine.info.id)),
        false => (0..spec.groups[0].count).all(|index| filled(&|alloc| alloc.slot.index == index)),
    };
    let has_wanted = server.durable.job_allocations(&spec.key).any(|alloc| alloc.is_wanted());
    let is_as_asked = if view.job.stopped { !has_wanted } else { is_full };
    ensure!(
        is_as_asked,
        Convergence,
        "job {} does not have the instances it asks for",
        spec.key.id
    );
    Ok(())
}
