//! The loop devices that this node has for one volume. Each carries a label, which is all the state
//! that a node keeps, and which goes when the device does.

use std::fmt::{self, Display};
use std::fs::File;
use std::path::{Path, PathBuf};

use linux::{LoopDevice, LoopNumber, file_system, thaw_file_system};
use rustix::io::Errno;

use crate::error::{Error, Result};
use crate::id::{Id, digest};
use crate::item::{Item, image_name};
use crate::manifest::Manifest;
use crate::patience::patiently;
use crate::plugin::Plugin;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Label {
    /// The digest of a node's id, on a shared disk only: several nodes can be on one host.
    pub node: Option<u128>,
    /// That of the attachment for which it was made.
    pub epoch: u64,
    pub is_block: bool,
    pub is_read_only: bool,
}

#[derive(Debug)]
pub struct Device {
    pub handle: LoopDevice,
    pub label: Label,
}

impl Label {
    /// Whether its mount has a guard. Only a shared disk's volume can move.
    pub const fn is_guarded(&self) -> bool {
        self.node.is_some() && !self.is_block
    }

    /// Whether its attachment has ended.
    pub fn is_void(&self, manifest: &Manifest) -> bool {
        manifest.attachments.values().all(|attachment| attachment.epoch != self.epoch)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let ["tentpeg", node, epoch, kind, access] = text.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            node: if node == "-" { None } else { Some(u128::from_str_radix(node, 16).ok()?) },
            epoch: epoch.parse().ok()?,
            is_block: kind == "block",
            is_read_only: access == "ro",
        })
    }
}

/// Later releases read it, since devices outlast an upgrade.
impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = self.node.map_or("-".to_owned(), |node| format!("{node:x}"));
        let kind = if self.is_block { "block" } else { "mount" };
        let access = if self.is_read_only { "ro" } else { "rw" };
        write!(f, "tentpeg {node} {} {kind} {access}", self.epoch)
    }
}

impl Plugin {
    pub fn devices(&self, id: Id) -> Result<Vec<Device>> {
        let mut ours = Vec::new();
        for handle in LoopDevice::backed_by(&image_name(id))? {
            let label = match handle.label() {
                Err(error) if error.is(Errno::NXIO) => None,
                text => Label::parse(&text?),
            };
            let is_ours = |label: &Label| label.node.is_none_or(|it| it == digest(&self.node_id));
            ours.extend(label.filter(is_ours).map(|label| Device { handle, label }));
        }
        Ok(ours)
    }

    /// Detaches this node's devices, and returns once they are gone.
    pub fn release(&self, id: Id, devices: Vec<Device>) -> Result<()> {
        let detached = devices.into_iter().map(|device| device.handle.detach());
        let numbers = detached.collect::<Result<Vec<_>, _>>()?;
        if !patiently(|| Ok(self.devices(id)?.is_empty()))? {
            return Err(Error::Held(id));
        }
        numbers.into_iter().for_each(LoopNumber::remove_if_unused);
        Ok(())
    }
}

impl Device {
    pub fn attach(item: &Item<'_>, image: &File, label: Label) -> Result<Self> {
        let handle = LoopDevice::attach(image, &label.to_string())?;
        if item.disk.config.is_shared && !handle.uses_direct_io()? {
            let lacking = "needs direct I/O on a shared disk, and this file system has none";
            return Err(Error::CannotAttach { id: item.id, lacking });
        }
        Ok(Self { handle, label })
    }

    /// Where that cannot be done, as in a container, the accounts still cover whatever `fstrim` gives away.
    pub fn forbid_discard(&self) {
        if let Err(error) = self.handle.forbid_discard() {
            tracing::warn!(%error, "discards stay possible");
        }
    }

    pub fn places(&self) -> Result<Vec<PathBuf>> {
        Ok(self.handle.mount_points()?)
    }

    pub fn is_at(&self, path: &Path) -> Result<bool> {
        Ok(self.places()?.iter().any(|place| place == path))
    }

    /// Whether the volume has been taken from this node since the device was made, or its guard has
    /// given it up.
    pub fn is_stale(&self, manifest: Option<&Manifest>) -> bool {
        manifest.is_none_or(|manifest| self.label.is_void(manifest))
            || self.handle.is_cut_off().unwrap_or(false)
    }

    /// Makes sure that neither its users nor its unmounting write anything more.
    pub fn silence(&self) -> Result<()> {
        // The shutdown comes second, since ext4 records it in its journal's superblock.
        self.handle.cut_off()?;
        self.thaw()?;
        Ok(self.root()?.map_or(Ok(()), |root| file_system::shut_down(&root))?)
    }

    pub fn thaw(&self) -> Result<()> {
        match self.root()?.map_or(Ok(()), |root| thaw_file_system(&root)) {
            Err(error) if error.is(Errno::IO) || error.is(Errno::ROFS) => Ok(()), // It is shut down.
            result => Ok(result?),
        }
    }

    /// A directory on its file system, if that is mounted in this namespace.
    pub fn root(&self) -> Result<Option<PathBuf>> {
        Ok(if self.label.is_block { None } else { self.places()?.into_iter().next() })
    }
}

pub fn device_at<'a>(devices: &'a [Device], path: &Path) -> Result<Option<&'a Device>> {
    for device in devices {
        if device.is_at(path)? {
            return Ok(Some(device));
        }
    }
    Ok(None)
}

/// Fails as [`Error::Held`] if something is using the mount.
pub fn unmount(id: Id, path: &Path) -> Result<()> {
    let is_unmounted = patiently(|| match linux::mount::unmount(path) {
        Err(error) if error.is(Errno::BUSY) => Ok(false),
        result => Ok(result.map(|()| true)?),
    })?;
    if is_unmounted { Ok(()) } else { Err(Error::Held(id)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_fits_its_place_and_reads_back() {
        let node = Some(u128::MAX >> 32);
        let longest = Label { node, epoch: u64::MAX, is_block: true, is_read_only: true };
        assert!(longest.to_string().len() <= 63);
        assert_eq!(Label::parse(&longest.to_string()), Some(longest));
        let plain = Label { node: None, epoch: 3, is_block: false, is_read_only: false };
        assert_eq!(Label::parse("tentpeg - 3 mount rw"), Some(plain));
        assert_eq!(Label::parse("/home/someone/disk.img"), None);
    }
}
