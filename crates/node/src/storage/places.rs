//! The places under the mount root that volumes are mounted at. Without root, a symlink stands in
//! for a mount. Nothing here removes a tree, so nothing here can take a volume's data.

use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::Path;

use linux::files::{if_present, names_in, remove_file};
use linux::{Context, apart, mount};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, mount_change};
use uuid::Uuid;

use super::{Error, PRIVATE};
use crate::files::make_directory;

/// How a FUSE mount whose daemon has gone, or a file system that is shut down or withdrawn, answers.
const DEATHS: [Errno; 5] =
    [Errno::NOTCONN, Errno::CONNABORTED, Errno::IO, Errno::STALE, Errno::NOENT];

/// It never enters the mount, so it cannot hang.
pub(super) fn is_mounted(place: &Path) -> linux::Result<bool> {
    Ok(mount::is_mount_point(place)? || (!linux::is_root() && place.is_symlink()))
}

/// It asks the file system, and so may wait for ever.
pub(super) fn is_dead(place: &Path) -> linux::Result<bool> {
    let place = place.to_owned();
    apart(move || {
        // ext4 answers `stat` and `statfs` from memory even once it is shut down.
        let attribute = || rustix::fs::getxattr(&place, "user.tentpeg", &mut [0_u8; 0]).map(drop);
        let answer = rustix::fs::statfs(&place).and_then(|_| attribute());
        Ok(answer.is_err_and(|errno| DEATHS.contains(&errno)))
    })
}

/// Shows the directory `source` at `target`, unless something is there already.
pub(super) fn bind(source: &Path, target: &Path, read_only: bool) -> linux::Result<()> {
    if is_mounted(target)? {
        return Ok(());
    }
    let (source, target) = (source.to_owned(), target.to_owned());
    apart(move || {
        // The trailing dot fails for anything but a directory.
        fs::metadata(source.join(".")).context("mount", &source)?;
        if !linux::is_root() {
            return symlink(&source, &target).context("create", &target);
        }
        make_directory(&target, PRIVATE)?;
        (if read_only { mount::bind_read_only } else { mount::bind })(&source, &target)
    })
}

/// Undoes [`bind`]. Only a dead mount is taken from under its users.
pub(super) fn unbind(target: &Path) -> linux::Result<()> {
    if !mount::is_mount_point(target)? {
        return if target.is_symlink() { remove_file(target) } else { Ok(()) };
    }
    let owned = target.to_owned();
    match apart(move || unmount_tree(&owned)) {
        Err(error) if error.is(Errno::BUSY) && is_dead(target)? => {
            let target = target.to_owned();
            apart(move || mount::detach(&target))
        }
        result => result,
    }
}

fn unmount_tree(target: &Path) -> linux::Result<()> {
    match mount::unmount(target) {
        Err(error) if error.is(Errno::BUSY) => {
            let mounts = mount::mounts_under(target)?;
            // Or unmounting a copy would unmount its original too.
            let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
            mount_change(target, private).context("unmount", target)?;
            mounts.iter().rev().try_for_each(|point| mount::unmount(point))
        }
        result => result,
    }
}

/// Removes a place that should be empty, so that a call which lands late has nowhere to mount.
/// Whatever a plugin left in it is moved to `strays`.
pub(super) fn remove(place: &Path, strays: &Path) -> Result<(), Error> {
    if is_mounted(place)? {
        return Err(Error::StillMounted { path: place.to_owned() });
    }
    let Some(found) = if_present(fs::symlink_metadata(place).context("look at", place))? else {
        return Ok(());
    };
    let removed = match found.file_type() {
        kind if kind.is_dir() => fs::remove_dir(place),
        kind if kind.is_file() && found.len() > 0 => Err(Errno::NOTEMPTY.into()),
        _ => fs::remove_file(place),
    };
    match removed.context("remove", place) {
        Err(error) if error.is(Errno::NOTEMPTY) => set_aside(place, strays),
        result => Ok(if_present(result).map(drop)?),
    }
}

/// Removes a directory in which a plugin has listened, with the sockets, locks and pid files in it.
pub(super) fn remove_with_files(directory: &Path, strays: &Path) -> Result<(), Error> {
    if is_mounted(directory)? {
        return Err(Error::StillMounted { path: directory.to_owned() });
    }
    for path in names_in(directory)?.iter().map(|name| directory.join(name)) {
        if is_mounted(&path)? {
            return Err(Error::StillMounted { path });
        }
        let kind = fs::symlink_metadata(&path).map(|found| found.file_type());
        if kind.is_ok_and(|kind| kind.is_socket() || kind.is_file() || kind.is_symlink()) {
            remove_file(&path)?;
        }
    }
    remove(directory, strays)
}

/// Only this reads the mount table, whose cost grows with the number of volumes.
fn set_aside(place: &Path, strays: &Path) -> Result<(), Error> {
    if let Some(path) = mount::mounts_under(place)?.pop() {
        return Err(Error::StillMounted { path });
    }
    make_directory(strays, PRIVATE)?;
    let aside = strays.join(Uuid::new_v4().to_string());
    fs::rename(place, &aside).context("set aside", place)?;
    tracing::warn!(path = %aside.display(), "set aside the files that were left in {}", place.display());
    Ok(())
}
