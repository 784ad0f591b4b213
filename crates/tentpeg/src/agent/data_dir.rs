//! The directory that an agent keeps its state in, and holds for itself alone.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use tempfile::TempDir;

/// Tasks of any user must be able to reach their own directories below it, but not list it.
const MODE: u32 = 0o711;

pub(super) struct DataDir {
    path: PathBuf,
    /// The lock is on the directory itself, so that emptying the directory does not lift it.
    _lock: File,
    temporary: Option<TempDir>,
}

impl DataDir {
    /// Locks `path`, which is made if it is missing, or else one in a new temporary directory. That
    /// holds its sibling too, where volumes are.
    pub(super) fn claim(path: Option<&Path>) -> Result<Self> {
        if let Some(path) = path {
            create(path).with_context(|| format!("cannot make data_dir {}", path.display()))?;
            return Self::lock(path, None);
        }
        let temporary = tempfile::Builder::new()
            .prefix("tentpeg-dev-")
            .permissions(Permissions::from_mode(MODE))
            .tempdir()
            .context("cannot make a temporary data_dir")?;
        let path = temporary.path().join("data");
        DirBuilder::new().mode(MODE).create(&path).context("cannot make a temporary data_dir")?;
        Self::lock(&path, Some(temporary))
    }

    fn lock(path: &Path, temporary: Option<TempDir>) -> Result<Self> {
        let failure = || format!("cannot lock data_dir {}", path.display());
        let lock = File::open(path).with_context(failure)?;
        match linux::lock_patiently(&lock) {
            Ok(()) => {}
            Err(Errno::WOULDBLOCK) => bail!(
                "another agent is using data_dir {}: stop it, or give this one another data_dir",
                path.display()
            ),
            Err(error) => return Err(error).with_context(failure),
        }
        Ok(Self { path: path.canonicalize().with_context(failure)?, _lock: lock, temporary })
    }

    /// The same however the operator spelled it, since the node derives its instance from it.
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Where a server keeps its store.
    pub(super) fn server(&self) -> PathBuf {
        self.path.join("server")
    }

    /// From now on something may run in it, so only [`DataDir::discard`] removes it.
    pub(super) fn protect(&mut self) {
        if let Some(temporary) = &mut self.temporary {
            temporary.disable_cleanup(true);
        }
    }

    /// Removes the directory, with its volumes, if it is a temporary one. Nothing may be left
    /// running in it, and no volume in use.
    pub(super) fn discard(self) -> Result<()> {
        if let Some(temporary) = &self.temporary {
            linux::remove_tree(temporary.path())?;
        }
        Ok(())
    }
}

/// Syncs each new directory's name, or a power cut could take all that is stored below it.
fn create(path: &Path) -> io::Result<()> {
    match (fs::metadata(path), path.parent()) {
        (Ok(found), _) if found.is_dir() => Ok(()),
        (Ok(_), _) => Err(io::ErrorKind::NotADirectory.into()),
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            create(parent)?;
            DirBuilder::new().recursive(true).mode(MODE).create(path)?;
            Ok(linux::durable::sync_parent(path)?)
        }
        (Err(error), _) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_claimed_once_under_any_name() {
        let home = tempfile::tempdir().unwrap();
        let (path, alias) = (home.path().join("lib/data"), home.path().join("alias"));
        let first = DataDir::claim(Some(&path)).unwrap();
        std::os::unix::fs::symlink(&path, &alias).unwrap();

        let refusal = DataDir::claim(Some(&alias)).err().unwrap().to_string();
        assert!(refusal.contains(&format!("another agent is using data_dir {}", alias.display())));
        first.discard().unwrap();
        assert_eq!(DataDir::claim(Some(&alias)).unwrap().path(), path.canonicalize().unwrap());
    }

    #[test]
    fn a_temporary_directory_in_use_goes_only_when_discarded() {
        for discard in [true, false] {
            let mut directory = DataDir::claim(None).unwrap();
            let path = directory.path().to_owned();
            directory.protect();
            if discard {
                directory.discard().unwrap()
            } else {
                drop(directory)
            }
            assert_eq!(fs::remove_dir_all(path.parent().unwrap()).is_err(), discard);
        }
    }
}
