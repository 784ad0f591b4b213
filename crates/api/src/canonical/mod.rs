//! Nomad's defaults, filled into a job as it was submitted.
//!
//! Blocks that Tentpeg does not support are left as written, and none is added.

mod services;

use model::{AccessMode, AttachmentMode, Propagation};

pub(crate) use self::services::LONGEST_NAME;
use crate::Job;
use crate::job::{
    Affinity, MigrateStrategy, Nanoseconds, ReschedulePolicy, RestartPolicy, Spread, Task,
    TaskGroup, UpdateStrategy, VolumeRequest,
};

const SECOND: Nanoseconds = 1_000_000_000;
const MINUTE: Nanoseconds = 60 * SECOND;
const HOUR: Nanoseconds = 60 * MINUTE;

/// No valid mode or delay function is this long. An invalid one could be huge, and is copied into
/// every group or task that inherits it.
const LONGEST_KEYWORD: usize = 64;

/// Gives every unset field its default. It works on any job, valid or not.
pub fn canonicalize(job: &mut Job) {
    let id = job.id.get_or_insert_default();
    job.name.get_or_insert_with(|| id.clone());
    for (field, default) in [
        (&mut job.namespace, "default"),
        (&mut job.region, "global"),
        (&mut job.node_pool, "default"),
        (&mut job.r#type, "service"),
    ] {
        if field.as_deref().is_none_or(str::is_empty) {
            *field = Some(default.into());
        }
    }
    job.priority = job.priority.filter(|priority| *priority != 0).or(Some(50));
    job.all_at_once.get_or_insert(false);
    job.stop.get_or_insert(false);
    if job.datacenters.is_empty() {
        job.datacenters.push("*".into());
    }
    weigh(&mut job.affinities, &mut job.spreads);
    services::fill_services(job);

    let kind = job.r#type.as_deref().unwrap_or_default();
    let restart = default_restart(kind);
    let mut reschedule = job.reschedule.clone();
    inherit_reschedule(&mut reschedule, default_reschedule(kind).as_ref());
    for group in &mut job.task_groups {
        inherit_restart(&mut group.restart_policy, &restart);
        inherit_reschedule(&mut group.reschedule_policy, reschedule.as_ref());
        inherit_migrate(&mut group.migrate, job.migrate.as_ref(), kind);
        if !matches!(kind, "batch" | "sysbatch") {
            inherit_update(&mut group.update, job.update.as_ref(), kind);
        }
        fill_group(group);
    }
}

fn fill_group(group: &mut TaskGroup) {
    group.name.get_or_insert_default();
    let least = group.scaling.as_ref().and_then(|scaling| scaling.min);
    group.count.get_or_insert(least.unwrap_or(1));
    weigh(&mut group.affinities, &mut group.spreads);
    let disk = group.ephemeral_disk.get_or_insert_default();
    disk.sticky.get_or_insert(false);
    disk.migrate.get_or_insert(false);
    disk.size_mb.get_or_insert(300);
    for (label, volume) in &mut group.volumes {
        fill_volume(label, volume);
    }
    let restart = group.restart_policy.get_or_insert_default();
    for task in &mut group.tasks {
        inherit_restart(&mut task.restart_policy, restart);
        fill_task(task);
    }
}

fn fill_task(task: &mut Task) {
    weigh(&mut task.affinities, &mut []);
    task.kill_timeout.get_or_insert(5 * SECOND);
    let resources = task.resources.get_or_insert_default();
    let cores = *resources.cores.get_or_insert(0);
    resources.cpu.get_or_insert(if cores == 0 { 100 } else { 0 });
    resources.memory_mb.get_or_insert(300);
    let logs = task.log_config.get_or_insert_default();
    logs.max_files.get_or_insert(10);
    logs.max_file_size_mb.get_or_insert(10);
    logs.disabled.get_or_insert(false);
    task.templates.iter_mut().for_each(fill_template);
    for mount in &mut task.volume_mounts {
        mount.read_only.get_or_insert(false);
        fill(mount.propagation_mode.get_or_insert_default(), Propagation::Private.name());
        mount.selinux_label.get_or_insert_default();
    }
    if let Some(plugin) = &mut task.csi_plugin_config {
        fill(&mut plugin.mount_dir, "/csi");
        fill(&mut plugin.stage_publish_base_dir, "/local/csi");
        if plugin.health_timeout == 0 {
            plugin.health_timeout = 30 * SECOND;
        }
    }
}

fn fill_template(template: &mut crate::job::Template) {
    if template.change_mode.get_or_insert_with(|| "restart".into()) == "signal" {
        template.change_signal.get_or_insert_with(|| "SIGHUP".into());
    }
    template.splay.get_or_insert(5 * SECOND);
    fill(template.left_delim.get_or_insert_default(), "{{");
    fill(template.right_delim.get_or_insert_default(), "}}");
    if let Some(script) = &mut template.change_script {
        script.timeout.get_or_insert(5 * SECOND);
    }
}

fn fill_volume(label: &str, volume: &mut VolumeRequest) {
    fill(&mut volume.name, label);
    if !matches!(volume.r#type.as_str(), "csi" | "pool") {
        let access = if volume.read_only {
            AccessMode::SingleNodeReaderOnly
        } else {
            AccessMode::SingleNodeWriter
        };
        fill(&mut volume.access_mode, access.name());
        fill(&mut volume.attachment_mode, AttachmentMode::FileSystem.name());
    }
}

pub(crate) fn fill(field: &mut String, default: &str) {
    if field.is_empty() {
        default.clone_into(field);
    }
}

fn weigh(affinities: &mut [Affinity], spreads: &mut [Spread]) {
    let affinities = affinities.iter_mut().map(|affinity| &mut affinity.weight);
    for weight in affinities.chain(spreads.iter_mut().map(|spread| &mut spread.weight)) {
        weight.get_or_insert(50);
    }
}

fn default_restart(kind: &str) -> RestartPolicy {
    let (attempts, interval) = match kind {
        "batch" | "sysbatch" => (3, 24 * HOUR),
        _ => (2, 30 * MINUTE),
    };
    RestartPolicy {
        interval: Some(interval),
        attempts: Some(attempts),
        delay: Some(15 * SECOND),
        mode: Some("fail".into()),
        render_templates: Some(false),
    }
}

fn default_reschedule(kind: &str) -> Option<ReschedulePolicy> {
    let (attempts, interval, delay, delay_function, max_delay) = match kind {
        "system" | "sysbatch" => return None,
        "batch" => (1, 24 * HOUR, 5 * SECOND, "constant", 0),
        _ => (0, 0, 30 * SECOND, "exponential", HOUR),
    };
    Some(ReschedulePolicy {
        attempts: Some(attempts),
        interval: Some(interval),
        delay: Some(delay),
        delay_function: Some(delay_function.into()),
        max_delay: Some(max_delay),
        unlimited: Some(attempts == 0),
    })
}

fn inherit_restart(policy: &mut Option<RestartPolicy>, parent: &RestartPolicy) {
    let own = policy.take().unwrap_or_default();
    *policy = Some(RestartPolicy {
        interval: own.interval.or(parent.interval),
        attempts: own.attempts.or(parent.attempts),
        delay: own.delay.or(parent.delay),
        mode: own.mode.or_else(|| parent.mode.as_deref().map(keyword)),
        render_templates: own.render_templates.or(parent.render_templates),
    });
}

fn inherit_reschedule(policy: &mut Option<ReschedulePolicy>, parent: Option<&ReschedulePolicy>) {
    let Some(parent) = parent else { return };
    let own = policy.take().unwrap_or_default();
    let inherited_function = || parent.delay_function.as_deref().map(keyword);
    *policy = Some(ReschedulePolicy {
        attempts: own.attempts.or(parent.attempts),
        interval: own.interval.or(parent.interval),
        delay: own.delay.or(parent.delay),
        delay_function: own.delay_function.or_else(inherited_function),
        max_delay: own.max_delay.or(parent.max_delay),
        unlimited: own.unlimited.or(parent.unlimited),
    });
}

/// Only a service has one by default.
fn inherit_migrate(block: &mut Option<MigrateStrategy>, job: Option<&MigrateStrategy>, kind: &str) {
    if block.is_none() && job.is_none() && kind != "service" {
        return;
    }
    let (own, unset) = (block.take().unwrap_or_default(), MigrateStrategy::default());
    let job = job.unwrap_or(&unset);
    let inherited_check = || keyword(job.health_check.as_deref().unwrap_or("checks"));
    *block = Some(MigrateStrategy {
        max_parallel: own.max_parallel.or(job.max_parallel).or(Some(1)),
        health_check: Some(own.health_check.unwrap_or_else(inherited_check)),
        min_healthy_time: own.min_healthy_time.or(job.min_healthy_time).or(Some(10 * SECOND)),
        healthy_deadline: own.healthy_deadline.or(job.healthy_deadline).or(Some(5 * MINUTE)),
    });
}

fn inherit_update(block: &mut Option<UpdateStrategy>, parent: Option<&UpdateStrategy>, kind: &str) {
    let default = crate::view::update(Some(Default::default()));
    let (own, none) = (block.take().unwrap_or_default(), UpdateStrategy::default());
    let parent = parent.unwrap_or(&none);
    let stagger = own.stagger.or(parent.stagger);
    let healthy_deadline =
        own.healthy_deadline.or(parent.healthy_deadline).or(default.healthy_deadline);
    let pause = stagger.filter(|_| kind == "system" && stagger < healthy_deadline);
    let mut checks =
        [&own, parent, &default].into_iter().filter_map(|it| it.health_check.as_deref());
    *block = Some(UpdateStrategy {
        stagger: stagger.or(default.stagger),
        max_parallel: own.max_parallel.or(parent.max_parallel).or(default.max_parallel),
        health_check: checks.find(|name| !name.is_empty()).map(keyword),
        min_healthy_time: (own.min_healthy_time.or(parent.min_healthy_time))
            .or(pause)
            .or(default.min_healthy_time),
        healthy_deadline,
        progress_deadline: (own.progress_deadline.or(parent.progress_deadline))
            .or(default.progress_deadline),
        canary: own.canary.or(parent.canary).or(default.canary),
        auto_revert: own.auto_revert.or(parent.auto_revert).or(default.auto_revert),
        auto_promote: own.auto_promote.or(parent.auto_promote).or(default.auto_promote),
    });
}

fn keyword(text: &str) -> String {
    text.chars().take(LONGEST_KEYWORD).collect()
}
