//! Noticing that a mount has gone from the namespace of another process.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags};

use super::MountTable;
use crate::{Context, Result};

/// While this lasts, so does the namespace, with every mount in it. It enters no file system.
#[derive(Debug)]
pub struct MountWatch {
    table: File,
    path: PathBuf,
    /// Each by its id and its device, since an id alone is soon used again.
    watched: BTreeSet<(u64, String)>,
}

impl MountWatch {
    /// Watches what `pid` now has mounted at `points`.
    pub fn new(pid: u32, points: &BTreeSet<PathBuf>) -> Result<Self> {
        let path = PathBuf::from(format!("/proc/{pid}/mountinfo"));
        let table = File::open(&path).context("open", &path)?;
        let watch = Self { table, path, watched: BTreeSet::new() };
        let mounts = watch.read()?.mounts.into_iter().filter(|it| points.contains(&it.point));
        Ok(Self { watched: mounts.map(|it| (it.id, it.device)).collect(), ..watch })
    }

    /// Wakes a poll once after any change to the namespace's mounts.
    pub fn changes(&self) -> PollFd<'_> {
        PollFd::new(&self.table, PollFlags::PRI)
    }

    /// Whether one has been detached, as it is when its mount point is removed from outside.
    pub fn has_lost_one(&self) -> bool {
        let lacks_one = |table: MountTable| {
            let present = table.mounts.into_iter().map(|it| (it.id, it.device)).collect();
            !self.watched.is_subset(&present)
        };
        // Before Linux 5.8, a table that changes while it is read may skip a line.
        (0..2).all(|_| self.read().is_ok_and(lacks_one))
    }

    fn read(&self) -> Result<MountTable> {
        let (mut table, mut bytes) = (&self.table, Vec::new());
        table.rewind().and_then(|()| table.read_to_end(&mut bytes)).context("read", &self.path)?;
        MountTable::parse(&bytes).context("parse", &self.path)
    }
}
