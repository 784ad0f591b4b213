//! Which disks the `local` plugin is given.

use std::collections::BTreeMap;
use std::path::Path;

use linux::Context;
use rustix::fs::{Access, access};

use super::PRIVATE;
use crate::files::make_directory;
use crate::layout::Layout;
use crate::{Config, Disk};

pub(crate) type Disks = BTreeMap<String, Disk>;

/// Those that are configured, and the default one if it can be made. Only that one is looked at:
/// the plugin deals with a disk that is away or hung.
pub(crate) fn usable_disks(config: &Config, layout: &Layout) -> Disks {
    let (mut disks, path) = (config.disks.clone(), layout.data_sibling());
    if !disks.contains_key(Disk::DEFAULT) && disks.values().all(|disk| disk.path != path) {
        match make(&path) {
            Ok(()) => {
                let disk = Disk { path, capacity: None, is_shared: false };
                disks.insert(Disk::DEFAULT.to_owned(), disk);
            }
            Err(error) => tracing::warn!(%error, "this node has no default disk for volumes"),
        }
    }
    disks
}

fn make(path: &Path) -> linux::Result<()> {
    if !path.is_dir() {
        make_directory(path, PRIVATE)?;
        linux::durable::sync_parent(path)?;
    }
    access(path, Access::WRITE_OK).context("write in", path)
}
