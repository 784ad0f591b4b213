//! Tasks on this host that no agent looks after, as when `data_dir` has been changed under them.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use keeper::RunDir;
use linux::files::names_in;
use model::AllocId;
use rustix::fs::{major, minor};
use serde::{Deserialize, Serialize};

use super::notes;
use crate::layout::Layout;

const NOTE: &str = "owner";
const RUN_DIRS: &str = "/run/tentpeg";

/// What an agent that has gone has left behind.
#[derive(Debug)]
pub struct Unattended {
    pub data_dir: PathBuf,
    pub allocs: BTreeSet<AllocId>,
}

#[derive(Serialize, Deserialize)]
struct Owner {
    data_dir: PathBuf,
    /// So that nobody need touch another's `data_dir`, which may hang or be gone.
    lock: Inode,
}

#[derive(Serialize, Deserialize)]
struct Inode {
    device: u64,
    number: u64,
}

impl Unattended {
    /// It reads only memory's file systems, takes no lock, and finds nothing without root.
    ///
    /// `own` is the `data_dir` of a node that is starting. Its tasks are left to its inventory,
    /// for which registration and heartbeats must not wait.
    pub fn find(own: Option<&Path>) -> Vec<Self> {
        let find = |instance: String| {
            let run_dir = Path::new(RUN_DIRS).join(instance);
            let owner = notes::read::<Owner>(&run_dir, NOTE)
                .filter(|it| Some(&*it.data_dir) != own && !it.lock.is_locked())?;
            let attempts = RunDir::new(&run_dir).attempts().ok()?;
            let allocs: BTreeSet<_> = attempts.iter().map(|attempt| attempt.alloc).collect();
            (!allocs.is_empty()).then_some(Self { data_dir: owner.data_dir, allocs })
        };
        names_in(Path::new(RUN_DIRS)).unwrap_or_default().into_iter().filter_map(find).collect()
    }

    /// Whether `data_dir` is a copy of theirs, or theirs under a new name.
    pub fn have_moved_to(&self, data_dir: &Path) -> bool {
        let names = names_in(&data_dir.join("alloc")).unwrap_or_default();
        let mut found = names.iter().filter_map(|name| name.parse::<AllocId>().ok());
        self.data_dir != data_dir && found.any(|alloc| self.allocs.contains(&alloc))
    }
}

/// Whether an agent holds `data_dir`. To try its lock could turn away an agent that is starting.
pub fn has_agent(data_dir: &Path) -> bool {
    Inode::of(data_dir).is_some_and(|inode| inode.is_locked())
}

pub(crate) fn note_owner(layout: &Layout) {
    if let Some(lock) = Inode::of(layout.data_dir()) {
        notes::write(&layout.run_dir, NOTE, &Owner { data_dir: layout.data_dir().into(), lock });
    }
}

impl Inode {
    fn of(path: &Path) -> Option<Self> {
        let found = fs::metadata(path).ok()?;
        Some(Self { device: found.dev(), number: found.ino() })
    }

    fn is_locked(&self) -> bool {
        // On btrfs and overlays a file's own device is not the one that its locks are listed under.
        let start = match major(self.device) {
            0 => "00:".to_owned(),
            number => format!("{number:02x}:{:02x}:", minor(self.device)),
        };
        let end = format!(":{}", self.number);
        let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
        let flocks = locks.lines().filter(|line| line.contains("FLOCK") && line.contains("WRITE"));
        flocks
            .flat_map(str::split_whitespace)
            .any(|it| it.starts_with(&start) && it.ends_with(&end))
    }
}
