//! How large a mounted volume is, and making it larger.

use std::fs::File;
use std::path::{Path, PathBuf};

use linux::{Context, file_system};
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use volume::csi::wire::{
    NodeExpandVolumeRequest, NodeExpandVolumeResponse, NodeGetVolumeStatsRequest,
    NodeGetVolumeStatsResponse, UsageUnit, VolumeUsage,
};

use super::publish::{is_link_to, is_mounted_read_only};
use super::silence_if_stale;
use crate::device::{Device, device_at};
use crate::error::{Error, Result};
use crate::id::{Id, Kind};
use crate::item::{Item, Use};
use crate::manifest::{Layout, Manifest};
use crate::plugin::Plugin;
use crate::programs;
use crate::request::{Access, SizeRange, place, required, signed};

impl Plugin {
    /// It takes no turn, so that watching a volume never makes another call fail.
    pub fn stats(&self, request: &NodeGetVolumeStatsRequest) -> Result<NodeGetVolumeStatsResponse> {
        let (id, path) = locate(&request.volume_id, &request.volume_path)?;
        let amount = |unit: UsageUnit, total: u64, used: u64, available: u64| VolumeUsage {
            total: signed(total),
            used: signed(used),
            available: signed(available),
            unit: unit.into(),
        };
        let usage = match device_at(&self.devices(id)?, &path)? {
            None if !is_link_to(id, &path) => return Err(Error::NotAt { id, path }),
            Some(device) if device.label.is_block => {
                let bytes = rustix::fs::seek(&device.handle, SeekFrom::End(0));
                vec![amount(UsageUnit::Bytes, bytes.context("measure", &path)?, 0, 0)]
            }
            _ => {
                let it = rustix::fs::statvfs(&path).context("measure", &path)?;
                let [total, used, available] =
                    [it.f_blocks, it.f_blocks.saturating_sub(it.f_bfree), it.f_bavail]
                        .map(|blocks| blocks.saturating_mul(it.f_frsize));
                let inodes_used = it.f_files.saturating_sub(it.f_ffree);
                vec![
                    amount(UsageUnit::Bytes, total, used, available),
                    amount(UsageUnit::Inodes, it.f_files, inodes_used, it.f_ffree),
                ]
            }
        };
        Ok(NodeGetVolumeStatsResponse { usage, volume_condition: None })
    }

    pub fn grow(&self, request: &NodeExpandVolumeRequest) -> Result<NodeExpandVolumeResponse> {
        let (id, path) = locate(&request.volume_id, &request.volume_path)?;
        let size = SizeRange::read(request.capacity_range.as_ref())?;
        let item = self.hold(id)?;
        let mut manifest = item.ready()?;
        Access::check_if_given(request.volume_capability.as_ref(), manifest.layout)?;
        if size.required > manifest.bytes {
            let problem =
                format!("{id} has {} bytes. Its controller grows it first", manifest.bytes);
            return Err(Error::BadSize(problem));
        }
        let response = NodeExpandVolumeResponse { capacity_bytes: signed(manifest.bytes) };
        if manifest.layout == Layout::Directory {
            return Ok(response);
        }
        let devices = self.devices(id)?;
        if silence_if_stale(id, &devices, Some(&manifest))? {
            return Err(Error::NotAttached(id));
        }
        let device = device_at(&devices, &path)?.ok_or(Error::NotAt { id, path })?;
        item.extend(&item.open(manifest.layout, Use::Write)?, manifest.bytes)?;
        if device.label.is_block {
            devices.iter().try_for_each(|device| device.handle.follow_size())?;
        } else if manifest.grown_to < manifest.bytes {
            let mut places = device.places()?.into_iter();
            let writable = places.find(|it| is_mounted_read_only(it).is_ok_and(|is| !is));
            grow_mounted(&item, &mut manifest, device, &writable.ok_or(Error::GrowsLater(id))?)?;
        }
        Ok(response)
    }
}

fn locate(id: &str, path: &str) -> Result<(Id, PathBuf)> {
    const FIELD: &str = "a volume path";
    required(FIELD, path)?;
    let id = Id::requested(Kind::Volume, id)?;
    match place(FIELD, path) {
        Err(Error::Invalid { .. }) => Err(Error::NotAt { id, path: path.into() }),
        path => Ok((id, path?)),
    }
}

/// Grows the file system of `device`, which is mounted for writing at `root`, if it is short.
pub(super) fn grow_mounted(
    item: &Item<'_>,
    manifest: &mut Manifest,
    device: &Device,
    root: &Path,
) -> Result<()> {
    if manifest.grown_to >= manifest.bytes {
        return Ok(());
    }
    device.handle.follow_size()?;
    let grow =
        if manifest.layout == Layout::Xfs { file_system::grow_xfs } else { file_system::grow_ext4 };
    match grow(root, manifest.bytes) {
        Err(error) if error.is(Errno::PERM) => return Err(Error::GrowsLater(item.id)),
        result => result?,
    }
    // The manifest must not get ahead of the journal.
    let directory = File::open(root).context("open", root)?;
    rustix::fs::syncfs(directory).context("sync", root)?;
    manifest.grown_to = manifest.bytes;
    item.save(manifest)
}

/// Grows an ext4 file system that is about to be mounted. It fails only if a growth, this one or an
/// earlier, may have left it unsound: a volume of its former size is better than none.
pub(super) fn grow_unmounted(
    item: &Item<'_>,
    manifest: &mut Manifest,
    device: &Device,
) -> Result<()> {
    let grown = programs::check_ext4(&device.handle).and_then(|()| {
        manifest.may_be_half_grown = true;
        item.save(manifest)?;
        programs::grow_ext4(&device.handle)
    });
    match grown {
        Ok(()) => manifest.grown_to = manifest.bytes,
        Err(error) => {
            tracing::warn!(volume = %item.id, %error, "a volume keeps its former size");
            if !manifest.may_be_half_grown {
                return Ok(());
            }
            programs::check_ext4(&device.handle)?;
        }
    }
    manifest.may_be_half_grown = false;
    item.save(manifest)
}
