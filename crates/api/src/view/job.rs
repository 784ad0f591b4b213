//! Jobs in canonical form, with every default shown. Admitting one gives back the same spec.

use std::collections::BTreeMap;
use std::time::Duration;

use model::{Backoff, CpuRequest, Index, RescheduleLimit, RestartMode, Role};

use super::config::config;
use super::{memory_max_mb, network, volume_request};
use crate::duration::nanoseconds;
use crate::job::{
    Affinity, Constraint, DisconnectStrategy, EphemeralDisk, JobUi, JobUiLink, LogConfig,
    ReschedulePolicy, Resources, RestartPolicy, Spread, SpreadTarget, Task, TaskGroup,
    TaskLifecycle,
};
use crate::{Job, JobListStub, JobSubmission, JobSummary, TaskGroupSummary};

/// One version of a job. `status` is `pending`, `running` or `dead`.
pub fn job(job: &model::Job, status: &str, modify_index: Index) -> Job {
    Job {
        stop: Some(job.stopped),
        status: Some(status.to_owned()),
        status_description: Some(String::new()),
        stable: Some(false),
        version: Some(job.version),
        submit_time: Some(job.submitted_at.0),
        create_index: Some(job.create_index.0),
        modify_index: Some(modify_index.max(job.index).0),
        job_modify_index: Some(job.index.0),
        ..job_spec(&job.spec)
    }
}

/// An entry of the job list, without its `meta`.
pub fn job_stub(
    job: &model::Job,
    status: &str,
    modify_index: Index,
    summary: JobSummary,
) -> JobListStub {
    let spec = &job.spec;
    JobListStub {
        id: spec.key.id.to_string(),
        name: spec.name.clone(),
        namespace: spec.key.namespace.to_string(),
        datacenters: spec.datacenters.clone(),
        node_pool: spec.node_pool.to_string(),
        r#type: spec.kind.name().into(),
        priority: spec.priority,
        parent_id: super::id(spec.parent()),
        periodic: spec.periodic().is_some(),
        parameterized_job: spec.parameters().is_some(),
        stop: job.stopped,
        status: status.to_owned(),
        job_summary: summary,
        create_index: job.create_index.0,
        modify_index: modify_index.max(job.index).0,
        job_modify_index: job.index.0,
        submit_time: job.submitted_at.0,
        ..Default::default()
    }
}

pub fn job_summary(
    job: &model::Job,
    groups: BTreeMap<String, TaskGroupSummary>,
    modify_index: Index,
) -> JobSummary {
    JobSummary {
        job_id: job.spec.key.id.to_string(),
        namespace: job.spec.key.namespace.to_string(),
        summary: groups,
        children: Default::default(),
        create_index: job.create_index.0,
        modify_index: modify_index.max(job.index).0,
    }
}

pub fn submission(job: &model::Job, submission: &model::Submission) -> JobSubmission {
    let model::Submission { source, format, variable_flags, variables } = submission.clone();
    JobSubmission {
        source,
        format,
        variable_flags,
        variables,
        job_id: job.spec.key.id.to_string(),
        namespace: job.spec.key.namespace.to_string(),
        version: job.version,
        job_modify_index: job.index.0,
    }
}

/// What was asked for, without the fields that a server sets.
pub fn job_spec(spec: &model::JobSpec) -> Job {
    let (constraints, affinities, spreads) = placement(&spec.placement);
    let link = |link: &model::Link| JobUiLink { label: link.label.clone(), url: link.url.clone() };
    Job {
        region: Some(spec.region.clone()),
        namespace: Some(spec.key.namespace.to_string()),
        id: Some(spec.key.id.to_string()),
        parent_id: Some(super::id(spec.parent())),
        dispatched: spec.dispatch().is_some(),
        dispatch_idempotency_token: spec.dispatch().and_then(|it| it.idempotency_token.clone()),
        payload: spec.dispatch().map(|it| it.payload.clone()).filter(|it| !it.0.is_empty()),
        periodic: spec.periodic().map(super::launcher::periodic),
        parameterized_job: spec.parameters().map(super::launcher::parameters),
        name: Some(spec.name.clone()),
        r#type: Some(spec.kind.name().into()),
        priority: Some(spec.priority.into()),
        all_at_once: Some(false),
        datacenters: spec.datacenters.clone(),
        node_pool: Some(spec.node_pool.to_string()),
        constraints,
        affinities,
        spreads,
        task_groups: spec.groups.iter().map(|it| group(it, spec.kind)).collect(),
        meta: spec.meta.clone(),
        ui: spec.description.as_ref().map(|description| JobUi {
            description: description.text.clone(),
            links: description.links.iter().map(link).collect(),
        }),
        ..Default::default()
    }
}

fn group(group: &model::Group, kind: model::JobKind) -> TaskGroup {
    let (constraints, affinities, spreads) = placement(&group.placement);
    TaskGroup {
        name: Some(group.name.to_string()),
        count: Some(group.count.into()),
        scaling: group.scaling.as_ref().map(super::scaling::block),
        constraints,
        affinities,
        spreads,
        tasks: group.tasks.iter().map(|it| task(it, group)).collect(),
        update: (!kind.runs_to_completion()).then(|| super::update(group.update)),
        restart_policy: Some(restart(group.restart)),
        migrate: super::maintenance::migrate(group.migrate, kind),
        reschedule_policy: group.reschedule.map(reschedule),
        ephemeral_disk: Some(EphemeralDisk {
            sticky: Some(group.disk_carry != model::DiskCarry::Nowhere),
            migrate: Some(group.disk_carry == model::DiskCarry::AnyNode),
            size_mb: Some(group.disk_mb.into()),
        }),
        networks: network::of_group(group),
        services: group.services.iter().map(super::service::block).collect(),
        volumes: group.volumes.iter().map(volume_request::volume).collect(),
        meta: group.meta.clone(),
        shutdown_delay: Some(nanoseconds(group.shutdown_delay)).filter(|delay| *delay != 0),
        disconnect: Some(group.disconnect).filter(|it| *it != Default::default()).map(disconnect),
        ..Default::default()
    }
}

fn disconnect(block: model::Disconnect) -> DisconnectStrategy {
    DisconnectStrategy {
        lost_after: Some(nanoseconds(block.lost_after.unwrap_or_default())),
        stop_on_client_after: block.stop_on_client_after.map(nanoseconds),
        replace: Some(block.replace),
        reconcile: Some(block.reconcile.name().into()),
    }
}

fn task(task: &model::Task, group: &model::Group) -> Task {
    let (constraints, affinities, _) = placement(&task.placement);
    let (identity, identities) = super::identities(&task.identities);
    Task {
        identity,
        identities,
        name: task.name.to_string(),
        driver: task.driver.name().into(),
        user: task.user.clone().unwrap_or_default(),
        lifecycle: lifecycle(task.role),
        artifacts: task.artifacts.iter().map(artifact).collect(),
        config: config(&task.driver),
        constraints,
        affinities,
        env: task.env.clone(),
        resources: Some(Resources {
            networks: network::of_task(task, group),
            ..resources(task.resources)
        }),
        restart_policy: Some(restart(task.restart)),
        meta: task.meta.clone(),
        kill_timeout: Some(nanoseconds(task.kill_timeout)),
        log_config: Some(LogConfig {
            max_files: Some(task.logs.max_files.into()),
            max_file_size_mb: Some(task.logs.max_file_mb.into()),
            enabled: None,
            disabled: Some(task.logs.disabled),
        }),
        volume_mounts: task.volume_mounts.iter().map(volume_request::mount).collect(),
        csi_plugin_config: task.plugin.as_ref().map(volume_request::plugin),
        templates: task.templates.iter().map(super::template::template).collect(),
        leader: task.leader,
        services: task.services.iter().map(super::service::block).collect(),
        dispatch_payload: task
            .payload_file
            .clone()
            .map(|file| crate::job::DispatchPayloadConfig { file }),
        shutdown_delay: nanoseconds(task.shutdown_delay),
        kill_signal: task.kill_signal.map_or("", model::Signal::name).into(),
        ..Default::default()
    }
}

fn lifecycle(role: Role) -> Option<TaskLifecycle> {
    let (hook, timeout) = match role {
        Role::Prestart { .. } => ("prestart", None),
        Role::Main => return None,
        Role::Poststart { .. } => ("poststart", None),
        Role::Prestop { timeout } => ("prestop", Some(nanoseconds(timeout))),
        Role::Poststop => ("poststop", None),
    };
    Some(TaskLifecycle { hook: hook.into(), sidecar: role.is_sidecar(), timeout })
}

fn artifact(artifact: &model::Artifact) -> crate::job::TaskArtifact {
    crate::job::TaskArtifact {
        getter_source: Some(artifact.source.clone()),
        getter_options: artifact.options.clone(),
        getter_headers: artifact.headers.clone(),
        getter_mode: Some(artifact.mode.name().into()),
        getter_insecure: Some(artifact.insecure),
        relative_dest: Some(artifact.destination.clone()),
        chown: artifact.chown,
    }
}

fn resources(request: model::ResourceRequest) -> Resources {
    let (cpu, cores) = match request.cpu {
        CpuRequest::Mhz(mhz) => (mhz, 0),
        CpuRequest::Cores(cores) => (0, cores),
    };
    Resources {
        cpu: Some(cpu.into()),
        cores: Some(cores.into()),
        memory_mb: Some(request.memory_mb.into()),
        memory_max_mb: Some(memory_max_mb(request.memory_max)),
        secrets_mb: request.secrets_mb.map(i64::from),
        ..Default::default()
    }
}

fn restart(policy: model::RestartPolicy) -> RestartPolicy {
    let mode = match policy.mode {
        RestartMode::Fail => "fail",
        RestartMode::Delay => "delay",
    };
    RestartPolicy {
        interval: Some(nanoseconds(policy.interval)),
        attempts: Some(policy.attempts.into()),
        delay: Some(nanoseconds(policy.delay)),
        mode: Some(mode.into()),
        render_templates: Some(policy.render_templates),
    }
}

fn reschedule(policy: model::ReschedulePolicy) -> ReschedulePolicy {
    let (attempts, interval) = match policy.limit {
        RescheduleLimit::Unlimited => (0, Duration::ZERO),
        RescheduleLimit::Within { attempts, interval } => (attempts, interval),
    };
    let delay_function = match policy.backoff {
        Backoff::Constant => "constant",
        Backoff::Exponential => "exponential",
        Backoff::Fibonacci => "fibonacci",
    };
    ReschedulePolicy {
        attempts: Some(attempts.into()),
        interval: Some(nanoseconds(interval)),
        delay: Some(nanoseconds(policy.delay)),
        delay_function: Some(delay_function.into()),
        max_delay: Some(nanoseconds(policy.max_delay)),
        unlimited: Some(policy.limit == RescheduleLimit::Unlimited),
    }
}

pub(super) fn constraint(condition: &model::Condition) -> Constraint {
    Constraint {
        l_target: condition.left.clone(),
        r_target: condition.right.clone(),
        operand: condition.operator.spelling().into(),
    }
}

fn placement(placement: &model::Placement) -> (Vec<Constraint>, Vec<Affinity>, Vec<Spread>) {
    let affinity = |affinity: &model::Affinity| {
        let Constraint { l_target, r_target, operand } = constraint(&affinity.condition);
        Affinity { l_target, r_target, operand, weight: Some(affinity.weight.into()) }
    };
    let target = |target: &model::SpreadTarget| SpreadTarget {
        value: target.value.clone(),
        percent: target.percent.into(),
    };
    let spread = |spread: &model::Spread| Spread {
        attribute: spread.attribute.clone(),
        weight: Some(spread.weight.into()),
        spread_target: spread.targets.iter().map(target).collect(),
    };
    (
        placement.constraints.iter().map(constraint).collect(),
        placement.affinities.iter().map(affinity).collect(),
        placement.spreads.iter().map(spread).collect(),
    )
}
