//! The bridge's interface, which every agent on the host shares. The plugin makes it, and the last
//! agent to leave removes it, unless it was there before them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use linux::files::remove_file;
use linux::{Context, Result};

use super::LEASES;
use crate::links::Link;
use crate::mark::make_directory;

/// Keeps other agents from removing the bridge while a namespace is being plugged into it.
pub(super) struct Use {
    _lock: File,
    /// Tentpeg made it and nobody is on it, so a change of its address disturbs nobody.
    pub may_renumber: bool,
}

impl Use {
    pub fn begin(bridge: &str) -> Result<Self> {
        let lock = open_lock()?;
        lock.lock_shared().context("lock", LEASES)?;
        let flag = made_by_tentpeg(bridge);
        let Some(link) = Link::find(bridge)? else {
            fs::write(&flag, "").context("create", &flag)?;
            return Ok(Self { _lock: lock, may_renumber: true });
        };
        Ok(Self { _lock: lock, may_renumber: flag.exists() && !link.has_ports()? })
    }
}

pub(super) fn remove_if_idle(bridge: &str) -> Result<()> {
    let (lock, flag) = (open_lock()?, made_by_tentpeg(bridge));
    if lock.try_lock().is_err() || !flag.exists() {
        return Ok(());
    }
    match Link::find(bridge)? {
        Some(link) if link.has_ports()? => return Ok(()),
        Some(link) => link.remove()?,
        None => {}
    }
    remove_file(&flag)
}

fn open_lock() -> Result<File> {
    make_directory(Path::new(LEASES))?;
    File::open(LEASES).context("open", LEASES)
}

fn made_by_tentpeg(bridge: &str) -> PathBuf {
    Path::new(LEASES).join(format!(".tentpeg-made-{bridge}"))
}
