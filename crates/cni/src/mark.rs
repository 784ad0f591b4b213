//! The record beside a namespace. It is written ahead of each call, and holds all that DEL needs.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use linux::Context;
use linux::files::{if_present, remove_file};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Request, Result};

const FORMAT: u32 = 1;
const MARK: &str = "mark";
const DRAFT: &str = "mark.new";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mark {
    format: u32,
    pub request: Request,
    pub progress: Progress,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The number of the namespace's inode.
    pub namespace: u64,
    /// How many plugins, from the first, are owed a DEL.
    pub owed: usize,
    /// How many are known to have finished their ADD.
    pub added: usize,
    /// What the last of those answered. Some plugins remove nothing without it.
    pub result: Option<Value>,
    /// How often the last plugin that is owed a DEL has refused it.
    pub refusals: u32,
    /// It is whole, and no DEL has begun.
    pub is_up: bool,
}

impl Mark {
    pub fn new(request: Request, progress: Progress) -> Self {
        Self { format: FORMAT, request, progress }
    }

    /// A damaged mark will never say more than a lost one, so it counts as lost.
    pub fn read(directory: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = directory.join(MARK);
        let Some(bytes) = if_present(fs::read(&path).context("read", &path))? else {
            return Ok(None);
        };
        if let Ok(Versioned { format: found }) = serde_json::from_slice(&bytes)
            && found > FORMAT
        {
            return Err(Error::NewerMark { path, found });
        }
        let mark = serde_json::from_slice(&bytes).ok();
        if mark.is_none() {
            tracing::warn!(path = %path.display(), "a network's mark is damaged, and is taken for lost");
        }
        Ok(mark)
    }

    /// For a directory that goes with a reboot.
    pub fn write(&self, directory: &Path) -> linux::Result<()> {
        self.replace(directory, |_| Ok(()))
    }

    /// Writes and syncs what still holds after a reboot. That leaves out the result: its addresses
    /// may by then be another's, whose rules a DEL would remove.
    pub fn write_lasting(&self, directory: &Path) -> linux::Result<()> {
        let owed = self.request.chain.plugins.len();
        let progress = Progress { owed, added: self.progress.added, ..Progress::default() };
        Self::new(self.request.clone(), progress).replace(directory, File::sync_data)?;
        // Both it and the directory above it may be new.
        directory.ancestors().take(3).try_for_each(linux::durable::sync_directory)
    }

    /// Removes the mark, and then its directory.
    pub fn erase(directory: &Path) -> linux::Result<()> {
        [DRAFT, MARK].iter().try_for_each(|name| remove_file(&directory.join(name)))?;
        remove_directory(directory)
    }

    fn replace(
        &self,
        directory: &Path,
        flush: fn(&File) -> std::io::Result<()>,
    ) -> linux::Result<()> {
        make_directory(directory)?;
        let draft = directory.join(DRAFT);
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            flush(&file)?;
            fs::rename(&draft, directory.join(MARK))
        };
        write().context("write", &draft)
    }
}

/// For root alone, since a mark may hold secrets.
pub(crate) fn make_directory(path: &Path) -> linux::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).context("create", path)
}

pub(crate) fn remove_directory(path: &Path) -> linux::Result<()> {
    // A read-only file system refuses even to remove what is not there.
    if !path.try_exists().context("look for", path)? {
        return Ok(());
    }
    if_present(fs::remove_dir(path).context("remove", path)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read_and_a_newer_one_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let read = |text: &str| {
            fs::write(directory.path().join(MARK), text).unwrap();
            Mark::read(directory.path())
        };
        let sample = include_str!("../tests/mark-v1.json");
        let mark = read(sample).unwrap().unwrap();
        assert_eq!(json(&mark), serde_json::from_str::<Value>(sample).unwrap());
        assert!(matches!(read(r#"{"format": 2}"#), Err(Error::NewerMark { found: 2, .. })));
        assert!(read(&sample[..40]).unwrap().is_none());
    }

    fn json(mark: &Mark) -> Value {
        serde_json::to_value(mark).unwrap()
    }
}
