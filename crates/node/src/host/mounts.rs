//! What a task is given for its `volume_mount` and `csi_plugin` blocks.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Component, Path, PathBuf};

use linux::Context;
use linux::process::{Bind, Mounts};
use model::{AttemptId, ClaimId, Task, VolumeGrant, VolumeLabel, VolumeMount};
use reconcile::Work;

use super::launch::PrepareError;
use super::{Host, HostError};
use crate::environment::Environment;
use crate::layout::make_directory;
use crate::task_dirs::{Owner, SHARED};

#[derive(Debug, thiserror::Error)]
pub(crate) enum MountError {
    #[error("the allocation has no volume {volume:?} to mount")]
    NotGranted { volume: VolumeLabel },
    #[error("this node no longer has the host volume {name:?}")]
    NotConfigured { name: String },
    #[error("the destination of the volume {volume:?} is not inside the task's directory")]
    Outside { volume: VolumeLabel },
}

impl Host {
    /// `None` for a task that mounts nothing.
    pub(super) fn mounts(
        &self,
        attempt: &AttemptId,
        work: &Work,
        task: &Task,
        environment: &Environment<'_>,
    ) -> Result<Option<Mounts>, PrepareError> {
        let base = self.layout.alloc(attempt.alloc);
        let bind = |mount: &VolumeMount| {
            let destination = place(&base, task.name.as_str(), &environment.destination(mount)?);
            let outside = || MountError::Outside { volume: mount.volume.clone() };
            Ok(self.bind(attempt, work, mount, destination.ok_or_else(outside)?)?)
        };
        let binds =
            task.volume_mounts.iter().map(bind).collect::<Result<Vec<_>, PrepareError>>()?;
        let (mount_root, is_plugin) = (self.layout.mount_root.clone(), task.plugin.is_some());
        Ok((!binds.is_empty()).then_some(Mounts { base, binds, mount_root, is_plugin }))
    }

    fn bind(
        &self,
        attempt: &AttemptId,
        work: &Work,
        mount: &VolumeMount,
        destination: PathBuf,
    ) -> Result<Bind, MountError> {
        let label = &mount.volume;
        let request = work.job.spec.group(&work.slot.group).and_then(|group| group.volume(label));
        let both = request.zip(work.grant.volumes.get(label));
        let (request, grant) =
            both.ok_or_else(|| MountError::NotGranted { volume: label.clone() })?;
        let (source, is_read_only_source) = match grant {
            VolumeGrant::Claimed(_) => {
                let claim = ClaimId { alloc: attempt.alloc, label: label.clone() };
                (self.layout.claim_target(&claim), false)
            }
            VolumeGrant::Configured(name) => {
                let volume = self.config.host_volumes.get(name);
                let volume =
                    volume.ok_or_else(|| MountError::NotConfigured { name: name.clone() })?;
                (PathBuf::from(&volume.path), volume.read_only)
            }
        };
        Ok(Bind {
            source,
            destination,
            read_only: mount.read_only
                || request.read_only
                || request.capability.access.is_read_only()
                || is_read_only_source,
            propagation: mount.propagation,
            is_claimed: matches!(grant, VolumeGrant::Claimed(_)),
        })
    }

    /// Gives a plugin an empty place for its socket, which only its user and the agent can reach.
    pub(super) fn make_socket_directory(
        &self,
        attempt: &AttemptId,
        owner: Option<Owner>,
    ) -> Result<(), HostError> {
        let socket = self.layout.plugin_socket(attempt.alloc, &attempt.task);
        let own = socket.parent().unwrap_or(&socket);
        let (sockets, allocs) =
            (self.layout.sockets(), self.layout.plugin_directories(attempt.alloc));
        for (path, mode) in [(&*sockets, 0o711), (&allocs, 0o711), (own, 0o700)] {
            make_directory(path, mode)?;
            // Whatever the umask is.
            fs::set_permissions(path, Permissions::from_mode(mode)).context("restrict", path)?;
        }
        if let Some((uid, gid)) = owner {
            chown(own, Some(uid), Some(gid)).context("give away", own)?;
        }
        Ok(linux::remove_tree(&socket)?)
    }
}

/// Where a destination is, relative to the allocation's directory. It is `None` unless that is
/// inside the task's directory, or is in the shared one.
fn place(alloc_dir: &Path, task: &str, destination: &str) -> Option<PathBuf> {
    let is_allowed = |path: &&Path| path.starts_with(task) || path.starts_with(SHARED);
    let (mut place, rest) = match Path::new(destination).strip_prefix(alloc_dir).ok() {
        Some(spelled_out) if is_allowed(&spelled_out) => (PathBuf::new(), spelled_out),
        _ => (PathBuf::from(task), Path::new(destination)),
    };
    for component in rest.components() {
        match component {
            Component::Normal(name) => place.push(name),
            Component::ParentDir if !place.pop() => return None,
            _ => {}
        }
    }
    (is_allowed(&place.as_path()) && place != Path::new(task)).then_some(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_is_in_the_tasks_directory_or_the_shared_one() {
        for (destination, expected) in [
            ("data", Some("db/data")),
            ("./data//x/", Some("db/data/x")),
            ("/var/lib/data", Some("db/var/lib/data")),
            ("/alloc/data", Some("db/alloc/data")),
            ("/d/id/db/local/x", Some("db/local/x")),
            ("/d/id/db/local/../x", Some("db/x")),
            ("/d/id/alloc/data", Some("alloc/data")),
            ("/d/id/web/local", Some("db/d/id/web/local")),
            ("/d/id/db2", Some("db/d/id/db2")),
            ("", None),
            ("/", None),
            ("/d/id/db", None),
            ("x/..", None),
            ("../web/local", None),
            ("../../db/x", None),
            ("/d/id/alloc/../web/x", None),
        ] {
            let found = place(Path::new("/d/id"), "db", destination);
            assert_eq!(found.as_deref(), expected.map(Path::new), "{destination}");
        }
    }
}
