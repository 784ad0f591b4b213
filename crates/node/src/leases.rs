//! Hands the planner's deadlines to those who enforce them with no agent: keepers, their inits, and
//! the guards of mounts. Each allocation and each volume has a page, under the mount root, where no
//! wipe of `data_dir` or the run directory reaches it.
//!
//! A page is made by the step that first needs it, and a renewal only changes those that exist.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use linux::Lease;
use linux::files::{names_in, remove_file};
use model::{AllocId, Uptime, VolumeHandle};
use reconcile::{Leases, Tenure, Term};

use crate::files::make_directory;
use crate::layout::Layout;
use crate::lock;

pub(crate) struct LeasePages {
    layout: Layout,
    /// Locked while a page is made, so that none misses a renewal. That is brief, in `/run`.
    latest: Mutex<Leases>,
}

impl LeasePages {
    pub fn new(layout: &Layout) -> Self {
        Self { layout: layout.clone(), latest: Mutex::default() }
    }

    /// A page that cannot be renewed runs out, which is safe.
    pub fn renew(&self, leases: Leases) {
        let mut latest = lock(&self.latest);
        let allocs = leases.allocs.iter().map(|(id, term)| (self.of_alloc(*id), of_term(term)));
        let volumes = leases.volumes.iter();
        let volumes = volumes.map(|(handle, tenure)| (self.of_volume(handle), of_tenure(tenure)));
        for (path, (expires_at, grace)) in allocs.chain(volumes) {
            match Lease::open(&path) {
                Ok(lease) => _ = lease.is_some_and(|lease| lease.renew(expires_at, grace)),
                Err(error) => {
                    tracing::warn!(path = %path.display(), %error, "a lease cannot be renewed")
                }
            }
        }
        *latest = leases;
    }

    /// The page for a launch, or `None` if the allocation has no lease at this moment. One that has
    /// run out is replaced, and stays so for the attempts that were launched under it.
    pub fn for_launch(&self, alloc: AllocId) -> linux::Result<Option<PathBuf>> {
        let (latest, path) = (lock(&self.latest), self.of_alloc(alloc));
        let Some(term) = latest.allocs.get(&alloc).filter(|it| linux::uptime() < it.stop_at) else {
            return Ok(None);
        };
        if Lease::open(&path)?.is_none_or(|lease| lease.check().has_run_out) {
            create(&path, of_term(term))?;
        }
        Ok(Some(path))
    }

    /// The page for a stage or a publish. One that has run out stays so until the volume is unstaged.
    pub fn for_mount(&self, handle: &VolumeHandle) -> linux::Result<PathBuf> {
        let (latest, path) = (lock(&self.latest), self.of_volume(handle));
        if Lease::open(&path)?.is_none() {
            create(&path, of_tenure(latest.volumes.get(handle).unwrap_or(&Tenure::Unlimited)))?;
        }
        Ok(path)
    }

    pub fn has_run_out(&self, handle: &VolumeHandle) -> linux::Result<bool> {
        Ok(Lease::open(&self.of_volume(handle))?.is_some_and(|lease| lease.check().has_run_out))
    }

    /// Those that have a page.
    pub fn allocs(&self) -> linux::Result<Vec<AllocId>> {
        let names = names_in(&self.layout.leases())?;
        Ok(names.iter().filter_map(|name| name.trim_end_matches(".new").parse().ok()).collect())
    }

    pub fn remove_alloc(&self, alloc: AllocId) -> linux::Result<()> {
        remove(&self.of_alloc(alloc))
    }

    pub fn remove_volume(&self, handle: &VolumeHandle) -> linux::Result<()> {
        remove(&self.of_volume(handle))
    }

    pub fn of_alloc(&self, alloc: AllocId) -> PathBuf {
        self.layout.leases().join(alloc.to_string())
    }

    fn of_volume(&self, handle: &VolumeHandle) -> PathBuf {
        self.layout.volume(handle).join("lease")
    }
}

fn of_term(term: &Term) -> (Uptime, Duration) {
    (term.stop_at, term.kill_at.since(term.stop_at))
}

fn of_tenure(tenure: &Tenure) -> (Uptime, Duration) {
    let expires_at = match tenure {
        Tenure::Until(end) => *end,
        Tenure::Unlimited => Uptime(i64::MAX),
        Tenure::Revoked => Uptime(0),
    };
    (expires_at, Duration::ZERO)
}

fn create(path: &Path, (expires_at, grace): (Uptime, Duration)) -> linux::Result<()> {
    path.parent().map_or(Ok(()), |directory| make_directory(directory, 0o700))?;
    Lease::create(path, expires_at, grace)
}

/// With the draft that a crash may have left.
fn remove(path: &Path) -> linux::Result<()> {
    remove_file(&path.with_extension("new"))?;
    remove_file(path)
}
