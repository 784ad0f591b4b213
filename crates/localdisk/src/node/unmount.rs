//! Unmounting a volume that has mounts inside it, as a task with bidirectional propagation can leave.

use std::path::Path;

use linux::Context;
use linux::mount::mounts_under;
use rustix::mount::{MountPropagationFlags, mount_change};

use crate::device::unmount;
use crate::error::{Error, Result};
use crate::id::Id;

/// A mount inside a volume has propagated to the volume's other mounts, which are its peers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Peers {
    /// The task that made it may be running on another target.
    KeepTheirs,
    LoseTheirs,
}

/// Fails as [`Error::Held`] if something is using any of the mounts.
pub(super) fn unmount_tree(id: Id, path: &Path, peers: Peers) -> Result<()> {
    let held = match unmount(id, path) {
        Err(held @ Error::Held(_)) => held,
        result => return result,
    };
    let mut inside = mounts_under(path)?;
    inside.retain(|point| point != path);
    if inside.is_empty() {
        return Err(held);
    }
    if peers == Peers::KeepTheirs {
        make_private(path)?;
    }
    // One may be a copy of a tree of the host's, whose own mounts must stay.
    inside.iter().for_each(|point| drop(make_private(point)));
    inside.iter().rev().try_for_each(|point| unmount(id, point))?;
    unmount(id, path)
}

fn make_private(path: &Path) -> Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    Ok(mount_change(path, private).context("unmount", path)?)
}
