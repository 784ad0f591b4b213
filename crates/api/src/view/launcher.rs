//! The blocks of jobs that launch others.

use model::{Job, JobSpec, Parameters, Periodic, Timestamp};

use crate::Time;
use crate::job::{ParameterizedJobConfig, PeriodicConfig};

pub fn next_launch(spec: &JobSpec, now: Timestamp) -> Time {
    let periodic = spec.periodic().filter(|periodic| periodic.enabled)?;
    super::time(periodic.timetable.next_after(now)?)
}

pub(super) fn periodic(periodic: &Periodic) -> PeriodicConfig {
    let crons = periodic.timetable.crons.clone();
    let (spec, specs) =
        if periodic.is_singular { (crons.concat(), Vec::new()) } else { (String::new(), crons) };
    PeriodicConfig {
        enabled: Some(periodic.enabled),
        spec: Some(spec),
        specs,
        spec_type: Some("cron".into()),
        prohibit_overlap: Some(periodic.prohibit_overlap),
        time_zone: Some(periodic.timetable.time_zone.clone()),
    }
}

pub(super) fn parameters(parameters: &Parameters) -> ParameterizedJobConfig {
    ParameterizedJobConfig {
        payload: parameters.payload.name().into(),
        meta_required: parameters.meta_required.clone(),
        meta_optional: parameters.meta_optional.clone(),
    }
}

/// What a launcher that is not stopped waits for. `busy` is a child that has not ended.
pub fn why_launcher(job: &Job, next: Option<Timestamp>, busy: Option<&Job>) -> Vec<String> {
    if job.spec.parameters().is_some() {
        return vec!["it is parameterized, and waits to be dispatched".into()];
    }
    let Some(schedule) = job.schedule() else {
        return vec!["its periodic block is not enabled".into()];
    };
    let Some(next) = next.and_then(super::time) else {
        return vec!["it is periodic, and no time to come matches its schedule".into()];
    };
    let skip = busy.filter(|_| schedule.prohibit_overlap).map(|child| {
        format!("prohibit_overlap skips its launches until job {:?} ends", child.spec.key.id)
    });
    [format!("it is periodic, and its next launch is at {next}")].into_iter().chain(skip).collect()
}
