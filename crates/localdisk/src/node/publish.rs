//! Showing a staged volume at a target: by a bind mount or, without root, by a symlink.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use linux::Context;
use linux::files::{if_present, remove_file};
use linux::mount::{bind, bind_read_only, is_mount_point};
use rustix::fs::StatVfsMountFlags;
use rustix::mount::{MountFlags, mount_remount};
use volume::csi::wire::{Mode, NodePublishVolumeRequest, NodeUnpublishVolumeRequest};

use super::unmount::{Peers, unmount_tree};
use super::{silence_if_lapsed, silence_if_stale};
use crate::device::{Device, Label, device_at};
use crate::error::{Error, Result};
use crate::guard::{Post, Terms};
use crate::id::{Id, Kind};
use crate::item::{Item, Use};
use crate::manifest::Layout;
use crate::plugin::Plugin;
use crate::request::{Access, place};

impl Plugin {
    pub fn publish(&self, request: &NodePublishVolumeRequest) -> Result<()> {
        let target = &place("a target path", &request.target_path)?;
        let access = Access::read(request.volume_capability.as_ref())?;
        let id = Id::requested(Kind::Volume, &request.volume_id)?;
        if request.staging_target_path.is_empty() {
            return Err(Error::NoStagingPath);
        }
        let staging = &place("a staging path", &request.staging_target_path)?;
        let item = self.hold(id)?;
        let manifest = item.ready()?;
        access.check_on_node(manifest.layout)?;
        let devices = self.devices(id)?;
        silence_if_lapsed(&devices, staging)?;
        let is_stale = silence_if_stale(id, &devices, Some(&manifest))?;
        let attachment = manifest.attachment_of(id, &self.node_id)?;
        let is_read_only = request.readonly
            || access.is_read_only()
            || access.options.flags.contains(MountFlags::RDONLY);
        if attachment.is_read_only && !is_read_only {
            return Err(Error::ReadOnly(id));
        } else if manifest.layout == Layout::Directory {
            return link(&item, target);
        }

        let staged = match access.is_block {
            true => devices.iter().find(|it| it.label.is_read_only == attachment.is_read_only),
            false => device_at(&devices, staging)?,
        };
        let staged = staged.filter(|device| !is_stale && device.label.is_block == access.is_block);
        let staged = staged.ok_or_else(|| Error::NotStaged { id, path: staging.clone() })?;
        if staged.label.is_guarded() {
            let terms = Terms::read(id, &request.volume_context)?;
            Post::beside(staging).fill(&item, staged, None, &terms)?;
        }
        if is_mount_point(target)? {
            check_is_same(id, &devices, target, is_read_only)?;
        } else {
            if access.mode == Mode::SingleNodeSingleWriter
                && let Some(path) = other_target(&devices, staging)?
            {
                return Err(Error::Published { id, path });
            }
            if access.is_block {
                return bind_node(&item, &devices, staged, target, is_read_only);
            }
            if !target.is_dir() {
                fs::create_dir(target).context("create", target)?;
            }
            (if is_read_only { bind_read_only } else { bind })(staging, target)?;
        }
        if access.is_block { Ok(()) } else { set_flags(target, access.options.flags, is_read_only) }
    }

    pub fn unpublish(&self, request: &NodeUnpublishVolumeRequest) -> Result<()> {
        let target = &place("a target path", &request.target_path)?;
        self.going_down(&request.volume_id, |id, devices, _| {
            while device_at(&devices, target)?.is_some() {
                unmount_tree(id, target, Peers::KeepTheirs)?;
            }
            if is_mount_point(target)? {
                return Ok(()); // It is not this volume, and not this call's to remove.
            }
            remove_target(id, target)
        })
    }
}

fn check_is_same(id: Id, devices: &[Device], target: &Path, is_read_only: bool) -> Result<()> {
    let differs =
        |how| Err(Error::Differs { id, difference: format!("{how} {}", target.display()) });
    let was_read_only = match device_at(devices, target)? {
        None => return differs("is not what is mounted at"),
        Some(device) if device.label.is_block => device.label.is_read_only,
        Some(_) => is_mounted_read_only(target)?,
    };
    match (was_read_only, is_read_only) {
        (true, false) => differs("is published read-only at"),
        (false, true) => differs("is published for writing at"),
        _ => Ok(()),
    }
}

pub(super) fn is_mounted_read_only(path: &Path) -> Result<bool> {
    let facts = rustix::fs::statvfs(path).context("look at", path)?;
    Ok(facts.f_flag.contains(StatVfsMountFlags::RDONLY))
}

/// Propagation can show the staging mount at further paths, which are no targets.
fn other_target(devices: &[Device], staging: &Path) -> Result<Option<PathBuf>> {
    let entry = |path: &Path| {
        let directory = path.parent()?.metadata().ok()?;
        Some((directory.dev(), directory.ino(), path.file_name()?.to_owned()))
    };
    let mut places = Vec::new();
    for device in devices {
        places.extend(device.places()?);
    }
    Ok(places.into_iter().find(|place| entry(place) != entry(staging)))
}

/// A bind starts with the flags of the staging mount, which were those of the first target.
fn set_flags(target: &Path, mut flags: MountFlags, is_read_only: bool) -> Result<()> {
    flags.set(MountFlags::RDONLY, is_read_only);
    if !flags.intersects(MountFlags::NOATIME | MountFlags::STRICTATIME) {
        flags |= MountFlags::RELATIME;
    }
    Ok(mount_remount(target, flags | MountFlags::BIND, c"").context("set the flags of", target)?)
}

/// A read-only mount of a device's node forbids no write, so readers get a device of their own. It
/// stays until the volume is unstaged.
fn bind_node(
    item: &Item<'_>,
    devices: &[Device],
    staged: &Device,
    target: &Path,
    is_read_only: bool,
) -> Result<()> {
    let label = Label { is_read_only, ..staged.label };
    let attached;
    let device = match devices.iter().find(|device| device.label == label) {
        Some(device) => device,
        None => {
            attached = Device::attach(item, &item.open(Layout::Raw, Use::Read)?, label)?;
            &attached
        }
    };
    device.handle.keep()?;
    if !target.is_file() {
        File::create_new(target).context("create", target)?;
    }
    Ok(bind(&device.handle.path(), target)?)
}

fn link(item: &Item<'_>, target: &Path) -> Result<()> {
    if fs::read_link(target).is_ok_and(|destination| destination == item.directory()) {
        return Ok(());
    }
    // The caller may have made an empty directory there.
    let _ = fs::remove_dir(target);
    Ok(symlink(item.directory(), target).context("create", target)?)
}

pub(super) fn is_link_to(id: Id, path: &Path) -> bool {
    fs::read_link(path).is_ok_and(|it| it.file_stem().is_some_and(|stem| *stem == *id.to_string()))
}

/// Removes only what a publish makes, and so never any data.
fn remove_target(id: Id, target: &Path) -> Result<()> {
    match if_present(fs::symlink_metadata(target).context("look at", target))? {
        Some(found) if found.is_dir() => Ok(fs::remove_dir(target).context("remove", target)?),
        Some(found) if (found.is_file() && found.len() == 0) || is_link_to(id, target) => {
            Ok(remove_file(target)?)
        }
        _ => Ok(()),
    }
}
