//! Whether a new version of a job changes anything that its running tasks see.
//!
//! Each struct is taken apart in full, so that a new field does not compile until it is sorted into
//! seen or unseen.

use model::{Group, JobSpec, Task, VolumeRequest, VolumeSource};

pub(crate) fn tasks_changed(old: &JobSpec, new: &JobSpec, group: &str) -> bool {
    let JobSpec {
        name: _,
        region,
        meta,
        key: _,
        kind: _,
        priority: _,
        datacenters: _,
        node_pool: _,
        placement: _,
        groups: _,
        description: _,
        launcher: _,
        parentage: _,
    } = old;
    let same_group = old.group(group).zip(new.group(group)).is_some_and(same_group);
    !(same_group && (region, meta) == (&new.region, &new.meta))
}

fn same_group((old, new): (&Group, &Group)) -> bool {
    let Group {
        meta,
        disk_mb,
        disk_carry,
        ports,
        network,
        volumes,
        tasks,
        name: _,
        count: _,
        placement: _,
        restart: _,
        reschedule: _,
        disconnect: _,
        update: _,
        migrate: _,
        scaling: _,
        services: _,
        shutdown_delay: _,
    } = old;
    (meta, disk_mb, ports, tasks.len()) == (&new.meta, &new.disk_mb, &new.ports, new.tasks.len())
        && (network, disk_carry) == (&new.network, &new.disk_carry)
        // Node and server must never go by different leases, so an allocation keeps its own.
        && old.lease() == new.lease()
        && volumes.iter().map(without_size).eq(new.volumes.iter().map(without_size))
        && tasks.iter().all(|old| new.task(&old.name).is_some_and(|new| same_task(old, new)))
}

/// A pool volume grows under its running tasks.
fn without_size(request: &VolumeRequest) -> VolumeRequest {
    let mut request = request.clone();
    if let VolumeSource::Pool { size_mb, .. } = &mut request.source {
        *size_mb = 0;
    }
    request
}

fn same_task(old: &Task, new: &Task) -> bool {
    let Task {
        driver,
        user,
        env,
        meta,
        resources,
        role,
        logs,
        volume_mounts,
        plugin,
        artifacts,
        templates,
        identities,
        payload_file,
        restart,
        services: _,
        name: _,
        placement: _,
        leader: _,
        kill_signal: _,
        kill_timeout: _,
        shutdown_delay: _,
    } = old;
    (driver, user, env, meta) == (&new.driver, &new.user, &new.env, &new.meta)
        && (volume_mounts, plugin) == (&new.volume_mounts, &new.plugin)
        && (artifacts, templates) == (&new.artifacts, &new.templates)
        && (identities, payload_file) == (&new.identities, &new.payload_file)
        && restart.render_templates == new.restart.render_templates
        && (resources, role, logs.disabled) == (&new.resources, &new.role, new.logs.disabled)
}
