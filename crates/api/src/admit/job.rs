//! The job's own fields.

use model::{Description, JobKey, JobKind, JobSpec, Link};

use super::launcher::{self, Origin};
use super::limits::MAX_NAME_BYTES;
use super::placement::{Level, placement};
use super::{Report, group, unsupported};
use crate::Job;
use crate::job::{JobUi, JobUiLink};
use crate::suggest::quoted;

/// Nomad's limit.
const MAX_DESCRIPTION_CHARACTERS: usize = 1000;

pub(super) fn job(job: Job, own_region: &str, report: &mut Report) -> JobSpec {
    unsupported::in_job(&job, report);
    #[rustfmt::skip]
    let Job {
        region, namespace, id, name, r#type, priority, datacenters, node_pool, constraints,
        affinities, spreads, task_groups, meta, ui, update,
        periodic, parameterized_job, parent_id, dispatched, dispatch_idempotency_token, payload,
        // It forbids a plan to be applied in part after a conflict, and there are none.
        all_at_once: _,
        // Read by `admit`, and copied into each group by `canonicalize`.
        stop: _, reschedule: _, migrate: _,
        // Judged by `unsupported`.
        multiregion: _,
        consul_namespace: _, vault_namespace: _,
        // Set by a server, and so present in a job that was read back from one.
        nomad_token_id: _, status: _, status_description: _, stable: _, version: _, submit_time: _,
        create_index: _, modify_index: _, job_modify_index: _, version_tag: _,
    } = job;

    let (id, name) = (id.unwrap_or_default(), name.unwrap_or_default());
    let origin = Origin { parent_id, dispatched, dispatch_idempotency_token, payload };
    let parentage = launcher::parentage(origin, report);
    // A launched job's id has its parent's in it.
    let max_id_bytes = MAX_NAME_BYTES * if parentage.is_some() { 2 } else { 1 };
    report.name("the job's id", &id, max_id_bytes);
    report.require(!id.contains(' '), "the job's id cannot hold a space");
    // Clients drop these from a URL's path, so the job could never be read or stopped.
    let is_dots = id.split('/').any(|part| matches!(part, "." | ".."));
    report.require(!is_dots, r#"the job's id cannot be "." or "..", alone or between slashes"#);
    if name != id {
        report.name("the job's name", &name, MAX_NAME_BYTES);
    }
    if let Some(other) = region.filter(|region| region != "global" && region != own_region) {
        let other = quoted(&other);
        report.problem(format_args!("region {other} is not this cluster's, {own_region:?}"));
    }
    report.require(!datacenters.iter().any(String::is_empty), "datacenters holds an empty name");
    report.variables("meta", &meta);

    let kinds = [JobKind::Service, JobKind::Batch, JobKind::System, JobKind::Sysbatch];
    let kind = report
        .choice("type", &r#type.unwrap_or_default(), &kinds.map(|kind| (kind.name(), kind)))
        .unwrap_or(JobKind::Service);
    super::update::check_job(update.as_ref(), kind, report);
    let spec = JobSpec {
        key: JobKey { namespace: namespace.unwrap_or_default().into(), id: id.into() },
        name,
        kind,
        region: own_region.to_owned(),
        priority: report.number("priority", priority, 1..=100),
        datacenters,
        node_pool: node_pool.unwrap_or_default().into(),
        meta,
        placement: placement(Level::AboveTasks, kind, (constraints, affinities, spreads), report),
        description: ui.and_then(|ui| description(ui, report)),
        groups: groups(task_groups, kind, report),
        launcher: launcher::launcher(periodic, parameterized_job, kind, report),
        parentage,
    };
    launcher::check_volumes(&spec, report);
    spec
}

fn groups(
    blocks: Vec<crate::job::TaskGroup>,
    kind: JobKind,
    report: &mut Report,
) -> Vec<model::Group> {
    report.require(!blocks.is_empty(), "the job needs a group");
    let groups: Vec<_> =
        blocks.into_iter().map(|block| group::group(block, kind, report)).collect();
    report.distinct("group", groups.iter().map(|group| group.name.as_str()));
    groups
}

fn description(JobUi { description, links }: JobUi, report: &mut Report) -> Option<Description> {
    report.require(
        description.chars().count() <= MAX_DESCRIPTION_CHARACTERS,
        format_args!("ui: description is longer than {MAX_DESCRIPTION_CHARACTERS} characters"),
    );
    let links: Vec<_> =
        links.into_iter().map(|JobUiLink { label, url }| Link { label, url }).collect();
    (!description.is_empty() || !links.is_empty())
        .then_some(Description { text: description, links })
}
