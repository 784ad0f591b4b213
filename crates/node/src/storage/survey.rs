//! Lists all that volumes and plugins have on the host, from the host alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use linux::files::names_in;
use linux::{Context, mount};
use model::call::HoldingKind;
use model::{PluginId, VolumeHandle};
use rustix::io::Errno;

use super::marks::{Mark, Subject};
use super::{Storage, places};
use crate::Disk;
use crate::sighting::{Owner, Sighting};

impl Storage {
    pub fn survey(&self) -> linux::Result<Vec<Sighting>> {
        let mut seen = Vec::new();
        let mut add = |owner, kind, name: &Path| {
            seen.push(Sighting { owner, kind, name: name.display().to_string() });
        };
        let mut owners = BTreeMap::<PathBuf, Owner>::new();
        for mark in self.marks.all()? {
            let Ok(mark) = mark.map_err(|it| add(Owner::Nobody, HoldingKind::Mark, &it.path))
            else {
                continue;
            };
            let (place, owner) = (self.marks.place(&mark.handle, &mark.of), owner_of(&mark));
            if !places::is_mounted(&place)? {
                add(owner.clone(), HoldingKind::Mark, &self.marks.path(&mark.handle, &mark.of));
            } else if !linux::is_root() && place.is_symlink() {
                add(owner.clone(), HoldingKind::Mount, &place);
            }
            owners.insert(place, owner);
        }
        for alloc in self.plugin_allocs()? {
            let directory = self.layout.plugin_directories(alloc);
            add(Owner::Alloc(alloc), HoldingKind::Directory, &directory);
        }
        let root = &self.layout.mount_root;
        let (points, networks) = (mount::mounts_under(root)?, self.layout.networks());
        for point in points.iter().filter(|point| *point != root && !point.starts_with(&networks)) {
            let owner = point.ancestors().find_map(|place| owners.get(place)).cloned();
            add(owner.unwrap_or(Owner::Nobody), HoldingKind::Mount, point);
        }
        for name in names_in(&self.layout.strays())? {
            add(Owner::Nobody, HoldingKind::Directory, &self.layout.strays().join(name));
        }
        let Some(local) = &self.local else { return Ok(seen) };
        if let Some(pid) = local.pid() {
            add(Owner::Agent, HoldingKind::Plugin, pid.to_string().as_ref());
        }
        let owners = BTreeSet::from_iter(owners.into_values());
        for (device, id, image) in attached_images()? {
            let owner = Owner::Volume(VolumeHandle { plugin: PluginId::LOCAL.into(), id });
            if owners.contains(&owner) {
                add(owner, HoldingKind::LoopDevice, &device);
            } else if local.disks().values().any(|disk| is_only_ours(disk, &image)) {
                add(Owner::Nobody, HoldingKind::LoopDevice, &device);
            }
        }
        Ok(seen)
    }
}

/// Each of the host's loop devices whose file is named as `local` names a volume's, with that
/// volume's id and the file.
fn attached_images() -> linux::Result<Vec<(PathBuf, String, PathBuf)>> {
    let (devices, mut attached) = (Path::new("/sys/block"), Vec::new());
    for name in names_in(devices)?.into_iter().filter(|name| name.starts_with("loop")) {
        let path = devices.join(&name).join("loop/backing_file");
        let text = match fs::read(&path).context("read", &path) {
            Err(error) if error.is(Errno::NOENT) || error.is(Errno::NODEV) => continue,
            text => String::from_utf8_lossy(&text?).into_owned(),
        };
        let image = Path::new(text.trim_end().trim_end_matches(" (deleted)"));
        let id = image.file_name().and_then(|name| name.to_str()?.strip_suffix(".img"));
        if let Some(id) = id.filter(|id| id.starts_with("vol-")) {
            attached.push((Path::new("/dev").join(name), id.to_owned(), image.to_owned()));
        }
    }
    Ok(attached)
}

/// Another agent on this host may have attached an image on a shared disk.
fn is_only_ours(disk: &Disk, image: &Path) -> bool {
    let path = disk.path.clone();
    let resolved = || linux::apart(move || path.canonicalize().context("resolve", &path));
    !disk.is_shared && resolved().is_ok_and(|path| image.starts_with(path))
}

fn owner_of(mark: &Mark) -> Owner {
    match &mark.of {
        Subject::Stage => Owner::Volume(mark.handle.clone()),
        Subject::Claim { id, .. } => Owner::Claim(id.clone()),
    }
}
