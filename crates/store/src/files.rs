//! The files that make up a store: the database, SQLite's log, and the witness.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use linux::durable;

use crate::error::{At, Error};

pub(crate) const LOG_SUFFIX: &str = "-wal";
pub(crate) const WITNESS_SUFFIX: &str = "-commits";

/// Renames a damaged store's files, so that a new store can be made at `path`, and returns the
/// database's new name. No earlier copy is overwritten. The store must not be open.
pub fn set_aside(path: &Path) -> Result<PathBuf, Error> {
    // The database goes last: if this is cut short, what is left is still found damaged.
    let suffixes = [LOG_SUFFIX, WITNESS_SUFFIX, ""];
    let mut number = 1_u64;
    let aside = loop {
        let aside = with_suffix(path, &format!(".damaged-{number}"));
        if !suffixes.iter().any(|suffix| with_suffix(&aside, suffix).exists()) {
            break aside;
        }
        number += 1;
    };
    for suffix in suffixes {
        let from = with_suffix(path, suffix);
        if_present(fs::rename(&from, with_suffix(&aside, suffix))).at(&from)?;
    }
    sync_parent(path)?;
    Ok(aside)
}

/// A count of acknowledged commits, kept outside the database.
///
/// SQLite takes a log that is garbled, cut short or missing for a write that a crash interrupted,
/// and quietly goes back to an older state. The witness is written after each commit and never
/// synced, so it can lag but never lead: a database that is behind it has lost data.
#[derive(Debug)]
pub(crate) struct Witness(File);

impl Witness {
    pub(crate) fn open(database: &Path) -> Result<Self, Error> {
        let path = with_suffix(database, WITNESS_SUFFIX);
        open_private(&path).map(Self)
    }

    /// Zero if the witness is new, or damaged itself.
    pub(crate) fn commits(&self) -> i64 {
        let mut words = [[0; 8]; 2];
        let read = self.0.read_exact_at(words.as_flattened_mut(), 0);
        let [commits, complement] = words.map(i64::from_le_bytes);
        if read.is_ok() && commits == !complement { commits } else { 0 }
    }

    pub(crate) fn record(&self, commits: i64) {
        // The commit is durable whether or not this works, and a witness may lag.
        let _ = self.0.write_all_at([commits, !commits].map(i64::to_le_bytes).as_flattened(), 0);
    }
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) fn open_private(path: &Path) -> Result<File, Error> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).mode(0o600).open(path).at(path)
}

/// `None` if there is no such file.
pub(crate) fn length(path: &Path) -> Result<Option<u64>, Error> {
    Ok(if_present(fs::metadata(path)).at(path)?.map(|metadata| metadata.len()))
}

/// Of the disk that holds `path`.
pub(crate) fn free_bytes(path: &Path) -> Result<u64, Error> {
    let disk = rustix::fs::statvfs(path).map_err(io::Error::from).at(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    if_present(fs::remove_file(path)).at(path).map(drop)
}

/// Makes the directories that lead to `path`, durably, for their owner alone.
pub(crate) fn create_parents(path: &Path) -> Result<(), Error> {
    let directory = durable::directory_of(path);
    if !directory.exists() {
        create_parents(directory)?;
        DirBuilder::new().recursive(true).mode(0o700).create(directory).at(directory)?;
        sync_parent(directory)?;
    }
    Ok(())
}

pub(crate) fn sync_parent(path: &Path) -> Result<(), Error> {
    durable::sync_parent(path).map_err(|error| error.cause).at(durable::directory_of(path))
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
