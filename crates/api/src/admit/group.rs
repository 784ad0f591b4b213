//! A group, and the rules that span its tasks.

use model::{Group, JobKind, Role};

use super::container_networks::check_containers;
use super::disconnect::{OlderFields, check_leased_tasks};
use super::limits::{MAX_COUNT, MAX_NAME_BYTES};
use super::network::Ports;
use super::placement::{Level, placement};
use super::task::{Surroundings, task};
use super::{Report, policy, unsupported, volume};
use crate::job::{EphemeralDisk, TaskGroup};
use crate::suggest::quoted;

/// Nomad's minimum.
const MIN_DISK_MB: u32 = 10;

pub(super) fn group(block: TaskGroup, kind: JobKind, report: &mut Report) -> Group {
    let place = format!("group {}", quoted(block.name.as_deref().unwrap_or_default()));
    report.within(place, |report| {
        let group = fields(block, kind, report);
        check_tasks(&group, report);
        check_containers(&group, report);
        check_leased_tasks(&group, report);
        super::update::check_canaries(&group, kind, report);
        super::service::check_services(&group, report);
        group
    })
}

fn fields(block: TaskGroup, kind: JobKind, report: &mut Report) -> Group {
    unsupported::in_group(&block, report);
    #[rustfmt::skip]
    let TaskGroup {
        name, count, constraints, affinities, spreads, tasks, restart_policy, reschedule_policy,
        ephemeral_disk, migrate, networks, meta, shutdown_delay, volumes, disconnect, services,
        stop_after_client_disconnect, max_client_disconnect, prevent_reschedule_on_lost, scaling,
        update,
        // Judged by `unsupported`.
        consul: _,
    } = block;

    let name = name.unwrap_or_default();
    report.name("name", &name, MAX_NAME_BYTES);
    let count = report.number("count", count, 0..=MAX_COUNT);
    report.require(
        count <= 1 || !kind.runs_on_every_node(),
        format_args!("count must be 0 or 1, as a {} job runs once on each node", kind.name()),
    );
    report.variables("meta", &meta);
    let mut ports = Ports::default();
    let network = ports.add_group_networks(networks, report);

    let restart_block = restart_policy.unwrap_or_default();
    let restart = policy::restart(&restart_block, report);
    let volumes = volume::request::volumes(volumes, (kind, count), report);
    let mut around = Surroundings {
        kind,
        restart: (&restart_block, restart),
        ports: &mut ports,
        volumes: &volumes,
    };
    let older = OlderFields {
        stop_after_client_disconnect,
        max_client_disconnect,
        prevent_reschedule_on_lost,
    };
    let (disk_mb, disk_carry) = disk(ephemeral_disk.unwrap_or_default(), report);
    Group {
        name: name.into(),
        count,
        meta,
        placement: placement(Level::AboveTasks, kind, (constraints, affinities, spreads), report),
        disk_mb,
        disk_carry,

        update: update.and_then(|block| super::update::update(block, kind, report)),

        migrate: super::migrate::migrate(migrate, kind, report),

        scaling: scaling.map(|block| super::scaling::scaling(block, (kind, count), report)),

        services: super::service::services(services, None, report),

        restart,
        reschedule: reschedule_policy.map(|block| policy::reschedule(block, kind, report)),
        disconnect: super::disconnect::disconnect(
            disconnect.unwrap_or_default(),
            &older,
            kind,
            report,
        ),
        shutdown_delay: report.duration("shutdown_delay", shutdown_delay),
        tasks: tasks.into_iter().map(|block| task(block, &mut around, report)).collect(),
        ports: ports.finish(report),
        network,
        volumes,
    }
}

fn disk(block: EphemeralDisk, report: &mut Report) -> (u32, model::DiskCarry) {
    let EphemeralDisk { sticky, migrate, size_mb } = block;
    let carry = match (migrate, sticky) {
        (Some(true), _) => model::DiskCarry::AnyNode,
        (_, Some(true)) => model::DiskCarry::SameNode,
        _ => model::DiskCarry::Nowhere,
    };
    (
        report.within("ephemeral_disk", |it| it.number("size", size_mb, MIN_DISK_MB..=u32::MAX)),
        carry,
    )
}

fn check_tasks(group: &Group, report: &mut Report) {
    let tasks = &group.tasks;
    if tasks.is_empty() {
        return report.problem("needs a task");
    }
    report.distinct("task", tasks.iter().map(|task| task.name.as_str()));
    let has_main = tasks.iter().any(|task| task.role == Role::Main);
    report.require(has_main, "needs a main task, which is one with no lifecycle block");
    report.require(
        !tasks.iter().any(|task| task.role.is_prestop() && (task.leader || task.plugin.is_some())),
        "a prestop task can be neither the leader nor a storage plugin",
    );
    let leaders = tasks.iter().filter(|task| task.leader).count();
    report.require(leaders <= 1, format_args!("only one task can be the leader, not {leaders}"));

    for task in tasks.iter().filter(|task| !task.logs.disabled) {
        let logs_mb = u64::from(task.logs.max_files) * u64::from(task.logs.max_file_mb);
        report.require(
            logs_mb < group.disk_mb.into(),
            format_args!(
                "task {}: logs: max_files times max_file_size, {logs_mb} MB, must be less than \
                 the group's ephemeral_disk size, {} MB",
                quoted(&task.name),
                group.disk_mb
            ),
        );
    }
}
