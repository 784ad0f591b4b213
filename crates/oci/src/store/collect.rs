//! Removing what no pin and no pull has used for a while.
//!
//! When something was last used is known only in memory. After a restart everything counts as just
//! used, which needs no clock that outlasts a reboot, and errs on the side of keeping.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::{Duration, Instant, SystemTime};

use linux::files::{if_present, names_in};
use linux::{Context, RemoveTreeError};

use super::{LAYERS, NAMES, SCRATCH, Store, make_directory, read_record};
use crate::{Digest, lock};

/// An entry of one of the store's directories.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Item {
    pub directory: &'static str,
    pub name: String,
}

impl Item {
    pub fn layer(key: &Digest) -> Self {
        Self { directory: LAYERS, name: key.hex().to_owned() }
    }

    pub fn name(name: &str) -> Self {
        Self { directory: NAMES, name: Digest::of(name.as_bytes()).hex().to_owned() }
    }
}

pub(super) struct Usage {
    opened_at: Instant,
    leases: HashMap<Item, usize>,
    last_used: HashMap<Item, Instant>,
    /// It starts from the time, so as not to meet what an earlier process left.
    next_scratch: u128,
}

impl Usage {
    pub fn new() -> Self {
        Self {
            opened_at: Instant::now(),
            leases: HashMap::new(),
            last_used: HashMap::new(),
            next_scratch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos(),
        }
    }

    pub fn new_scratch(&mut self) -> Item {
        self.next_scratch += 1;
        Item { directory: SCRATCH, name: format!("{:x}", self.next_scratch) }
    }

    /// How much longer an item that nothing uses is kept.
    fn grace(&self, item: &Item, delay: Duration) -> Duration {
        delay.saturating_sub(self.last_used.get(item).unwrap_or(&self.opened_at).elapsed())
    }
}

/// Keeps items from being collected. They count as used until it is dropped.
pub(crate) struct Lease<'a> {
    store: &'a Store,
    items: Vec<Item>,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut usage = lock(&self.store.usage);
        for item in self.items.drain(..) {
            if let Some(count) = usage.leases.remove(&item).filter(|count| *count > 1) {
                usage.leases.insert(item, count - 1);
            } else if item.directory != SCRATCH {
                usage.last_used.insert(item, Instant::now());
            }
        }
    }
}

impl Store {
    pub(super) fn lease(&self, items: Vec<Item>) -> Lease<'_> {
        let mut usage = lock(&self.usage);
        for item in &items {
            *usage.leases.entry(item.clone()).or_default() += 1;
        }
        Lease { store: self, items }
    }

    /// Removes what has been unused for `delay`, and says how soon more will have been.
    ///
    /// It removes no image if any pin cannot be read, since that could be a pin on any of them.
    pub fn collect(&self, delay: Duration) -> Result<Option<Duration>, RemoveTreeError> {
        let retired = self.retire_unused(delay);
        self.sweep()?;
        Ok(retired?)
    }

    /// Removes what a collection has retired, and what a crash has left half made.
    pub fn sweep(&self) -> Result<(), RemoveTreeError> {
        let mut litter = self.list(SCRATCH)?;
        litter.retain(|item| !lock(&self.usage).leases.contains_key(item));
        if !litter.is_empty() {
            // Or a power cut could put a layer back in its place with files missing.
            if_present(linux::durable::sync_directory(&self.root.join(LAYERS)))?;
        }
        litter.iter().try_for_each(|item| linux::remove_tree(&self.path(item)))
    }

    /// It holds the lock throughout, and a pin is written only under a lease, so each image in use
    /// is seen by one or the other.
    fn retire_unused(&self, delay: Duration) -> linux::Result<Option<Duration>> {
        let mut usage = lock(&self.usage);
        let mut kept = HashSet::<Item>::from_iter(usage.leases.keys().cloned());
        for pin in self.pins()? {
            let record = read_record(&self.pin_path(&pin)?)?;
            kept.extend(record.iter().flat_map(|record| record.items()));
        }
        let mut graces = Vec::new();
        // Names come first, since one that stays keeps its layers.
        for item in [self.list(NAMES)?, self.list(LAYERS)?].concat() {
            let (path, grace) = (self.path(&item), usage.grace(&item, delay));
            if !kept.contains(&item) {
                if grace.is_zero() {
                    let bin = self.path(&usage.new_scratch());
                    make_directory(&self.root.join(SCRATCH))?;
                    if_present(fs::rename(&path, bin).context("remove", &path))?;
                    continue;
                }
                graces.push(grace);
            }
            if item.directory == NAMES
                && let Ok(Some(record)) = read_record(&path)
            {
                kept.extend(record.items());
            }
        }
        usage.last_used.retain(|_, at| at.elapsed() < delay);
        Ok(graces.into_iter().min())
    }

    fn list(&self, directory: &'static str) -> linux::Result<Vec<Item>> {
        let names = names_in(&self.root.join(directory))?;
        Ok(names.into_iter().map(|name| Item { directory, name }).collect())
    }
}
