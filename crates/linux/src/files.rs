//! File operations for which "it is not there" is an answer rather than an error.

use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::{Context, Result};

/// Turns "no such file", and only that, into `None`.
pub fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is(Errno::NOENT) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The names in a directory, if there is one. Names that are not UTF-8 are never ours.
pub fn names_in(directory: &Path) -> Result<Vec<String>> {
    let entries = if_present(fs::read_dir(directory).context("list", directory))?;
    let mut names = Vec::new();
    for entry in entries.into_iter().flatten() {
        names.extend(entry.context("list", directory)?.file_name().into_string());
    }
    Ok(names)
}

/// Removes a file, if there is one.
pub fn remove_file(path: &Path) -> Result<()> {
    if_present(fs::remove_file(path).context("remove", path)).map(drop)
}

/// The first regular file of that name in `directories` that is marked as a program.
pub fn find_program(
    name: &str,
    directories: impl IntoIterator<Item: AsRef<Path>>,
) -> Option<PathBuf> {
    let runs = |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    let mut paths = directories.into_iter().map(|directory| directory.as_ref().join(name));
    paths.find(|path| path.metadata().is_ok_and(runs))
}

/// A short path to whatever a descriptor is open on, valid in this thread while it stays open.
pub fn path_of(descriptor: impl AsFd) -> PathBuf {
    format!("/proc/thread-self/fd/{}", descriptor.as_fd().as_raw_fd()).into()
}

/// A file under `/proc/PID`. `None` means that the process is gone, and nothing else.
pub fn read_of_process(pid: u32, file: &str) -> Result<Option<Vec<u8>>> {
    let path = format!("/proc/{pid}/{file}");
    match fs::read(&path).context("read", &path) {
        Err(error) if error.is(Errno::SRCH) => Ok(None),
        result => if_present(result),
    }
}
