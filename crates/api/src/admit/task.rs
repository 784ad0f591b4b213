//! A task, with its resources, logs and lifecycle.

use model::{
    CpuRequest, Driver, JobKind, LogPolicy, MemoryMax, ResourceRequest, Role, Signal, TaskName,
};

use super::network::Ports;
use super::placement::{Level, placement};
use super::{Report, driver, policy, unsupported, volume};
use crate::job::{LogConfig, NumaResource, Resources, RestartPolicy, Task, TaskLifecycle};
use crate::suggest::quoted;

/// Nomad's minimum.
const MIN_MEMORY_MB: u32 = 10;

/// What a task takes from its job and group, and adds to them.
pub(super) struct Surroundings<'a> {
    pub kind: JobKind,
    /// The group's policy, as written and as read, so that its problems are told only once.
    pub restart: (&'a RestartPolicy, model::RestartPolicy),
    pub ports: &'a mut Ports,
    pub volumes: &'a [model::VolumeRequest],
}

pub(super) fn task(block: Task, around: &mut Surroundings<'_>, report: &mut Report) -> model::Task {
    report.within(format!("task {}", quoted(&block.name)), |report| fields(block, around, report))
}

fn fields(block: Task, around: &mut Surroundings<'_>, report: &mut Report) -> model::Task {
    unsupported::in_task(&block, report);
    #[rustfmt::skip]
    let Task {
        name, driver, config, user, lifecycle, constraints, affinities, env, resources,
        restart_policy, meta, kill_timeout, log_config, leader, shutdown_delay, kill_signal,
        volume_mounts, csi_plugin_config, services, templates, dispatch_payload,
        artifacts, identity, identities,
        // Judged by `unsupported`.
        vault: _, consul: _, kind: _, scaling_policies: _, secrets: _, actions: _, schedule: _,
    } = block;

    report.no_nul("user", &user);
    report.variables("env", &env);
    report.variables("meta", &meta);
    let rules = (constraints, affinities, Vec::new());
    let resources = resources.unwrap_or_default();
    let name = task_name(name, report);
    let identities = super::identity::identities(&name, (identity, identities), report);
    let services = super::service::services(services, Some(&name), report);
    let templates = super::template::templates(templates, &name, report);
    let mut driver = driver::driver(&driver, config, report);
    let resources =
        report.within("resources", |report| request(resources, &mut driver, around.ports, report));
    let plugin = csi_plugin_config.map(|block| volume::request::plugin(block, &driver, report));
    let artifacts = super::artifact::artifacts(artifacts, &name, report);
    model::Task {
        name,
        driver,
        user: Some(user).filter(|user| !user.is_empty()),
        env,
        meta,
        placement: placement(Level::Task, around.kind, rules, report),
        resources,
        restart: match restart_policy {
            Some(own) if own != *around.restart.0 => policy::restart(&own, report),
            _ => around.restart.1,
        },
        logs: report.within("logs", |report| logs(log_config.unwrap_or_default(), report)),
        role: report.within("lifecycle", |report| role(lifecycle.unwrap_or_default(), report)),
        leader,
        kill_signal: signal(&kill_signal, report),
        kill_timeout: report.duration("kill_timeout", kill_timeout),
        shutdown_delay: report.duration("shutdown_delay", Some(shutdown_delay)),
        plugin,
        services,

        artifacts,

        templates,

        identities,

        payload_file: super::launcher::payload_file(dispatch_payload, report),

        volume_mounts: volume::request::mounts(volume_mounts, around.volumes, report),
    }
}

fn task_name(name: String, report: &mut Report) -> TaskName {
    let escaping_bytes = 2 * name.matches('%').count();
    report.name("name", &name, TaskName::MAX_BYTES.saturating_sub(escaping_bytes));
    report
        .require(!name.contains(['/', '\\']), "name cannot hold a slash, as it names a directory");
    report.require(
        !matches!(name.as_str(), "." | ".." | "alloc"),
        r#"name cannot be ".", ".." or "alloc", as it names a directory beside those"#,
    );
    name.into()
}

fn request(
    block: Resources,
    driver: &mut Driver,
    ports: &mut Ports,
    report: &mut Report,
) -> ResourceRequest {
    #[rustfmt::skip]
    let Resources {
        cpu, cores, memory_mb, memory_max_mb, disk_mb, networks, devices, numa, secrets_mb, iops,
    } = block;
    let given = |amount: Option<i64>| amount.is_some_and(|amount| amount != 0);
    let binds_to_numa = numa.is_some_and(|NumaResource { affinity, devices }| {
        !matches!(affinity.as_str(), "" | "none") || !devices.is_empty()
    });
    report.rule_out("device", !devices.is_empty(), unsupported::NO_DEVICES);
    report.refuse(&[("numa", binds_to_numa)]);
    report.require(!given(iops), "iops has no effect; remove it");
    report.require(!given(disk_mb), "disk has no effect; set the group's ephemeral_disk size");
    let container = match driver {
        Driver::Docker(container) | Driver::Podman(container) => Some(&mut **container),
        Driver::RawExec(_) | Driver::Exec(_) => None,
    };
    ports.add_task_networks(networks, container, report);

    let cpu = if given(cores) {
        report.require(!given(cpu), "cpu and cores cannot both be set");
        CpuRequest::Cores(report.number("cores", cores, 1..=u16::MAX))
    } else {
        CpuRequest::Mhz(report.number("cpu", cpu, 1..=u32::MAX))
    };
    let memory_mb = report.number("memory", memory_mb, MIN_MEMORY_MB..=u32::MAX);
    let memory_max = match memory_max_mb {
        None | Some(0) => MemoryMax::AsReserved,
        Some(-1) => MemoryMax::Unlimited,
        _ => MemoryMax::Mb(report.number("memory_max", memory_max_mb, memory_mb..=u32::MAX)),
    };
    let secrets_mb = given(secrets_mb).then(|| report.number("secrets", secrets_mb, 1..=u32::MAX));
    ResourceRequest { cpu, memory_mb, memory_max, secrets_mb }
}

fn logs(block: LogConfig, report: &mut Report) -> LogPolicy {
    let LogConfig { max_files, max_file_size_mb, enabled, disabled } = block;
    let disabled = disabled == Some(true);
    report
        .require(enabled != Some(false) || disabled, "enabled has no effect; use disabled = true");
    LogPolicy {
        max_files: report.number("max_files", max_files, 1..=u32::MAX),
        max_file_mb: report.number("max_file_size", max_file_size_mb, 1..=u32::MAX),
        disabled,
    }
}

fn role(TaskLifecycle { hook, sidecar, timeout }: TaskLifecycle, report: &mut Report) -> Role {
    report.require(timeout.is_none() || hook == "prestop", "timeout is only for a prestop task");
    let timeout =
        timeout.map_or(Role::DEFAULT_PRESTOP_TIMEOUT, |_| report.duration("timeout", timeout));
    let is_bounded = !timeout.is_zero() && timeout <= Role::MAX_PRESTOP_TIMEOUT;
    report.require(is_bounded, "timeout must be more than 0, and at most 1h");
    if hook.is_empty() && !sidecar {
        return Role::Main;
    }
    let hooks = [
        ("prestart", Role::Prestart { sidecar }),
        ("poststart", Role::Poststart { sidecar }),
        ("prestop", Role::Prestop { timeout }),
        ("poststop", Role::Poststop),
    ];
    let role = report.choice("hook", &hook, &hooks).unwrap_or(Role::Main);
    report.require(
        !sidecar || !role.runs_at_end(),
        format_args!("a {hook} task cannot be a sidecar"),
    );
    role
}

fn signal(name: &str, report: &mut Report) -> Option<Signal> {
    let signal = name.parse().ok();
    report.require(
        signal.is_some() || name.is_empty(),
        format_args!("kill_signal {} is not a signal; use a name such as SIGTERM", quoted(name)),
    );
    signal
}
