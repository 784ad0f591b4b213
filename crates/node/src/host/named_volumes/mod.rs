//! A container's named volumes: which of them need a plugin, and where each is on the host.
//!
//! | Volume | Is at |
//! |---|---|
//! | Of a Docker plugin | The target of a claim, which the planner has had mounted |
//! | Of Docker's `local` driver | `DATA_DIR-volumes/docker_volumes/NAME/_data` |
//! | With no name | `volumes/HASH/_data` in the hidden part of the allocation's directory |

mod fill;

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linux::{Context, apart};
use model::{AllocId, AttemptId, ClaimId, Container, ContainerMount, MountSource, NamedVolume};
use model::{PluginId, Task, VolumeHandle, VolumeLabel};
use reconcile::{NamedClaim, Work};
use volume::docker::terms_on_first_use;

use self::fill::{Original, fill};
use super::launch::PrepareError;
use super::{Host, HostError};
use crate::files::{make_directory, sync_directory};
use crate::layout::digest;
use crate::task_dirs::HIDDEN;

const DATA: &str = "_data";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "the volume {name:?} needs `volumes {{ enabled = true }}` in this node's plugin {plugin:?}"
    )]
    NotAllowed { name: String, plugin: &'static str },
    #[error("a volume of the driver {driver:?} needs a name")]
    Nameless { driver: String },
    #[error("the volume driver {driver:?} is not the name of a plugin's socket or spec file")]
    BadDriver { driver: String },
    #[error("the volume {name:?} is a directory of the node, which takes no options")]
    Options { name: String },
    #[error("the group's volume {label:?} has the label that this task's named volume needs")]
    LabelTaken { label: VolumeLabel },
    #[error(transparent)]
    Setting(#[from] model::BadSetting),
    #[error("the volume {name:?} is no longer mounted")]
    NotMounted { name: String },
    #[error(
        "cannot fill the volume at {target} from the image (`no_copy` leaves it empty): {cause}"
    )]
    Fill { target: String, cause: fill::Error },
}

impl Error {
    /// Whether the job is at fault, and not the state that the node happens to be in.
    pub(super) fn is_of_job(&self) -> bool {
        match self {
            Self::Fill { cause: fill::Error::Image(error), .. } => !error.may_pass(),
            Self::Fill { .. } | Self::NotMounted { .. } => false,
            _ => true,
        }
    }
}

pub(super) struct VolumePlace {
    pub path: PathBuf,
    /// It is a plugin's mount.
    pub is_claimed: bool,
}

impl Host {
    /// The planner's [`reconcile::Namer`].
    pub fn named_claims(&self, alloc: AllocId, work: &Work) -> Vec<NamedClaim> {
        let of_tasks = work.tasks().iter().map(|task| self.claims_of(alloc, work, task));
        of_tasks.flat_map(Result::unwrap_or_default).collect()
    }

    /// Makes the volume if it is a directory of the node, and fills an empty one with what `image`
    /// has at `target`. The references in `volume` are resolved.
    pub(super) fn named_volume(
        &self,
        attempt: &AttemptId,
        work: &Work,
        volume: &NamedVolume,
        image: &oci::Image,
        target: &str,
    ) -> Result<VolumePlace, HostError> {
        let task = work.task(&attempt.task);
        let task = task.ok_or_else(|| PrepareError::NoSuchTask { task: attempt.task.clone() })?;
        self.check_volume(task, volume, target)?;
        let handle = handle_of(volume);
        // The lock is on a directory that no task can reach, and that all the volume's users share.
        let (path, common) = match &handle {
            Some(it) => (self.claimed(attempt.alloc, work, task, it)?, self.layout.volume(it)),
            None => {
                let home = self.home_of(attempt, volume, target);
                (make_volume(home.clone(), !volume.name.is_empty())?, home)
            }
        };
        let original = Original { layers: image.layers.clone(), path: target.into() };
        let (place, original) = (path.clone(), (!volume.no_copy).then_some(original));
        let filled = apart(move || {
            let _lock = lock(&common)?;
            fill(&place, original.as_ref())
        });
        filled.map_err(|cause| Error::Fill { target: target.to_owned(), cause })?;
        Ok(VolumePlace { path, is_claimed: handle.is_some() })
    }

    fn home_of(&self, attempt: &AttemptId, volume: &NamedVolume, target: &str) -> PathBuf {
        if !volume.name.is_empty() {
            return self.layout.named_volumes().join(&volume.name);
        }
        let hash = digest(format!("{}:{target}", attempt.task).as_bytes(), 32);
        self.layout.alloc(attempt.alloc).join(HIDDEN).join("volumes").join(hash)
    }

    /// Fails for whatever kept the planner from hearing of the claim.
    fn claimed(
        &self,
        alloc: AllocId,
        work: &Work,
        task: &Task,
        handle: &VolumeHandle,
    ) -> Result<PathBuf, HostError> {
        self.claims_of(alloc, work, task)?;
        let label = NamedClaim::label(&task.name, handle);
        let target = self.layout.claim_target(&ClaimId { alloc, label });
        match linux::mount::is_mount_point(&target)? {
            true => Ok(target),
            false => Err(Error::NotMounted { name: handle.id.clone() }.into()),
        }
    }

    /// A volume that is mounted twice has one claim, with the options of both.
    fn claims_of(
        &self,
        alloc: AllocId,
        work: &Work,
        task: &Task,
    ) -> Result<Vec<NamedClaim>, HostError> {
        let mut options = BTreeMap::<VolumeHandle, BTreeMap<_, _>>::new();
        for (mut volume, target) in self.volumes_with_drivers(alloc, work, task)? {
            self.check_volume(task, &volume, &target)?;
            if let Some(handle) = handle_of(&volume) {
                options.entry(handle).or_default().append(&mut volume.options);
            }
        }
        let claim = |(handle, options)| {
            let label = NamedClaim::label(&task.name, &handle);
            if work.grant.volumes.contains_key(&label) {
                return Err(Error::LabelTaken { label }.into());
            }
            let terms = Arc::new(terms_on_first_use(options));
            Ok(NamedClaim { task: task.name.clone(), handle, terms })
        };
        options.into_iter().map(claim).collect()
    }

    /// With their references resolved. Most tasks name no driver, and cost nothing here.
    fn volumes_with_drivers(
        &self,
        alloc: AllocId,
        work: &Work,
        task: &Task,
    ) -> Result<Vec<(NamedVolume, String)>, HostError> {
        let Some(config) = task.driver.container().filter(|it| names_a_driver(it)) else {
            return Ok(Vec::new());
        };
        let Container { mut mounts, volumes, volume_driver, .. } =
            self.resolve_container(alloc, work, task, config)?;
        let volume_driver = volume_driver.filter(|driver| !driver.is_empty());
        for text in volumes {
            let mount = ContainerMount::parse(&text, volume_driver.as_deref());
            mounts.push(mount.map_err(Error::from)?);
        }
        let volumes = mounts.into_iter().filter_map(|mount| match mount.source {
            MountSource::Volume(volume) if volume.driver.is_some() => Some((volume, mount.target)),
            _ => None,
        });
        Ok(volumes.collect())
    }

    fn check_volume(&self, task: &Task, volume: &NamedVolume, target: &str) -> Result<(), Error> {
        let (name, driver) = (volume.name.clone(), plugin_of(volume).map(str::to_owned));
        let source = MountSource::Volume(NamedVolume { driver: driver.clone(), ..volume.clone() });
        ContainerMount { source, target: target.to_owned(), read_only: false }.check()?;
        let drivers = &self.config().drivers;
        let (plugin, consent) = drivers.of_images(task.driver.name());
        match driver {
            Some(driver) if name.is_empty() => Err(Error::Nameless { driver }),
            Some(driver) if driver.contains('/') => Err(Error::BadDriver { driver }),
            None if !volume.options.is_empty() => Err(Error::Options { name }),
            _ if name.is_empty() || consent.allow_volumes => Ok(()),
            _ => Err(Error::NotAllowed { name, plugin }),
        }
    }
}

fn names_a_driver(config: &Container) -> bool {
    let has_driver = |mount: &ContainerMount| match &mount.source {
        MountSource::Volume(volume) => volume.driver.is_some(),
        _ => false,
    };
    config.volume_driver.is_some() || config.mounts.iter().any(has_driver)
}

/// A reference in the driver's name may have resolved to one that means no plugin.
fn plugin_of(volume: &NamedVolume) -> Option<&str> {
    volume.driver.as_deref().filter(|driver| !["", NamedVolume::LOCAL_DRIVER].contains(driver))
}

fn handle_of(volume: &NamedVolume) -> Option<VolumeHandle> {
    let plugin = format!("{}{}", PluginId::DOCKER_PREFIX, plugin_of(volume)?).into();
    Some(VolumeHandle { plugin, id: volume.name.clone() })
}

/// Returns where the data is. One that exists keeps the owner and mode that it has been given.
fn make_volume(home: PathBuf, is_lasting: bool) -> linux::Result<PathBuf> {
    apart(move || {
        make_directory(&home, 0o700)?;
        let (_lock, data, draft) = (lock(&home)?, home.join(DATA), home.join("new"));
        if !data.try_exists().context("look at", &data)? {
            make_directory(&draft, 0o700)?;
            fs::set_permissions(&draft, Permissions::from_mode(0o755))
                .context("open up", &draft)?;
            fs::rename(&draft, &data).context("create", &data)?;
        }
        // Any of them may have been made by a try that was cut short.
        home.ancestors().take(4).filter(|_| is_lasting).try_for_each(sync_directory)?;
        Ok(data)
    })
}

fn lock(directory: &Path) -> linux::Result<File> {
    let file = File::open(directory).context("open", directory)?;
    file.lock().context("lock", directory).map(|()| file)
}
