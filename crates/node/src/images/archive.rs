//! Opening the archive that a task's `load` names, in directories that tasks can write to.

use std::fs::File;
use std::path::{Component, Path, PathBuf};

use linux::Context;
use model::TaskName;
use oci::PullError;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use crate::task_dirs::{LOCAL, SHARED};

/// `load` starts at the task's `local/`, and may lead from there to the shared `alloc/`.
pub(super) fn open(alloc_dir: &Path, task: &TaskName, load: &str) -> Result<File, PullError> {
    let unusable = |cause: &str| PullError::Unusable {
        what: format!("the archive {load:?}"),
        cause: cause.to_owned(),
    };
    let local = Path::new(task.as_str()).join(LOCAL);
    let path = follow(&local, load).filter(|it| it.starts_with(&local) || it.starts_with(SHARED));
    let path = path.ok_or_else(|| unusable("it is outside the task's local/ and alloc/"))?;
    let (root, whole) = (File::open(alloc_dir).context("open", alloc_dir)?, alloc_dir.join(&path));
    // Not opened for reading until it is known to be a file, since a pipe or a device would act.
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let found = match openat2(root, &path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve) {
        Err(Errno::NOENT | Errno::NOTDIR) => return Err(unusable("there is no such file")),
        Err(Errno::LOOP) => return Err(unusable("its path has a symbolic link")),
        found => File::from(found.context("open", &whole)?),
    };
    if !found.metadata().context("inspect", &whole)?.is_file() {
        return Err(unusable("it is not a regular file"));
    }
    Ok(File::open(linux::files::path_of(&found)).context("open", &whole)?)
}

/// As in Nomad, even an absolute path starts at `start`.
fn follow(start: &Path, path: &str) -> Option<PathBuf> {
    let mut reached = start.to_owned();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(name) => reached.push(name),
            Component::ParentDir if !reached.pop() => return None,
            _ => {}
        }
    }
    Some(reached)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_plain_file_of_the_task_is_opened() {
        let alloc = tempfile::tempdir().unwrap();
        for directory in ["web/local", "web/secrets", "db/local", "alloc/data"] {
            fs::create_dir_all(alloc.path().join(directory)).unwrap();
            fs::write(alloc.path().join(directory).join("a.tar"), "").unwrap();
        }
        std::os::unix::fs::symlink("../secrets", alloc.path().join("web/local/link")).unwrap();
        let open = |load| open(alloc.path(), &"web".into(), load);

        for load in ["a.tar", "/a.tar", "../../alloc/data/a.tar"] {
            open(load).unwrap();
        }
        for (load, words) in [
            ("b.tar", "no such file"),
            (".", "not a regular file"),
            ("link/a.tar", "symbolic link"),
            ("../secrets/a.tar", "outside"),
            ("../../db/local/a.tar", "outside"),
            ("../../../alloc/data/a.tar", "outside"),
        ] {
            let error = open(load).unwrap_err().to_string();
            assert!(error.contains(words), "{load}: {error}");
        }
    }
}
