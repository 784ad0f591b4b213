//! A dry run of a registration, for `job plan`.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::{
    Allocation, GroupName, Index, Job, JobKey, Now, PlacementFailure, Rollout, StopReason,
};
use scheduler::{Decision, Position, Scheduler, Snapshot};

use crate::{Config, Core, Registration, Rejection, State};

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// The version that would be current.
    pub job: Arc<Job>,
    /// The index of the version that is current now, or zero: what `enforce_index` should be.
    pub job_index: Index,
    pub groups: BTreeMap<GroupName, GroupPlan>,
    pub failures: BTreeMap<GroupName, PlacementFailure>,
    /// The allocations that would be preempted, as they are now, each with the group that it makes
    /// room for.
    pub preempted: Vec<(GroupName, Arc<Allocation>)>,
}

/// What is asked of a group's instances at once, whether or not there is room.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct GroupPlan {
    pub place: u32,
    pub stop: u32,
    pub in_place: u32,
    pub destructive: u32,
    pub canary: u32,
    pub ignore: u32,
}

/// What a registration would do. It is refused just as the real one would be.
pub fn plan(
    state: &State,
    config: &Config,
    registration: Registration,
    now: Now,
) -> Result<Plan, Rejection> {
    let key = registration.spec.key.clone();
    let job_index = state.job(&key).map(|view| view.job.index).unwrap_or_default();
    // The real thing, on a copy whose batches go nowhere.
    let mut core = Core::idle(state.clone(), config.clone(), 0, now);
    let reply = core.register_job(Registration { submission: None, ..registration })?;
    let job = core.current_version(&key)?;
    // As in Nomad, the plan of a launcher is that of one launch.
    let reply = core.rehearse_launch(&job).unwrap_or(reply);
    let key = reply.child.unwrap_or(key);
    core.open_deployment(&key);
    let groups = core.state().snapshot(&key).map(|snapshot| tally(&snapshot)).unwrap_or_default();

    core.schedule(usize::MAX);
    let eval = reply.eval.and_then(|id| core.state().evaluation(id));
    let failures = eval.map(|eval| eval.failures.clone()).unwrap_or_default();
    let preempted = victims(state, core.state(), &key);
    Ok(Plan { job, job_index, groups, failures, preempted })
}

fn victims(before: &State, after: &State, job: &JobKey) -> Vec<(GroupName, Arc<Allocation>)> {
    let mut victims = BTreeMap::new();
    for winner in after.job_allocations(job) {
        let running = winner.preempted.iter().filter_map(|id| before.allocation(*id));
        for victim in running.filter(|victim| victim.is_wanted()) {
            victims.insert(victim.id, (winner.slot.group.clone(), victim.clone()));
        }
    }
    victims.into_values().collect()
}

fn tally(snapshot: &Snapshot) -> BTreeMap<GroupName, GroupPlan> {
    let groups = snapshot.job.into_iter().flat_map(|job| &job.spec.groups);
    let mut plans: BTreeMap<_, _> =
        groups.map(|group| (group.name.clone(), GroupPlan::default())).collect();
    let mut scheduler = Scheduler::default();
    scheduler.removes_misfits = true;
    for seat in snapshot.seats() {
        let is_running = snapshot.roster.latest(&seat).is_some_and(|alloc| alloc.is_wanted());
        let is_done = snapshot.predecessor(&seat).is_some() && snapshot.asks_for(&seat);
        let count: fn(&mut GroupPlan) -> &mut u32 = match scheduler.permit(snapshot, &seat) {
            Decision::Place if matches!(seat.position, Position::Canary(_)) => {
                |plan| &mut plan.canary
            }
            Decision::Wait(_) | Decision::Promote if is_running => |plan| &mut plan.ignore,
            Decision::Keep if is_running || is_done => |plan| &mut plan.ignore,
            Decision::Stop(StopReason::JobStopped) if snapshot.asks_for(&seat) => {
                |plan| &mut plan.destructive
            }
            Decision::Stop(_) if is_running => |plan| &mut plan.stop,
            Decision::Keep | Decision::Stop(_) | Decision::Wait(_) | Decision::Promote => continue,
            Decision::Update => |plan| &mut plan.in_place,
            Decision::Place | Decision::Reschedule(_) | Decision::Replace(StopReason::NodeDown) => {
                |plan| &mut plan.place
            }
            Decision::Replace(_) => |plan| &mut plan.destructive,
        };
        *count(plans.entry(seat.group).or_default()) += 1;
    }
    for (group, plan) in &mut plans {
        if let Some((_, rollout)) = snapshot.rollout(group) {
            plan.pace(rollout);
        }
    }
    plans
}

impl GroupPlan {
    /// Leaves for later the replacements that have no turn now. New instances use up turns too.
    fn pace(&mut self, rollout: &Rollout) {
        let mut now = self.destructive.min(rollout.policy.max_parallel.saturating_sub(self.place));
        // Only a system job replaces anything before its promotion.
        if rollout.awaits_promotion() && now > 0 {
            now = now.min(rollout.canaries);
            self.canary = now;
        }
        self.ignore += self.destructive - now;
        self.destructive = now;
    }
}
