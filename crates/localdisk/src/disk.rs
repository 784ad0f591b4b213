//! A directory that holds volumes: its identity, what is on it, and its accounts.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use linux::{ByteLock, Context};
use model::Properties;
use serde::{Deserialize, Serialize};

use crate::DiskConfig;
use crate::error::{Error, Result};
use crate::id::{DiskId, Id, Key};
use crate::item::Item;
use crate::stored;

const MARKER: &str = "disk.json";
const ITEMS: &str = "volumes";
const LOCKS: &str = "locks";
const ACCOUNTS_OFFSET: i64 = 0;
/// How long a call waits for a disk that is not its own.
const GLANCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Marker {
    id: String,
}

#[derive(Debug)]
pub struct Disk {
    pub config: DiskConfig,
    last_id: Mutex<Option<DiskId>>,
    is_hung: AtomicBool,
}

/// A disk whose marker has just been read.
#[derive(Debug, Clone, Copy)]
pub struct OpenDisk<'a> {
    pub config: &'a DiskConfig,
    pub id: DiskId,
}

impl Disk {
    pub fn new(config: DiskConfig) -> Self {
        Self { config, last_id: Mutex::new(None), is_hung: AtomicBool::new(false) }
    }

    /// Asks the disk nothing.
    pub fn last_id(&self) -> Option<DiskId> {
        *self.last_id.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open(&self) -> Result<OpenDisk<'_>> {
        let had_marker = self.last_id().is_some();
        let id = match self.read_marker()? {
            Some(id) => id,
            None if had_marker => return Err(self.away()),
            None => self.mark()?,
        };
        *self.last_id.lock().unwrap_or_else(PoisonError::into_inner) = Some(id);
        let disk = OpenDisk { config: &self.config, id };
        // Without this directory every volume would seem deleted. Opening it also has an NFS client
        // check what it remembers of the names in it.
        fs::File::open(disk.items_directory()).context("open", disk.items_directory())?;
        Ok(disk)
    }

    /// Looks at the disk without sharing its fate: `None` if it is away, or does not answer soon.
    pub fn glance<T: Send + 'static>(
        self: &Arc<Self>,
        look: impl FnOnce(OpenDisk<'_>) -> Result<T> + Send + 'static,
    ) -> Option<T> {
        if self.is_hung.load(Ordering::SeqCst) {
            return None;
        }
        let (disk, (sender, answer)) = (Arc::clone(self), mpsc::channel());
        let looking = thread::Builder::new().spawn(move || {
            let _ = sender.send(disk.open().and_then(look));
            disk.is_hung.store(false, Ordering::SeqCst);
        });
        looking.ok()?;
        let seen = answer.recv_timeout(GLANCE).or_else(|_| {
            self.is_hung.store(true, Ordering::SeqCst);
            answer.try_recv().inspect(|_| self.is_hung.store(false, Ordering::SeqCst))
        });
        seen.ok()?.ok()
    }

    fn away(&self) -> Error {
        Error::DiskAway { disk: self.config.name.clone(), missing: self.config.path.join(MARKER) }
    }

    fn read_marker(&self) -> Result<Option<DiskId>> {
        let path = self.config.path.join(MARKER);
        let Some(Marker { id }) = stored::read(&path)? else { return Ok(None) };
        let id = DiskId::parse(&id);
        id.map(Some).ok_or_else(|| Error::Damaged { path, problem: "holds no id".to_owned() })
    }

    /// Gives a new disk its marker. A directory that has been a disk is never taken for a new one.
    fn mark(&self) -> Result<DiskId> {
        let path = &self.config.path;
        if self.config.is_shared && !path.is_dir() {
            return Err(self.away());
        }
        fs::create_dir_all(path).context("create", path)?;
        let _accounts = ByteLock::take(&path.join(LOCKS), ACCOUNTS_OFFSET)?;
        if let Some(id) = self.read_marker()? {
            return Ok(id);
        }
        let items = path.join(ITEMS);
        if !linux::files::names_in(&items)?.is_empty() {
            return Err(self.away());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&items).context("create", &items)?;
        let (id, marker) = (DiskId::random(), path.join(MARKER));
        stored::write(&marker, &marker.with_extension("new"), &Marker { id: id.to_string() })?;
        linux::durable::sync_parent(path)?;
        Ok(id)
    }
}

impl<'a> OpenDisk<'a> {
    /// Where its volumes can be reached from.
    pub fn topology(self, node_id: &str) -> Properties {
        match self.config.is_shared {
            true => [shared_segment(self.id)].into(),
            false => [(model::Topology::NODE_KEY.to_owned(), node_id.to_owned())].into(),
        }
    }

    pub fn items_directory(self) -> PathBuf {
        self.config.path.join(ITEMS)
    }

    /// All that has a file here, in order, whatever its state.
    pub fn items(self) -> Result<Vec<Item<'a>>> {
        let directory = self.items_directory();
        let mut ids = BTreeSet::new();
        for entry in fs::read_dir(&directory).context("list", &directory)? {
            let name = entry.context("list", &directory)?.file_name();
            ids.extend(name.to_str().and_then(|name| Id::parse(name.split_once('.')?.0)));
        }
        Ok(ids.into_iter().map(|id| Item { disk: self, id }).collect())
    }

    pub fn find(self, key: Key) -> Result<Option<Item<'a>>> {
        Ok(self.items()?.into_iter().find(|item| item.id.key == key))
    }

    /// Keeps every other process that has this disk away from one name.
    pub fn try_lock(self, key: Key) -> Result<Option<ByteLock>> {
        Ok(ByteLock::try_take(&self.config.path.join(LOCKS), key.lock_offset())?)
    }

    /// Its capacity less the nominal sizes, but no more than the file system can still promise.
    pub fn free_bytes(self) -> Result<u64> {
        let (mut nominal, mut owed) = (0u64, 0u64);
        for item in self.items()? {
            let share = item.share()?;
            nominal = nominal.saturating_add(share.nominal);
            owed = owed.saturating_add(share.owed);
        }
        let path = &self.config.path;
        let facts = rustix::fs::statvfs(path).context("measure", path)?;
        let capacity =
            self.config.capacity.unwrap_or(facts.f_blocks.saturating_mul(facts.f_frsize));
        let available = facts.f_bavail.saturating_mul(facts.f_frsize);
        Ok(capacity.saturating_sub(nominal).min(available.saturating_sub(owed)))
    }

    /// Runs `record`, which writes the manifest that takes up `needed` more bytes, if they are free.
    pub fn reserve(self, needed: u64, record: impl FnOnce() -> Result<()>) -> Result<()> {
        let _accounts = ByteLock::take(&self.config.path.join(LOCKS), ACCOUNTS_OFFSET)?;
        let free = self.free_bytes()?;
        if free < needed {
            return Err(Error::NoRoom { disk: self.config.name.clone(), free, needed });
        }
        record()
    }
}

pub fn shared_segment(disk: DiskId) -> (String, String) {
    (format!("tentpeg/disk-{disk}"), "shared".to_owned())
}
