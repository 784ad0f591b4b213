//! Files and names that outlast a power cut.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::{Context, Result};

/// Leaves `path` as it was or with all of `bytes`, whenever the power goes. `draft` is on the same
/// file system, and nobody else writes to either meanwhile.
pub fn replace(path: &Path, draft: &Path, bytes: &[u8]) -> Result<()> {
    put_in_place(path, draft, bytes)?;
    sync_parent(path)
}

/// As [`replace`], for a caller that syncs the directory itself.
pub fn put_in_place(path: &Path, draft: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = File::create(draft)?;
        file.write_all(bytes)?;
        file.sync_all()
    };
    let written = write().context("write", draft);
    let placed = written.and_then(|()| fs::rename(draft, path).context("replace", path));
    placed.inspect_err(|_| drop(fs::remove_file(draft)))
}

/// Makes it durable that `path` exists, or that it does not.
pub fn sync_parent(path: &Path) -> Result<()> {
    sync_directory(directory_of(path))
}

/// That of a bare name is the working directory.
pub fn directory_of(path: &Path) -> &Path {
    path.parent().map_or(path, |it| if it.as_os_str().is_empty() { Path::new(".") } else { it })
}

pub fn sync_directory(directory: &Path) -> Result<()> {
    File::open(directory).and_then(|it| it.sync_all()).context("sync", directory)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::names_in;

    #[test]
    fn any_name_has_a_directory_to_sync() {
        for (path, directory) in [("key", "."), ("keys/key", "keys"), ("/key", "/"), ("/", "/")] {
            assert_eq!(directory_of(Path::new(path)), Path::new(directory));
        }
        sync_parent(Path::new("key")).unwrap();
    }

    #[test]
    fn no_draft_stays_whether_or_not_it_takes_the_place() {
        let home = tempfile::tempdir().unwrap();
        let [file, directory, draft] =
            ["file", "directory", "draft"].map(|it| home.path().join(it));
        fs::create_dir(&directory).unwrap();
        fs::write(&draft, "left by a crash").unwrap();

        replace(&file, &draft, b"new").unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert_eq!(replace(&directory, &draft, b"new").unwrap_err().path, directory);
        assert_eq!(names_in(home.path()).unwrap().len(), 2);
    }
}
