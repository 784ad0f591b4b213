//! Finding what a process in another mount namespace means by a path.

use std::fs;
use std::path::{Path, PathBuf};

use super::MountTable;
use crate::{Context, Result};

/// Where this thread sees what `pid` sees at `path`, if it does. Only the mount tables are read, so
/// no file system can hang it, and no symlink is followed.
pub fn path_from_here(pid: u32, path: &Path) -> Result<Option<PathBuf>> {
    let [theirs, ours] = [format!("/proc/{pid}"), "/proc/thread-self".into()].map(PathBuf::from);
    let namespace = |process: &Path| {
        fs::read_link(process.join("ns/mnt")).context("find the mount namespace of", process)
    };
    if namespace(&theirs)? == namespace(&ours)? {
        return Ok(Some(path.to_owned()));
    }
    let theirs = MountTable::read(&theirs.join("mountinfo"))?;
    let ours = MountTable::own()?;
    let above = theirs.mounts.iter().filter(|mount| path.starts_with(&mount.point));
    let above = above.filter(|mount| theirs.is_visible(mount));
    let above = above.filter_map(|mount| Some((mount, path.strip_prefix(&mount.point).ok()?)));
    let Some((holder, rest)) = above.min_by_key(|(_, rest)| rest.as_os_str().len()) else {
        return Ok(None);
    };
    let within_device = holder.root.join(rest);
    let same = ours.mounts.iter().filter(|it| it.device == holder.device && ours.is_visible(it));
    let ways = same.filter_map(|mount| {
        let below = within_device.strip_prefix(&mount.root).ok()?;
        let found: PathBuf = mount.point.join(below).components().collect();
        Some((found, below.as_os_str().len()))
    });
    // The same path is best, and then the closest mount. Of equals the first is the oldest, and so
    // not a bind that was made from another.
    Ok(ways.min_by_key(|(found, distance)| (found != path, *distance)).map(|(found, _)| found))
}
