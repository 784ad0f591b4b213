//! The files of one volume or snapshot. Its manifest is the first to come and the last to go, so
//! that no crash leaves data that nothing lists.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use linux::Context;
use linux::durable::sync_parent;
use linux::files::{if_present, remove_file};
use rustix::fs::{FallocateFlags, FlockOperation, fallocate, flock};
use rustix::io::Errno;

use crate::disk::OpenDisk;
use crate::error::{Error, Result};
use crate::id::{Id, Kind};
use crate::manifest::{Layout, Manifest};
use crate::patience::patiently;
use crate::stored;

#[derive(Debug, Clone, Copy)]
pub struct Item<'a> {
    pub disk: OpenDisk<'a>,
    pub id: Id,
}

/// An item's part in its disk's accounts, in bytes.
pub struct Share {
    pub nominal: u64,
    /// Promised to it, and not yet taken from the file system.
    pub owed: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Beside other readers.
    Read,
    Write,
}

pub fn image_name(id: Id) -> String {
    format!("{id}.img")
}

impl Item<'_> {
    pub fn image(&self) -> PathBuf {
        self.disk.items_directory().join(image_name(self.id))
    }

    pub fn directory(&self) -> PathBuf {
        self.file("dir")
    }

    pub fn data(&self, layout: Layout) -> PathBuf {
        if layout == Layout::Directory { self.directory() } else { self.image() }
    }

    /// It is there while the volume may be frozen, and names the node that froze it.
    pub fn freeze_note(&self) -> PathBuf {
        self.file("frozen")
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.file("json")
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.disk.items_directory().join(format!("{}.{extension}", self.id))
    }

    /// `None` only if there is no data either.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        let path = self.manifest_path();
        let problem = match stored::read::<Manifest>(&path)? {
            Some(manifest) if manifest.id == self.id.to_string() => return Ok(Some(manifest)),
            Some(manifest) => format!("is the manifest of {:?}", manifest.id),
            None if self.data_metadata()?.is_none() => return Ok(None),
            None => "is missing, though its data is there".to_owned(),
        };
        Err(Error::Damaged { path, problem })
    }

    /// The manifest of an item that can be used.
    pub fn ready(&self) -> Result<Manifest> {
        let manifest = self.manifest()?.ok_or_else(|| Error::NotFound(self.id.to_string()))?;
        if !manifest.is_ready {
            return Err(Error::Unfinished(self.id));
        }
        if self.data_metadata()?.is_none() {
            let path = self.data(manifest.layout);
            return Err(Error::Damaged { path, problem: "is missing".to_owned() });
        }
        Ok(manifest)
    }

    pub fn save(&self, manifest: &Manifest) -> Result<()> {
        stored::write(&self.manifest_path(), &self.file("new"), manifest)
    }

    pub fn share(&self) -> Result<Share> {
        let data = self.data_metadata()?;
        let (length, taken) = data.map_or((0, 0), |it| (it.len(), it.blocks().saturating_mul(512)));
        let (nominal, can_fill) = match self.manifest() {
            Ok(Some(it)) if it.layout == Layout::Directory => (it.bytes, false),
            Ok(Some(it)) => (it.bytes, self.id.key.kind == Kind::Volume || !it.is_ready),
            Ok(None) | Err(Error::Damaged { .. }) => (length, true),
            Err(error) => return Err(error),
        };
        Ok(Share { nominal, owed: if can_fill { nominal.saturating_sub(taken) } else { 0 } })
    }

    fn data_metadata(&self) -> Result<Option<fs::Metadata>> {
        for path in [self.image(), self.directory()] {
            if let Some(found) = if_present(fs::metadata(&path).context("look at", &path))? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Opens the data and locks it. A loop device or a program that is given the file holds the
    /// lock for as long as it lives, so that getting the lock proves that none is left.
    pub fn lock(&self, layout: Layout, purpose: Use) -> Result<File> {
        let file = self.open(layout, purpose)?;
        let operation = match purpose {
            Use::Read => FlockOperation::NonBlockingLockShared,
            Use::Write => FlockOperation::NonBlockingLockExclusive,
        };
        let is_locked = patiently(|| match flock(&file, operation) {
            Err(Errno::WOULDBLOCK) => Ok(false),
            result => Ok(result.map(|()| true).context("lock", self.data(layout))?),
        })?;
        if is_locked { Ok(file) } else { Err(Error::Held(self.id)) }
    }

    pub fn open(&self, layout: Layout, purpose: Use) -> Result<File> {
        let is_writable = purpose == Use::Write && layout != Layout::Directory;
        let path = self.data(layout);
        Ok(File::options().read(true).write(is_writable).open(&path).context("open", &path)?)
    }

    /// Makes the image `bytes` long if it is shorter. It is as it was if that fails.
    pub fn extend(&self, image: &File, bytes: u64) -> Result<()> {
        let length = image.metadata().context("look at", self.image())?.len();
        if length >= bytes {
            return Ok(());
        }
        let extended = match fallocate(image, FallocateFlags::empty(), length, bytes - length) {
            Err(Errno::OPNOTSUPP) => image.set_len(bytes),
            result => result.map_err(Into::into),
        };
        let synced = extended.and_then(|()| image.sync_all());
        Ok(synced.inspect_err(|_| drop(image.set_len(length))).context("extend", self.image())?)
    }

    /// Gives the image blocks wherever it has holes, if its file system can.
    pub fn fill_holes(&self, image: &File) -> Result<()> {
        let found = image.metadata().context("look at", self.image())?;
        if found.blocks().saturating_mul(512) >= found.len() {
            return Ok(());
        }
        match fallocate(image, FallocateFlags::empty(), 0, found.len()) {
            Err(Errno::OPNOTSUPP) => Ok(()),
            result => Ok(result.context("allocate", self.image())?),
        }
    }

    /// Removes all of it, unless something holds its data.
    pub fn remove(&self, layout: Layout) -> Result<()> {
        if self.data_metadata()?.is_some() {
            let lock = self.lock(layout, Use::Write)?;
            // NFS keeps a removed file for as long as it is open.
            drop(lock);
            linux::remove_tree(&self.data(layout))?;
            sync_parent(&self.image())?;
        }
        for path in [self.freeze_note(), self.file("new"), self.manifest_path()] {
            remove_file(&path)?;
        }
        Ok(sync_parent(&self.image())?)
    }
}
