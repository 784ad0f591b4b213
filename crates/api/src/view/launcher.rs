//! The blocks of jobs that launch others.

use model::{JobSpec, Parameters, Periodic, Timestamp};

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
