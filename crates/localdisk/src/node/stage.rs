//! Giving a volume its loop device and its one mount, and proving that both are gone again.

use std::fs::{self, File};
use std::path::Path;

use linux::Context;
use linux::file_system::may_grow_ext4;
use linux::mount::is_mount_point;
use rustix::io::Errno;
use rustix::mount::MountFlags;
use volume::csi::wire::{NodeStageVolumeRequest, NodeUnstageVolumeRequest};

use super::size::{grow_mounted, grow_unmounted};
use super::unmount::{Peers, unmount_tree};
use super::{silence_if_lapsed, silence_if_stale};
use crate::device::{Device, Label};
use crate::error::{Error, Result};
use crate::guard::{Post, Terms};
use crate::id::{Id, Kind, digest};
use crate::item::{Item, Use};
use crate::manifest::{Layout, Manifest};
use crate::mount_flags::MountOptions;
use crate::pause;
use crate::plugin::Plugin;
use crate::request::{Access, place};

impl Plugin {
    pub fn stage(&self, request: &NodeStageVolumeRequest) -> Result<()> {
        let staging = &place("a staging path", &request.staging_target_path)?;
        let access = Access::read(request.volume_capability.as_ref())?;
        let item = self.hold(Id::requested(Kind::Volume, &request.volume_id)?)?;
        let id = item.id;
        let mut devices = self.devices(id)?;
        silence_if_lapsed(&devices, staging)?;
        if silence_if_stale(id, &devices, item.manifest()?.as_ref())? {
            self.take_down(id, std::mem::take(&mut devices), staging)?;
        }
        let mut manifest = item.ready()?;
        access.check_on_node(manifest.layout)?;
        let attachment = manifest.attachment_of(id, &self.node_id)?;
        if attachment.is_read_only && !access.is_read_only() {
            return Err(Error::ReadOnly(id));
        } else if manifest.layout == Layout::Directory {
            return Ok(());
        } else if !self.has_images {
            return Err(Error::CannotAttach { id, lacking: "only root can mount" });
        } else if devices.iter().any(|device| device.label.is_block != access.is_block) {
            let difference = "is staged with the other access type".to_owned();
            return Err(Error::Differs { id, difference });
        }

        let label = Label {
            node: item.disk.config.is_shared.then(|| digest(&self.node_id)),
            epoch: attachment.epoch,
            is_block: access.is_block,
            is_read_only: attachment.is_read_only,
        };
        let terms = label.is_guarded().then(|| Terms::read(id, &request.volume_context));
        let site = Site { staging, access: &access, terms: terms.transpose()? };
        if label.is_read_only && !label.is_block && !manifest.is_settled {
            // A read-only device cannot replay a journal, so the first reader mounts it to write.
            let writer = Label { is_read_only: false, ..label };
            let device = bring_up(&item, &mut manifest, devices, writer, &site)?;
            self.take_down(id, vec![device], staging)?;
            manifest.is_settled = true;
            item.save(&manifest)?;
            devices = Vec::new();
        }
        bring_up(&item, &mut manifest, devices, label, &site).map(drop)
    }

    pub fn unstage(&self, request: &NodeUnstageVolumeRequest) -> Result<()> {
        let staging = &place("a staging path", &request.staging_target_path)?;
        self.going_down(&request.volume_id, |id, devices, volume| {
            silence_if_lapsed(&devices, staging)?;
            let was_writing = devices.iter().any(|device| !device.label.is_read_only);
            self.take_down(id, devices, staging)?;
            let Some((item, manifest)) = volume else { return Ok(()) };
            // On a shared disk, the lock can be another node's by right.
            let is_ours = manifest.attachments.contains_key(&self.node_id) && was_writing;
            if is_ours || !item.disk.config.is_shared {
                match item.lock(manifest.layout, Use::Write) {
                    Err(Error::Io(error)) if error.is(Errno::NOENT) => {}
                    proof => drop(proof?),
                }
            }
            Ok(())
        })
    }

    fn take_down(&self, id: Id, devices: Vec<Device>, staging: &Path) -> Result<()> {
        for device in &devices {
            if device.label.is_block {
                // A bound node does not hold its device, and would lead to the device's next image.
                if let Some(path) = device.places()?.pop() {
                    return Err(Error::Published { id, path });
                }
            } else if device.is_at(staging)? {
                // Unmounted while frozen, it would hold its device with no way to thaw it.
                device.thaw()?;
                unmount_tree(id, staging, Peers::LoseTheirs)?;
            }
        }
        self.release(id, devices)?;
        // Only now, since an unmount writes, and can hang for longer than a lease.
        Post::beside(staging).close(id)
    }
}

/// Where and how a volume is to be mounted.
struct Site<'a> {
    staging: &'a Path,
    access: &'a Access,
    /// `None` if it needs no guard.
    terms: Option<Terms>,
}

/// Goes on from wherever an earlier call got to.
fn bring_up(
    item: &Item<'_>,
    manifest: &mut Manifest,
    devices: Vec<Device>,
    label: Label,
    Site { staging, access, terms }: &Site<'_>,
) -> Result<Device> {
    let post = Post::beside(staging);
    if devices.is_empty() {
        // The guard of a device that has just gone may still hold the image's lock.
        post.close(item.id)?;
    }
    let (device, image) = match devices.into_iter().find(|device| device.label == label) {
        Some(device) => (device, None),
        None => attach(item, manifest, label).map(|(device, image)| (device, Some(image)))?,
    };
    if let Some(terms) = terms {
        post.fill(item, &device, image, terms)?;
    }
    device.forbid_discard();
    if label.is_block {
        // No mount holds it.
        device.handle.keep()?;
        return Ok(device);
    }
    if !device.is_at(staging)? {
        mount(&device, manifest.layout, &access.options, staging, item.id)?;
        pause::at("mounted");
    }
    if !label.is_read_only {
        // Programs such as initdb want an empty directory. One that holds anything stays.
        if manifest.layout == Layout::Ext4 {
            let _ = fs::remove_dir(staging.join("lost+found"));
        }
        match grow_mounted(item, manifest, &device, staging) {
            Ok(()) | Err(Error::GrowsLater(_)) => {}
            Err(error) => tracing::warn!(volume = %item.id, %error, "mounted at its former size"),
        }
    }
    Ok(device)
}

/// Also returns the open file by which the device holds the image's lock.
fn attach(item: &Item<'_>, manifest: &mut Manifest, label: Label) -> Result<(Device, File)> {
    if label.is_read_only {
        let image = item.lock(manifest.layout, Use::Read)?;
        return Ok((Device::attach(item, &image, label)?, image));
    }
    let image = item.lock(manifest.layout, Use::Write)?;
    item.extend(&image, manifest.bytes)?;
    let device = Device::attach(item, &image, label)?;
    pause::at("attached");
    let is_short = manifest.grown_to < manifest.bytes && !label.is_block;
    if is_short && manifest.layout == Layout::Ext4 && !may_grow_ext4() {
        grow_unmounted(item, manifest, &device)?;
    }
    if let Err(error) = item.fill_holes(&image) {
        tracing::warn!(volume = %item.id, %error, "a volume is not fully allocated");
    }
    Ok((device, image))
}

fn mount(device: &Device, layout: Layout, options: &MountOptions, at: &Path, id: Id) -> Result<()> {
    if is_mount_point(at)? {
        let difference = format!("is not what is mounted at {}", at.display());
        return Err(Error::Differs { id, difference });
    }
    // Read-only is for each target to say. A copy of an XFS volume has its source's UUID.
    let mut flags = options.flags;
    flags.set(MountFlags::RDONLY, device.label.is_read_only);
    let data = options.data((layout == Layout::Xfs).then_some("nouuid"))?;
    match rustix::mount::mount(device.handle.path(), at, layout.name(), flags, data.as_c_str()) {
        Err(Errno::INVAL) if options.has_data() => {
            let problem = format!("is refused by {}. The kernel's log says which", layout.name());
            Err(Error::invalid("a mount flag", problem))
        }
        // A program that outlived an earlier plugin is still growing it.
        Err(Errno::BUSY) => Err(Error::Held(id)),
        result => Ok(result.context("mount the volume on", at)?),
    }
}
