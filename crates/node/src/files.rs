//! Making the agent's own files and directories. For a task's, see [`crate::task_files`].

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use linux::{Context, durable};
use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};
use rustix::io::Errno;

const OWNER_ONLY: u32 = 0o600;

/// With any missing parent.
pub(crate) fn make_directory(path: &Path, mode: u32) -> linux::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path).context("create", path)
}

/// Whatever the umask is, and whatever mode it had.
pub(crate) fn make_exactly(directory: &Path, mode: u32) -> linux::Result<()> {
    make_directory(directory, mode)?;
    let mode = Permissions::from_mode(mode);
    fs::set_permissions(directory, mode).context("set the mode of", directory)
}

pub(crate) fn sync_directory(directory: &Path) -> linux::Result<()> {
    match durable::sync_directory(directory) {
        // One that cannot be listed, or is on a read-only file system, is not this agent's making.
        Err(error) if error.is(Errno::ACCESS) || error.is(Errno::INVAL) => Ok(()),
        result => result,
    }
}

/// A reader sees the old file or the new one, whole. Only its owner may read it.
pub(crate) fn replace(path: &Path, text: &str, sync: bool) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(OWNER_ONLY).open(&draft)?;
    // For a draft that was left behind. Some file systems have no modes to set.
    let _ = file.set_permissions(Permissions::from_mode(OWNER_ONLY));
    file.write_all(text.as_bytes())?;
    if sync {
        file.sync_all()?;
    }
    fs::rename(&draft, path)?;
    if sync {
        durable::sync_parent(path)?;
    }
    Ok(())
}

/// Whether `path` exists, with no mount on it or on the way from `base`. It enters none to find out.
pub(crate) fn is_in_reach(base: &Path, path: &Path) -> bool {
    let (flags, mode) = (OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let rest = path.strip_prefix(base).unwrap_or(path);
    let found = open(base, flags, mode);
    found.and_then(|base| openat2(base, rest, flags, mode, ResolveFlags::NO_XDEV)).is_ok()
}
