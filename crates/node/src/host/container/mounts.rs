//! What is mounted in a container: its allocation's directories, its volumes, and its binds.

use std::path::{Component, Path, PathBuf};

use keeper::Source;
use model::{ContainerMount, MountSource, NamedVolume, Propagation, check_container_path};
use oci::bundle::Mount;

use super::consent::Consent;
use super::draft::{Draft, source};
use super::error::at;
use super::{Error, Starting};
use crate::host::HostError;
use crate::host::launch::PrepareError;
use crate::host::mounts::make_socket_directory;
use crate::task_dirs::{self, HIDDEN, LOCAL, SECRETS, SHARED};

/// A `volume_mount`, resolved.
pub(super) struct VolumeBind {
    pub source: Source,
    pub target: PathBuf,
    pub is_device: bool,
}

impl Starting<'_> {
    /// A relative destination starts at the container's root. A task that cannot mount has nothing to
    /// pass back to the host, and so gets no shared mount that could pass back one of the runtime's.
    pub(super) fn volume_binds(&self, capabilities: &[&str]) -> Result<Vec<VolumeBind>, Error> {
        let can_mount = capabilities.contains(&"sys_admin");
        let bind = |mount| {
            let volume = self.host.volume_source(self.attempt.alloc, self.work, mount);
            let volume = volume.map_err(PrepareError::from)?;
            let target = Path::new("/").join(self.environment.destination(mount)?);
            check_container_path(&target.to_string_lossy()).map_err(at("volume_mount"))?;
            let propagation = match mount.propagation {
                Propagation::Bidirectional if !can_mount => Propagation::HostToTask,
                asked => asked,
            };
            let source = Source {
                propagation,
                is_claimed: volume.is_claimed,
                subpath: volume.subpath(mount, &self.environment)?,
                ..source(volume.path, volume.read_only || mount.read_only)
            };
            Ok(VolumeBind { source, target, is_device: volume.is_device })
        };
        self.task.volume_mounts.iter().map(bind).collect()
    }

    /// Adds what a task that is a storage plugin serves through. The caller has checked that it may.
    pub(super) fn add_plugin_mounts(&self, draft: &mut Draft) -> Result<(), HostError> {
        let Some(plugin) = &self.task.plugin else { return Ok(()) };
        let layout = &self.host.layout;
        let socket_directory = make_socket_directory(layout, self.attempt, Some(draft.owner()))?;
        draft.bind(source(socket_directory, false), &plugin.mount_dir)?;
        if plugin.role.serves_node() {
            let propagation = Propagation::Bidirectional;
            let mount_root = Source { propagation, ..source(&layout.mount_root, false) };
            draft.bind(mount_root, &plugin.stage_publish_base_dir)?;
        }
        Ok(())
    }

    pub(super) fn add_shared_directory(&self, draft: &mut Draft) -> Result<(), Error> {
        draft
            .bind_if_free(source(self.alloc_dir().join(SHARED), false), Path::new("/").join(SHARED))
    }

    /// For a task whose root is not its directory.
    pub(super) fn add_own_directories(&self, draft: &mut Draft) -> Result<(), Error> {
        [LOCAL, SECRETS].into_iter().try_for_each(|name| {
            let path = self.task_dir().join(name);
            let own = Source { beneath: Some(self.task_dir()), ..source(path, false) };
            draft.bind_if_free(own, Path::new("/").join(name))
        })
    }

    /// Adds `volumes`, whose missing directories are made, and the `mount` blocks, whose are not.
    pub(super) fn add_job_mounts(
        &self,
        draft: &mut Draft,
        job: &model::Container,
        image: &oci::Image,
        consent: Consent,
    ) -> Result<(), HostError> {
        let driver = job.volume_driver.as_deref().filter(|driver| !driver.is_empty());
        for text in &job.volumes {
            let mount = ContainerMount::parse(text, driver).map_err(at("config.volumes"))?;
            self.add_job_mount(draft, &mount, image, consent, true)?;
        }
        for mount in &job.mounts {
            mount.check().map_err(at("config.mount"))?;
            self.add_job_mount(draft, mount, image, consent, false)?;
        }
        Ok(())
    }

    /// Gives each `VOLUME` that nothing else covers a directory of the allocation's.
    pub(super) fn add_image_volumes(
        &self,
        draft: &mut Draft,
        image: &oci::Image,
    ) -> Result<(), HostError> {
        for path in &image.config.volumes {
            let target = format!("/{}", path.trim_start_matches('/'));
            check_container_path(&target).map_err(at("the image's VOLUME"))?;
            if !draft.has_mount_at(&target) {
                draft.bind(self.named_source(&NamedVolume::default(), image, &target)?, &target)?;
            }
        }
        Ok(())
    }

    /// Where a path of the job's is. A relative one starts at the task's directory.
    pub(super) fn locate(&self, path: &str, consent: Consent) -> Result<Source, Error> {
        let (resolved, beneath) = place(&self.alloc_dir(), self.task.name.as_str(), path);
        if beneath.is_none() {
            consent.host_path(path)?;
        }
        Ok(Source { beneath, ..source(resolved, false) })
    }

    fn add_job_mount(
        &self,
        draft: &mut Draft,
        ContainerMount { source, target, read_only }: &ContainerMount,
        image: &oci::Image,
        consent: Consent,
        is_made_if_missing: bool,
    ) -> Result<(), HostError> {
        let source = match source {
            MountSource::Tmpfs { bytes, mode } => {
                let tmpfs = Mount::tmpfs(target.as_ref(), *bytes, *mode);
                return Ok(draft.mount(tmpfs.read_only_if(*read_only))?);
            }
            MountSource::Volume(volume) => self.named_source(volume, image, target)?,
            &MountSource::Bind { ref path, propagation } => {
                let found = self.locate(path, consent)?;
                if propagation == Propagation::Bidirectional && found.beneath.is_some() {
                    consent.privilege("a bidirectional bind of a task's directory")?;
                }
                if let Some(top) = found.beneath.as_ref().filter(|_| is_made_if_missing) {
                    self.make_top_directory(top)?;
                }
                Source { propagation, is_made_if_missing, ..found }
            }
        };
        Ok(draft.bind(Source { read_only: *read_only, ..source }, target)?)
    }

    /// Makes one such as `../data`. A task's own is left to its start, which gives it its owner.
    fn make_top_directory(&self, top: &Path) -> Result<(), Error> {
        if self.work.tasks().iter().any(|task| top.ends_with(task.name.as_str())) {
            return Ok(());
        }
        let top = top.to_owned();
        Ok(linux::apart(move || task_dirs::make_for_binds(&top))?)
    }

    fn named_source(
        &self,
        volume: &NamedVolume,
        image: &oci::Image,
        target: &str,
    ) -> Result<Source, HostError> {
        let place = self.host.named_volume(self.attempt, self.work, volume, image, target)?;
        Ok(Source { is_claimed: place.is_claimed, ..source(place.path, false) })
    }
}

impl Draft {
    /// Its user is given a claimed volume that is new, and a subpath that is made.
    pub(super) fn add_volumes(&mut self, binds: Vec<VolumeBind>) -> Result<(), Error> {
        for VolumeBind { source, target, is_device } in binds {
            if is_device {
                self.allow_volume_device(&source.path, source.read_only)?;
            }
            let heir = Some(self.owner()).filter(|(uid, _)| *uid != 0);
            self.bind(Source { heir, ..source }, target)?;
        }
        Ok(())
    }
}

/// A path with no `..`, and the entry of the allocation's directory that it is in. That directory
/// itself counts as the host's: whoever has it can replace its entries.
fn place(alloc_dir: &Path, task: &str, path: &str) -> (PathBuf, Option<PathBuf>) {
    let mut resolved = PathBuf::new();
    for component in alloc_dir.join(task).join(path).components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            component => resolved.push(component),
        }
    }
    let top = resolved.strip_prefix(alloc_dir).ok().and_then(|inside| inside.iter().next());
    let beneath = top.filter(|name| *name != HIDDEN).map(|name| alloc_dir.join(name));
    (resolved, beneath)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_the_hosts_unless_it_stays_in_a_directory_that_tasks_have() {
        for (path, resolved, beneath) in [
            ("local/./a//b", "/d/id/db/local/a/b", Some("/d/id/db")),
            (".", "/d/id/db", Some("/d/id/db")),
            ("../alloc/data", "/d/id/alloc/data", Some("/d/id/alloc")),
            ("/d/id/web/local", "/d/id/web/local", Some("/d/id/web")),
            ("..", "/d/id", None),
            ("../.tentpeg/layers", "/d/id/.tentpeg/layers", None),
            ("local/../../../id2/db", "/d/id2/db", None),
            ("../../../../../etc", "/etc", None),
            ("/", "/", None),
        ] {
            let expected = (resolved.into(), beneath.map(PathBuf::from));
            assert_eq!(place(Path::new("/d/id"), "db", path), expected, "{path}");
        }
    }
}
