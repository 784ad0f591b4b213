//! The checks that a job must pass before any of it is stored, and in modules those of storage.

pub(crate) mod profile;
pub(crate) mod volume;

use model::{Group, Index, JobSpec, Placement, RescheduleLimit, Scaling};
use scheduler::{MAX_RESCHEDULE_ATTEMPTS, check_condition, describe};

use crate::limits::{self, MAX_GRANT_BYTES, MAX_JOB_BYTES, MAX_NAME_BYTES};
use crate::{Config, Rejection, State};

/// The most that a task or a port adds to a grant, besides its name.
const GRANT_ENTRY_BYTES: usize = 110;

pub(crate) fn check_index(expected: Index, actual: Option<Index>) -> Result<(), Rejection> {
    if actual.unwrap_or_default() == expected {
        Ok(())
    } else {
        Err(Rejection::IndexMismatch { expected, actual })
    }
}

pub(crate) fn check_job(state: &State, config: &Config, spec: &JobSpec) -> Result<(), Rejection> {
    let job = &spec.key;
    limits::check("the job's id", job.id.len(), MAX_NAME_BYTES)?;
    limits::check(format!("job {:?}", job.id), limits::size(spec), MAX_JOB_BYTES)?;
    if state.namespace(&job.namespace).is_none() {
        return Err(Rejection::UnknownNamespace { job: job.clone() });
    }
    if state.node_pool(&spec.node_pool).is_none() {
        return Err(Rejection::UnknownPool { job: job.clone(), pool: spec.node_pool.clone() });
    }
    if let Some(from) = state.job(job).map(|current| current.job.spec.kind)
        && from != spec.kind
    {
        return Err(Rejection::KindChanged { from, to: spec.kind });
    }
    let place = format!("job {:?}", job.id);
    let count: u64 = spec.groups.iter().map(|group| u64::from(group.count)).sum();
    if count > config.job_max_count.into() {
        let limit = config.job_max_count;
        let reason = format!("its groups' counts add up to {count}, and job_max_count is {limit}");
        return Err(Rejection::Invalid { place, reason });
    }
    check_placement(&place, &spec.placement)?;
    spec.groups.iter().try_for_each(|group| volume::check_requests(job, group))?;
    profile::check_requests(state, spec)?;
    spec.groups.iter().try_for_each(check_group)
}

/// A job keeps its parent, and stays a launcher of its sort or none.
pub(crate) fn check_lineage(current: Option<&JobSpec>, spec: &JobSpec) -> Result<(), Rejection> {
    let sort = |spec: &JobSpec| (spec.periodic().is_some(), spec.parameters().is_some());
    let reason = match current {
        _ if spec.parentage.is_some() && current.is_none_or(|old| old.parentage.is_none()) => {
            "only a launch gives a job a parent: remove ParentID"
        }
        Some(old) if old.dispatch().is_some() && old != spec => {
            "a dispatched job cannot be changed: change its parent, and dispatch that"
        }
        Some(old) if old.parentage != spec.parentage => {
            "it was launched by another job, and must keep its ParentID"
        }
        Some(old) if sort(old) != sort(spec) => {
            "it cannot gain or lose a periodic or parameterized block: purge it first"
        }
        _ => return Ok(()),
    };
    Err(Rejection::Invalid { place: format!("job {:?}", spec.key.id), reason: reason.into() })
}

fn check_group(group: &Group) -> Result<(), Rejection> {
    limits::check("a group's name", group.name.len(), MAX_NAME_BYTES)?;
    let place = format!("group {:?}", group.name);
    if let Some(&Scaling { min, max, .. }) = group.scaling.as_ref()
        && !(min..=max).contains(&group.count)
    {
        let count = group.count;
        let reason = format!("its scaling block allows a count from {min} to {max}, not {count}");
        return Err(Rejection::Invalid { place, reason });
    }
    let tasks = group.tasks.iter().map(|task| task.name.as_str());
    let names = tasks.chain(group.ports.iter().map(|port| port.label.as_str()));
    let grant_bytes = names.map(|name| limits::size(&name) + GRANT_ENTRY_BYTES).sum();
    limits::check(format!("the list of tasks and ports of {place}"), grant_bytes, MAX_GRANT_BYTES)?;
    if let Some(RescheduleLimit::Within { attempts, .. }) = group.reschedule.map(|rule| rule.limit)
        && attempts > MAX_RESCHEDULE_ATTEMPTS
    {
        let reason = format!("must be at most {MAX_RESCHEDULE_ATTEMPTS}; or set unlimited = true");
        return Err(Rejection::Invalid { place: format!("{place}, reschedule attempts"), reason });
    }
    check_placement(&place, &group.placement)?;
    group.tasks.iter().try_for_each(|task| {
        check_placement(&format!("{place}, task {:?}", task.name), &task.placement)
    })
}

fn check_placement(owner: &str, placement: &Placement) -> Result<(), Rejection> {
    let constraints = placement.constraints.iter().map(|condition| ("constraint", condition));
    let affinities = placement.affinities.iter().map(|rule| ("affinity", &rule.condition));
    constraints.chain(affinities).try_for_each(|(block, condition)| {
        check_condition(condition).map_err(|error| Rejection::Invalid {
            place: format!("{owner}, {block} `{}`", describe(condition)),
            reason: error.to_string(),
        })
    })
}

/// For namespaces and node pools, whose names become part of keys.
pub(crate) fn check_name(what: &str, name: &str, punctuation: &str) -> Result<(), Rejection> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    if (1..=128).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    let reason = format!("must be 1 to 128 letters, digits or characters from {punctuation:?}");
    Err(Rejection::Invalid { place: format!("{what} name {name:?}"), reason })
}
