//! The images on a node's disk.
//!
//! | Under `v1/` | Holds |
//! |---|---|
//! | `layers/HEX/` | A layer, unpacked in overlayfs's format. |
//! | `names/HEX` | The record of the image that a name last led to, under the name's digest. |
//! | `pins/PIN` | The record of an image that is in use. |
//! | `tmp/` | What is being made or removed. |
//!
//! Everything is synced before it is renamed into place, and renamed out of place before it is
//! removed, so whatever is found is whole. Any directory may be wiped at any time.

mod collect;
#[cfg(test)]
mod tests;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use linux::Context;
use linux::durable::{self, sync_parent};
use linux::files::{if_present, names_in, remove_file};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

pub(crate) use self::collect::Lease;
use self::collect::{Item, Usage};
use crate::{Digest, Image, ImageConfig, lock};

const VERSION: &str = "v1";
const LAYERS: &str = "layers";
const NAMES: &str = "names";
const PINS: &str = "pins";
const SCRATCH: &str = "tmp";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// What was asked for.
    pub name: String,
    /// The digest that the name had at its registry.
    pub manifest: Option<Digest>,
    pub id: Digest,
    /// The keys of its layers, the lowest first. None is there twice.
    pub layers: Vec<Digest>,
    pub config: ImageConfig,
}

impl Record {
    fn items(&self) -> impl Iterator<Item = Item> {
        self.layers.iter().map(Item::layer).chain([Item::name(&self.name)])
    }
}

/// An image that is whole, and is not collected while this lasts.
pub(crate) struct Held<'a> {
    pub record: Record,
    _lease: Lease<'a>,
}

/// One process uses it at a time. It makes nothing on disk until something is put in it.
pub struct Store {
    root: PathBuf,
    usage: Mutex<Usage>,
}

impl Store {
    pub fn new(directory: &Path) -> Self {
        Self { root: directory.join(VERSION), usage: Mutex::new(Usage::new()) }
    }

    pub fn pins(&self) -> linux::Result<Vec<String>> {
        names_in(&self.root.join(PINS))
    }

    pub fn pin_path(&self, pin: &str) -> linux::Result<PathBuf> {
        let directory = self.root.join(PINS);
        match pin.is_empty() || pin.starts_with('.') || pin.contains('/') {
            true => Err(Errno::INVAL).context("name a pin in", directory),
            false => Ok(directory.join(pin)),
        }
    }

    /// `None` if there is no such pin, or a layer of its image is gone.
    pub fn pinned(&self, pin: &str) -> linux::Result<Option<Image>> {
        let Some(Held { record, .. }) = self.hold_pinned(pin)? else { return Ok(None) };
        let layers = record.layers.iter().map(|key| self.layer(key)).collect();
        Ok(Some(Image { id: record.id.to_string(), layers, config: record.config }))
    }

    /// It is not synced: a pin that a power cut brings back is only released again.
    pub fn unpin(&self, pin: &str) -> linux::Result<()> {
        let path = self.pin_path(pin)?;
        let _unused_from_now = self.lease_recorded(&path);
        remove_file(&path)
    }

    pub(crate) fn pin(&self, pin: &str, image: &Held) -> linux::Result<()> {
        let path = self.pin_path(pin)?;
        let _unused_from_now = self.lease_recorded(&path);
        self.write_record(&path, &image.record)
    }

    /// Makes it what its name leads to.
    pub(crate) fn name(&self, image: &Held) -> linux::Result<()> {
        self.write_record(&self.path(&Item::name(&image.record.name)), &image.record)
    }

    pub(crate) fn hold_pinned(&self, pin: &str) -> linux::Result<Option<Held<'_>>> {
        read_record(&self.pin_path(pin)?)?.map_or(Ok(None), |record| self.hold(record))
    }

    pub(crate) fn hold_named(&self, name: &str) -> linux::Result<Option<Held<'_>>> {
        read_record(&self.path(&Item::name(name)))?.map_or(Ok(None), |record| self.hold(record))
    }

    /// `None` if a layer is missing.
    pub(crate) fn hold(&self, record: Record) -> linux::Result<Option<Held<'_>>> {
        let lease = self.lease(record.items().collect());
        for key in &record.layers {
            if !self.has_layer(key)? {
                return Ok(None);
            }
        }
        Ok(Some(Held { record, _lease: lease }))
    }

    /// Keeps these layers, whether they are here already or come later.
    pub(crate) fn lease_layers<'k>(&self, keys: impl Iterator<Item = &'k Digest>) -> Lease<'_> {
        self.lease(keys.map(Item::layer).collect())
    }

    pub(crate) fn layer(&self, key: &Digest) -> PathBuf {
        self.path(&Item::layer(key))
    }

    pub(crate) fn has_layer(&self, key: &Digest) -> linux::Result<bool> {
        let path = self.layer(key);
        path.try_exists().context("look for", path)
    }

    /// An empty directory to unpack a layer in.
    pub(crate) fn draft(&self) -> linux::Result<Scratch<'_>> {
        let scratch = self.scratch()?;
        fs::create_dir(&scratch.path).context("create", &scratch.path)?;
        Ok(scratch)
    }

    pub(crate) fn add_layer(&self, draft: Scratch, key: &Digest) -> linux::Result<()> {
        // One sync of the file system costs far less than one of each file.
        let sync = File::open(&draft.path).and_then(|it| Ok(rustix::fs::syncfs(it)?));
        sync.context("sync", &draft.path)?;
        let (layer, usage) = (self.layer(key), lock(&self.usage));
        // A rename would replace an empty layer, which a container may have mounted.
        if !self.has_layer(key)? {
            fs::rename(&draft.path, &layer).context("create", &layer)?;
        }
        drop(usage);
        sync_parent(&layer)
    }

    fn write_record(&self, path: &Path, record: &Record) -> linux::Result<()> {
        let text = serde_json::to_vec(record).context("encode", path)?;
        durable::replace(path, &self.scratch()?.path, &text)
    }

    fn lease_recorded(&self, path: &Path) -> Option<Lease<'_>> {
        Some(self.lease(read_record(path).ok()??.items().collect()))
    }

    fn scratch(&self) -> linux::Result<Scratch<'_>> {
        for name in [LAYERS, NAMES, PINS, SCRATCH] {
            make_directory(&self.root.join(name))?;
        }
        let item = lock(&self.usage).new_scratch();
        Ok(Scratch { path: self.path(&item), _lease: self.lease(vec![item]) })
    }

    fn path(&self, item: &Item) -> PathBuf {
        self.root.join(item.directory).join(&item.name)
    }
}

/// A name under `tmp/`. Whatever has it is removed with this.
pub(crate) struct Scratch<'a> {
    pub path: PathBuf,
    _lease: Lease<'a>,
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if let Err(error) = linux::remove_tree(&self.path) {
            tracing::warn!(%error, "part of an image is left for the next collection");
        }
    }
}

fn read_record(path: &Path) -> linux::Result<Option<Record>> {
    let read = || Ok::<_, io::Error>(serde_json::from_slice(&fs::read(path)?)?);
    if_present(read().context("read", path))
}

/// Layers hold set-user-id programs and devices, so no other user may reach them.
fn make_directory(path: &Path) -> linux::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), make_directory)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path).context("create", path)?;
    sync_parent(path)
}
