//! The `periodic`, `parameterized` and `dispatch_payload` blocks, and a launched job's origin.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use model::call::Data;
use model::{
    Dispatch, JobKind, JobSpec, Launcher, Parameters, Parentage, PayloadRule, Periodic, Timetable,
    VolumeSource,
};

use super::Report;
use super::limits::MAX_PATH_BYTES;
use crate::job::{DispatchPayloadConfig, ParameterizedJobConfig, PeriodicConfig};
use crate::suggest::quoted;

pub(super) fn launcher(
    periodic_block: Option<PeriodicConfig>,
    parameterized_block: Option<ParameterizedJobConfig>,
    kind: JobKind,
    report: &mut Report,
) -> Option<Launcher> {
    let check_kind = |report: &mut Report| {
        let problem = format!("only a batch or sysbatch job can be, not a {} job", kind.name());
        report.require(kind.runs_to_completion(), problem);
    };
    let periodic = report.within("periodic", |report| {
        periodic_block.inspect(|_| check_kind(report)).map(|block| periodic(block, report))
    });
    let parameters = report.within("parameterized", |report| {
        parameterized_block.inspect(|_| check_kind(report)).map(|block| parameters(block, report))
    });
    match parameters {
        Some(parameters) => Some(Launcher::Parameterized { parameters, periodic }),
        None => periodic.map(Launcher::Periodic),
    }
}

fn periodic(block: PeriodicConfig, report: &mut Report) -> Periodic {
    let PeriodicConfig { enabled, spec, specs, spec_type, prohibit_overlap, time_zone } = block;
    if let Some(other) = spec_type.filter(|name| !matches!(name.as_str(), "" | "cron")) {
        report.problem(format_args!("SpecType must be \"cron\", not {}", quoted(&other)));
    }
    let spec = spec.filter(|text| !text.is_empty());
    let is_singular = spec.is_some();
    report.require(is_singular == specs.is_empty(), "needs either cron or crons, and not both");
    let (field, most) = (if is_singular { "cron" } else { "crons" }, Timetable::MAX_CRONS);
    report.require(specs.len() <= most, format_args!("crons can hold at most {most} expressions"));
    let crons = spec.map_or(specs, |only| vec![only]);
    for cron in crons.iter().take(most) {
        if let Err(cause) = Timetable::check_cron(cron) {
            report.problem(format_args!("{field} {}: {cause}", quoted(cron)));
        }
    }
    let time_zone = time_zone.filter(|name| !name.is_empty()).unwrap_or_else(|| "UTC".into());
    if let Err(cause) = Timetable::check_zone(&time_zone) {
        report.problem(format_args!("time_zone {}: {cause}", quoted(&time_zone)));
    }
    Periodic {
        timetable: Timetable { crons, time_zone },
        is_singular,
        enabled: enabled != Some(false),
        prohibit_overlap: prohibit_overlap == Some(true),
    }
}

fn parameters(block: ParameterizedJobConfig, report: &mut Report) -> Parameters {
    let ParameterizedJobConfig { payload, meta_required, meta_optional } = block;
    let payload = match payload.as_str() {
        "" => None,
        word => report.choice("payload", word, &PayloadRule::ALL.map(|rule| (rule.name(), rule))),
    };
    for (field, keys) in [("meta_required", &meta_required), ("meta_optional", &meta_optional)] {
        report.variables(field, &keys.iter().map(|key| (key.clone(), String::new())).collect());
    }
    let required: BTreeSet<_> = meta_required.iter().collect();
    for key in meta_optional.iter().filter(|key| required.contains(key)) {
        report.problem(format_args!("meta_optional: {} is also in meta_required", quoted(key)));
    }
    Parameters { payload: payload.unwrap_or(PayloadRule::Optional), meta_required, meta_optional }
}

/// What a launched job says of itself when it is read back. The server holds it to the truth.
pub(super) struct Origin {
    pub parent_id: Option<String>,
    pub dispatched: bool,
    pub dispatch_idempotency_token: Option<String>,
    pub payload: Option<Data>,
}

pub(super) fn parentage(origin: Origin, report: &mut Report) -> Option<Parentage> {
    let Origin { parent_id, dispatched, dispatch_idempotency_token, payload } = origin;
    let parent = parent_id.filter(|id| !id.is_empty());
    let idempotency_token = dispatch_idempotency_token.filter(|token| !token.is_empty());
    let payload = payload.unwrap_or_default();
    for (field, is_stray) in [
        ("Dispatched", dispatched && parent.is_none()),
        ("DispatchIdempotencyToken", !dispatched && idempotency_token.is_some()),
        ("Payload", !dispatched && !payload.0.is_empty()),
    ] {
        report.require(!is_stray, format_args!("{field} can be set only by dispatching a job"));
    }
    let dispatch = dispatched.then_some(Dispatch { payload, idempotency_token });
    Some(Parentage { parent: parent?.into(), dispatch })
}

pub(super) fn payload_file(
    block: Option<DispatchPayloadConfig>,
    report: &mut Report,
) -> Option<String> {
    let DispatchPayloadConfig { file } = block?;
    report.within("dispatch_payload", |report| {
        report.no_nul("file", &file);
        report.require(
            file.len() <= MAX_PATH_BYTES,
            format_args!("file is longer than {MAX_PATH_BYTES} bytes"),
        );
        report.require(
            file.is_empty() || is_in_task_directory(&file),
            "file must name a file in the task's directory, relative to local/",
        );
    });
    Some(file).filter(|file| !file.is_empty())
}

/// By its text alone. The node guards against links.
fn is_in_task_directory(file: &str) -> bool {
    let path = Path::new(file);
    let depth = path.components().try_fold(1_usize, |depth, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::ParentDir => depth.checked_sub(1),
        Component::CurDir => Some(depth),
        Component::RootDir | Component::Prefix(_) => None,
    });
    depth.is_some() && path.file_name().is_some()
}

/// A pool volume belongs to one job, and nothing deletes it unasked.
pub(super) fn check_volumes(spec: &JobSpec, report: &mut Report) {
    for group in spec.groups.iter().filter(|_| spec.launcher.is_some()) {
        for volume in &group.volumes {
            report.require(
                !matches!(volume.source, VolumeSource::Pool { .. }),
                format_args!(
                    "group {}: volume {}: type \"pool\" would leave a new volume behind at every \
                     launch; create a CSI volume, and name that",
                    quoted(&group.name),
                    quoted(&volume.label)
                ),
            );
        }
    }
}
