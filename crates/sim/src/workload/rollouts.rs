//! The `update` and `migrate` blocks of a run's jobs, and the services that they are judged by.

use std::time::Duration;

use fastrand::Rng;
use model::{
    Check, Group, HealthCheck, HealthPolicy, JobKind, JobSpec, MigratePolicy, Role, Service,
    UpdatePolicy,
};

use super::{is_plugin, most_instances, release, task};
use crate::clock::{between, one_in};

/// A variable of a release whose tasks run, and never pass their check.
const SICK: &str = "SICK";

/// A service gets several instances, where its volumes and ports allow.
pub(crate) fn add_rollouts(jobs: &mut [JobSpec], rng: &mut Rng) {
    for spec in jobs.iter_mut().filter(|spec| !spec.kind.runs_to_completion()) {
        let (kind, is_plugin, most) = (spec.kind, is_plugin(spec), most_instances(spec));
        let group = &mut spec.groups[0];
        let canary = match kind {
            _ if is_plugin || rng.bool() => 0,
            JobKind::System => 50,
            _ if can_run_twice(group) => rng.u32(1..=2),
            _ => 0,
        };
        group.update = Some(UpdatePolicy { canary, ..update(rng) });
        group.migrate = MigratePolicy { max_parallel: rng.u32(1..=2), health: health(rng) };
        if is_plugin {
            continue;
        }
        if kind == JobKind::Service {
            group.count = most.min(3);
        }
        if !one_in(rng, 3) {
            let (interval, timeout) = (Duration::from_secs(4), Duration::from_secs(1));
            let check = Check { name: "up".into(), interval, timeout, ..Check::default() };
            group.services.push(service(check));
        }
        if one_in(rng, 4) {
            group.tasks.push(task("flush", Role::Prestop { timeout: between(rng, 500, 4000) }));
        }
    }
}

fn service(check: Check) -> Service {
    let (address, port) = ("10.0.0.1".to_owned(), "80".to_owned());
    Service { name: "front".into(), address, port, checks: vec![check], ..Service::default() }
}

fn can_run_twice(group: &Group) -> bool {
    let has_fixed_port = group.ports.iter().any(|port| port.fixed.is_some());
    group.volumes.is_empty() && group.lease().is_none() && !has_fixed_port
}

fn health(rng: &mut Rng) -> HealthPolicy {
    HealthPolicy {
        check: if one_in(rng, 4) { HealthCheck::TaskStates } else { HealthCheck::Checks },
        min_healthy_time: between(rng, 200, 3000),
        healthy_deadline: between(rng, 6000, 12_000),
    }
}

fn update(rng: &mut Rng) -> UpdatePolicy {
    let HealthPolicy { check, min_healthy_time, healthy_deadline } = health(rng);
    UpdatePolicy {
        max_parallel: rng.u32(1..=2),
        check: Some(check),
        min_healthy_time,
        healthy_deadline,
        progress_deadline: (!one_in(rng, 3)).then(|| between(rng, 13_000, 25_000)),
        auto_revert: rng.bool(),
        auto_promote: rng.bool(),
        ..UpdatePolicy::default()
    }
}

/// A release that now and then never gets well.
pub(crate) fn risky_release(spec: &mut JobSpec, rng: &mut Rng) {
    release(spec, rng);
    let env = &mut spec.groups[0].tasks[0].env;
    match one_in(rng, 4) {
        true => env.insert(SICK.to_owned(), String::new()),
        false => env.remove(SICK),
    };
}

/// A release that needs no operator, and has time to outlast what the faults have left.
pub(crate) fn sound_release(spec: &mut JobSpec, rng: &mut Rng) {
    release(spec, rng);
    // Instances that share a volume of one node cannot leave it one at a time.
    spec.datacenters = vec!["*".to_owned()];
    let group = &mut spec.groups[0];
    group.tasks[0].env.remove(SICK);
    let (healthy_deadline, progress_deadline) =
        (Duration::from_mins(5), Some(Duration::from_mins(9)));
    group.update = group.update.map(|policy| UpdatePolicy {
        auto_promote: true,
        healthy_deadline,
        progress_deadline,
        ..policy
    });
}

pub(crate) fn is_sick(spec: &JobSpec) -> bool {
    spec.groups[0].tasks[0].env.contains_key(SICK)
}
