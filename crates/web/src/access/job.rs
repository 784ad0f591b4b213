//! What it takes to submit a job, by what the job asks for.

use model::acl::NamespaceCapability::{
    CsiMountVolume, CsiRegisterPlugin, CsiWriteVolume, SubmitJob,
};
use model::acl::{Capability, MountCapability, NamespaceCapability, Permissions};
use model::{Driver, JobSpec, MountSource, Task, VolumeSource};

use crate::error::{Error, Result};

/// A refusal names what is missing, as all of that comes from the sender's own job.
pub fn judge(may: &Permissions, job: &JobSpec) -> Result<()> {
    let namespace = &job.key.namespace;
    let require = |capability: NamespaceCapability, what: &str, name: &str| {
        if may.in_namespace(namespace, capability) {
            return Ok(());
        }
        let capability = capability.name();
        Err(Error::denied_for(format!("{what} {name:?} needs {capability}")))
    };
    require(SubmitJob, "job", &job.key.id)?;
    for volume in job.groups.iter().flat_map(|group| &group.volumes) {
        match &volume.source {
            VolumeSource::Csi { .. } => require(CsiMountVolume, "volume", &volume.label)?,
            // It makes a volume, and mounts it.
            VolumeSource::Pool { .. } => {
                require(CsiWriteVolume, "volume", &volume.label)?;
                require(CsiMountVolume, "volume", &volume.label)?;
            }
            VolumeSource::Host { name, .. } => judge_host_volume(may, name, volume.read_only)?,
        }
    }
    for task in job.groups.iter().flat_map(|group| &group.tasks) {
        if task.plugin.is_some() {
            require(CsiRegisterPlugin, "task", &task.name)?;
        }
        if names_a_volume_plugin(task) {
            require(CsiMountVolume, "task", &task.name)?;
        }
    }
    Ok(())
}

fn judge_host_volume(may: &Permissions, name: &str, read_only: bool) -> Result<()> {
    let needed = if read_only { MountCapability::ReadOnly } else { MountCapability::ReadWrite };
    if may.on_host_volume(name, needed) {
        return Ok(());
    }
    Err(Error::denied_for(format!("host volume {name:?} needs {}", needed.name())))
}

/// A container can reach a Docker plugin's volumes without a `volume` block.
fn names_a_volume_plugin(task: &Task) -> bool {
    let (Driver::Docker(container) | Driver::Podman(container)) = &task.driver else {
        return false;
    };
    let mut sources = container.mounts.iter().map(|mount| &mount.source);
    container.volume_driver.as_deref().is_some_and(|name| !matches!(name, "" | "local"))
        || sources.any(|source| matches!(source, MountSource::Volume(it) if it.driver.is_some()))
}
