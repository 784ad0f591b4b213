//! The plugin's disks, and whose turn it is at each volume. All else is read from the host anew.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use linux::ByteLock;
use model::Properties;

use crate::Config;
use crate::disk::{Disk, OpenDisk, shared_segment};
use crate::error::{Error, Result};
use crate::id::{Id, Key};
use crate::item::Item;

#[derive(Debug)]
pub struct Plugin {
    pub node_id: String,
    pub disks: Vec<Arc<Disk>>,
    pub freeze_limit: Duration,
    /// Without root there are no loop devices and no mounts.
    pub has_images: bool,
    busy: Mutex<BTreeSet<Key>>,
}

/// Keeps this process's other calls away from one name. Taking it never waits for a disk.
pub struct Turn<'a> {
    plugin: &'a Plugin,
    key: Key,
}

/// An item that no other call works on, in any process.
pub struct Held<'a> {
    item: Item<'a>,
    _lock: ByteLock,
    _turn: Turn<'a>,
}

impl Plugin {
    pub fn new(config: Config) -> Self {
        Self {
            node_id: config.node_id,
            disks: config.disks.into_iter().map(Disk::new).map(Arc::new).collect(),
            freeze_limit: config.freeze_limit,
            has_images: linux::is_root(),
            busy: Mutex::default(),
        }
    }

    pub fn topology(&self) -> Properties {
        let shared = self.disks.iter().filter(|disk| disk.config.is_shared);
        let ids = shared.filter_map(|disk| disk.last_id().or_else(|| disk.glance(|it| Ok(it.id))));
        let node = (model::Topology::NODE_KEY.to_owned(), self.node_id.clone());
        ids.map(shared_segment).chain([node]).collect()
    }

    pub fn disk_named(&self, name: &str) -> Result<OpenDisk<'_>> {
        let disk = self.disks.iter().find(|disk| disk.config.name == name);
        disk.ok_or_else(|| Error::NoSuchDisk(name.to_owned()))?.open()
    }

    /// Where an item is, or would be. No other disk is touched, once the right one has been seen.
    pub fn item(&self, id: Id) -> Result<Item<'_>> {
        let known = self.disks.iter().find(|disk| disk.last_id() == Some(id.disk));
        let search = || self.disks.iter().find(|disk| disk.glance(|it| Ok(it.id)) == Some(id.disk));
        let disk = known.or_else(search).ok_or(Error::UnknownDisk(id))?.open()?;
        if disk.id == id.disk { Ok(Item { disk, id }) } else { Err(Error::UnknownDisk(id)) }
    }

    /// Whether every disk of this node is there, and none is the one that `id` is on.
    pub fn surely_lacks(&self, id: Id) -> bool {
        self.disks.iter().all(|disk| disk.glance(|it| Ok(it.id)).is_some_and(|own| own != id.disk))
    }

    pub fn turn(&self, key: Key, subject: impl ToString) -> Result<Turn<'_>> {
        if self.busy.lock().unwrap_or_else(PoisonError::into_inner).insert(key) {
            Ok(Turn { plugin: self, key })
        } else {
            Err(Error::Busy(subject.to_string()))
        }
    }

    /// Whether a call of this process has the turn at a name.
    pub fn is_busy(&self, key: Key) -> bool {
        self.busy.lock().unwrap_or_else(PoisonError::into_inner).contains(&key)
    }

    pub fn hold(&self, id: Id) -> Result<Held<'_>> {
        let turn = self.turn(id.key, id)?;
        let item = self.item(id)?;
        let lock = item.disk.try_lock(id.key)?.ok_or_else(|| Error::Busy(id.to_string()))?;
        self.thaw_leftover(item)?;
        Ok(Held { item, _lock: lock, _turn: turn })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.plugin.busy.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.key);
    }
}

impl<'a> Deref for Held<'a> {
    type Target = Item<'a>;

    fn deref(&self) -> &Item<'a> {
        &self.item
    }
}
