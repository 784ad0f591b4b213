//! What a task is given for its `volume_mount` and `csi_plugin` blocks.

use std::collections::BTreeMap;
use std::os::unix::fs::chown;
use std::path::{Component, Path, PathBuf};

use linux::Context;
use linux::process::{Bind, Mounts, Subpath};
use model::{
    AllocId, AttachmentMode, AttemptId, ClaimId, HostVolume, Task, VolumeGrant, VolumeLabel,
    VolumeMount, VolumeRequest,
};
use reconcile::Work;

use super::launch::PrepareError;
use super::{Host, HostError};
use crate::environment::Environment;
use crate::files::make_exactly;
use crate::layout::Layout;
use crate::task_dirs::{Owner, SHARED};

#[derive(Debug, thiserror::Error)]
pub(crate) enum MountError {
    #[error("the allocation has no volume {volume:?} to mount")]
    NotGranted { volume: VolumeLabel },
    #[error("this node no longer has the host volume {name:?}")]
    NotConfigured { name: String },
    #[error("the destination of the volume {volume:?} is not inside the task's directory")]
    Outside { volume: VolumeLabel },
    #[error("the subpath of the volume {volume:?} {problem}")]
    Subpath { volume: VolumeLabel, problem: &'static str },
}

impl Host {
    /// For a program of the host. `None` for one that mounts nothing.
    pub(super) fn mounts(
        &self,
        attempt: &AttemptId,
        work: &Work,
        task: &Task,
        environment: &Environment<'_>,
        resolver: Option<PathBuf>,
    ) -> Result<Option<Mounts>, PrepareError> {
        let base = self.layout.alloc(attempt.alloc);
        let bind = |mount: &VolumeMount| {
            let volume = &mount.volume;
            let source = self.volume_source(attempt.alloc, work, mount)?;
            let destination = place(&base, task.name.as_str(), &environment.destination(mount)?);
            Ok(Bind {
                subpath: source.subpath(mount, environment)?,
                source: source.path,
                destination: destination
                    .ok_or_else(|| MountError::Outside { volume: volume.clone() })?,
                read_only: mount.read_only || source.read_only,
                propagation: mount.propagation,
                is_claimed: source.is_claimed,
            })
        };
        let binds =
            task.volume_mounts.iter().map(bind).collect::<Result<Vec<_>, PrepareError>>()?;
        let (mount_root, is_plugin) = (self.layout.mount_root.clone(), task.plugin.is_some());
        let has_own_proc = work.lease().is_some();
        let secrets = self.secrets.mount(attempt.alloc, task);
        let is_needed =
            !binds.is_empty() || resolver.is_some() || has_own_proc || secrets.is_some();
        Ok(is_needed.then_some(Mounts {
            base,
            binds,
            mount_root,
            is_plugin,
            resolver,
            has_own_proc,
            secrets,
        }))
    }

    pub(super) fn volume_source(
        &self,
        alloc: AllocId,
        work: &Work,
        VolumeMount { volume, .. }: &VolumeMount,
    ) -> Result<Source, MountError> {
        let request = work.job.spec.group(&work.slot.group).and_then(|it| it.volume(volume));
        let both = request.zip(work.grant.volumes.get(volume));
        let (request, grant) =
            both.ok_or_else(|| MountError::NotGranted { volume: volume.clone() })?;
        Source::of(request, grant, alloc, &self.layout, &self.config().host_volumes)
    }
}

/// Where a volume is on the host.
pub(super) struct Source {
    pub path: PathBuf,
    pub read_only: bool,
    pub is_claimed: bool,
    pub is_device: bool,
}

impl Source {
    pub fn subpath(
        &self,
        mount: &VolumeMount,
        environment: &Environment<'_>,
    ) -> Result<Option<Subpath>, PrepareError> {
        let Some(written) = &mount.subpath else { return Ok(None) };
        let volume = mount.volume.clone();
        let text =
            environment.plain_value(&format!("the subpath of volume_mount {volume:?}"), written)?;
        let names = resolved_names(written, &text);
        let names = names.map_err(|problem| MountError::Subpath { volume, problem })?;
        let names = names.into_iter().map(str::to_owned).collect();
        Ok(Some(Subpath { names, is_made_if_missing: !self.read_only }))
    }

    fn of(
        request: &VolumeRequest,
        grant: &VolumeGrant,
        alloc: AllocId,
        layout: &Layout,
        configured: &BTreeMap<String, HostVolume>,
    ) -> Result<Self, MountError> {
        let read_only = request.read_only || request.capability.access.is_read_only();
        let is_device = request.capability.attachment == AttachmentMode::BlockDevice;
        match grant {
            VolumeGrant::Claimed(_) => {
                let path = layout.claim_target(&ClaimId { alloc, label: request.label.clone() });
                Ok(Self { path, read_only, is_claimed: true, is_device })
            }
            VolumeGrant::Configured(name) => {
                let volume = configured.get(name);
                let volume =
                    volume.ok_or_else(|| MountError::NotConfigured { name: name.clone() })?;
                let read_only = read_only || volume.read_only;
                Ok(Self {
                    path: PathBuf::from(&volume.path),
                    read_only,
                    is_claimed: false,
                    is_device,
                })
            }
        }
    }
}

/// Gives a plugin an empty place for its socket, which only its user and the agent can reach.
/// Returns that directory.
pub(super) fn make_socket_directory(
    layout: &Layout,
    attempt: &AttemptId,
    owner: Option<Owner>,
) -> Result<PathBuf, HostError> {
    let socket = layout.plugin_socket(attempt.alloc, &attempt.task);
    let own = socket.parent().unwrap_or(&socket);
    let (sockets, allocs) = (layout.sockets(), layout.plugin_directories(attempt.alloc));
    for (path, mode) in [(&*sockets, 0o711), (&allocs, 0o711), (own, 0o700)] {
        make_exactly(path, mode)?;
    }
    if let Some((uid, gid)) = owner {
        chown(own, Some(uid), Some(gid)).context("give away", own)?;
    }
    linux::remove_tree(&socket)?;
    Ok(own.to_owned())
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

/// A name that comes to nothing would give an instance all the others' parts in place of its own.
fn resolved_names<'a>(written: &str, resolved: &'a str) -> Result<Vec<&'a str>, &'static str> {
    let blanks = |path: &str| path.split('/').filter(|name| matches!(*name, "" | ".")).count();
    let names = model::subpath_names(resolved)?;
    match blanks(resolved) > blanks(written) {
        true => Err(r#"has a name that is empty or "." once its references are resolved"#),
        false => Ok(names),
    }
}

#[cfg(test)]
mod tests {
    use model::*;

    use super::*;

    #[test]
    fn no_reference_widens_a_subpath() {
        assert_eq!(resolved_names("./shards/${A}/", "./shards/1/2/"), Ok(vec!["shards", "1", "2"]));
        for value in ["", ".", "/", "..", "1/.."] {
            for written in ["${A}", "shards/${A}", "shards/${A}/db"] {
                let resolved = written.replace("${A}", value);
                assert!(resolved_names(written, &resolved).is_err(), "{resolved}");
            }
        }
    }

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

    #[test]
    fn a_source_is_read_only_if_anything_says_so() {
        use AccessMode::{MultiNodeReaderOnly, SingleNodeWriter};
        testkit::isolated(|| {
            let (layout, alloc) =
                (Layout::open(&testkit::scratch()).unwrap(), AllocId::from_u128(1));
            let volume = |read_only| HostVolume { path: "/srv".into(), read_only };
            let configured = [("rw".into(), volume(false)), ("ro".into(), volume(true))].into();
            let source = |grant: &VolumeGrant, access, read_only| {
                let request = VolumeRequest {
                    label: "data".into(),
                    source: VolumeSource::Csi { id: "v".into(), per_alloc: false },
                    read_only,
                    capability: Capability { access, attachment: AttachmentMode::FileSystem },
                    mount_options: MountOptions::default(),
                };
                let source = Source::of(&request, grant, alloc, &layout, &configured);
                source.map(|it| (it.path, it.read_only, it.is_claimed)).map_err(PrepareError::from)
            };
            let claim = VolumeGrant::Claimed(VolumeKey { namespace: "a".into(), id: "v".into() });
            let [rw, ro, gone] = ["rw", "ro", "gone"].map(|it| VolumeGrant::Configured(it.into()));
            let target = layout.claim_target(&ClaimId { alloc, label: "data".into() });
            assert_eq!(source(&claim, SingleNodeWriter, false).unwrap(), (target, false, true));
            assert_eq!(
                source(&rw, SingleNodeWriter, false).unwrap(),
                ("/srv".into(), false, false)
            );
            assert!(source(&ro, SingleNodeWriter, false).unwrap().1);
            for grant in [&claim, &rw] {
                assert!(source(grant, SingleNodeWriter, true).unwrap().1);
                assert!(source(grant, MultiNodeReaderOnly, false).unwrap().1);
            }
            assert!(source(&gone, SingleNodeWriter, false).unwrap_err().is_of_job());
        });
    }

    #[test]
    fn a_plugins_user_can_listen_where_an_earlier_run_left_its_socket() {
        testkit::isolated(|| {
            let layout = Layout::open(&testkit::scratch()).unwrap();
            make_exactly(&layout.mount_root, 0o711).unwrap();
            let attempt = AttemptId { alloc: AllocId::from_u128(1), task: "csi".into(), number: 1 };
            let socket = layout.plugin_socket(attempt.alloc, &attempt.task);
            let listens = |uid| {
                let (uid, socket) = (rustix::process::Uid::from_raw(uid), socket.clone());
                let listen = move || {
                    rustix::thread::set_thread_res_uid(uid, uid, uid).unwrap();
                    std::os::unix::net::UnixListener::bind(socket).is_ok()
                };
                std::thread::spawn(listen).join().unwrap()
            };
            rustix::process::umask(0o077.into());
            for _run in 0..2 {
                make_socket_directory(&layout, &attempt, Some((1001, 1001))).unwrap();
                assert!(!listens(1002) && listens(1001));
            }
        });
    }
}
