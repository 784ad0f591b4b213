//! The directories of an allocation and its tasks.
//!
//! | Directory | Owner | Mode |
//! |---|---|---|
//! | `alloc`, `alloc/logs`, `alloc/tmp` | the agent | 1777 |
//! | `alloc/data` | the agent | 0777 |
//! | `TASK`, `TASK/local` | the task's user | 0755 |
//! | `TASK/tmp` | the task's user | 1777 |
//! | `TASK/secrets`, which [`crate::secrets`] then covers or links | the task's user | 0700 |
//! | `TASK/private`, `.tentpeg` | the agent | 0700 |
//!
//! A task that runs from an image may take on any of its image's users, so its `local` and `secrets`
//! are open to all, and it is `TASK`, with mode 0700, that keeps the host's users out.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use model::TaskName;
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

/// Shared by all of an allocation's tasks.
pub const SHARED: &str = "alloc";
/// In [`SHARED`].
pub const LOGS: &str = "logs";
pub const LOCAL: &str = "local";
pub const SECRETS: &str = "secrets";
pub const PRIVATE: &str = "private";
/// Beside the tasks' directories. No task, and no caller of the API, reaches into it.
pub const HIDDEN: &str = ".tentpeg";

/// Anyone may add entries, but only replace their own.
const COMMON: u32 = 0o1777;

/// The mode of a directory from its creation until it has its owner. It marks work that a crash
/// cut short, and no task would choose it.
const UNFINISHED: Mode = Mode::RUSR;

/// A user id and a group id.
pub type Owner = (u32, u32);

/// Whom a task's directories are for.
#[derive(Debug, Clone, Copy)]
pub enum Occupant {
    /// `None` is the agent's own user.
    HostUser(Option<Owner>),
    Image,
}

/// What `secrets` is in a task's directory.
#[derive(Debug, Clone, Copy)]
pub enum SecretsEntry {
    Directory,
    /// The caller makes it. A directory that is there already stays.
    Link,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a task cannot be named {task:?}: its directory takes that name")]
    TaskName { task: TaskName },
    #[error("cannot make the directory {path:?}: {source}")]
    Create { path: PathBuf, source: io::Error },
}

impl From<linux::Error> for Error {
    fn from(error: linux::Error) -> Self {
        Self::Create { path: error.path, source: error.cause }
    }
}

/// Makes whatever is missing. A directory that exists keeps the mode that its task gave it, as
/// databases insist on theirs. A symlink in a directory's place is replaced, never followed.
///
/// It may hang on a task's mount, so call it within [`linux::apart`].
pub fn create(
    alloc_dir: &Path,
    task: &TaskName,
    occupant: Occupant,
    secrets: SecretsEntry,
) -> Result<(), Error> {
    if matches!(task.as_str(), "" | "." | ".." | SHARED | HIDDEN) || task.contains('/') {
        return Err(Error::TaskName { task: task.clone() });
    }
    let root = Directory::root(alloc_dir)?;
    let shared = root.child(SHARED, COMMON, None)?;
    for (name, mode) in [("data", 0o777), (LOGS, COMMON), ("tmp", COMMON)] {
        shared.child(name, mode, None)?;
    }
    let (owner, [home_mode, local_mode, secrets_mode]) = match occupant {
        Occupant::HostUser(owner) => (owner, [0o755, 0o755, 0o700]),
        Occupant::Image => (None, [0o700, 0o777, 0o777]),
    };
    let home = root.child(task.as_str(), home_mode, owner)?;
    home.child(LOCAL, local_mode, owner)?;
    home.child("tmp", COMMON, owner)?;
    home.child(PRIVATE, 0o700, None)?;
    match secrets {
        SecretsEntry::Directory => home.child(SECRETS, secrets_mode, owner).map(drop),
        SecretsEntry::Link => {
            let removed = home.remove_if_link(SECRETS.as_ref());
            removed.map(drop).map_err(|errno| failed(&home.path.join(SECRETS), errno))
        }
    }
}

/// Makes [`HIDDEN`], in an allocation's directory that exists.
pub fn hidden(alloc_dir: &Path) -> Result<PathBuf, Error> {
    Ok(Directory::open(alloc_dir)?.child(HIDDEN, 0o700, None)?.path)
}

/// Makes a directory that a job binds, directly in an allocation's directory that exists.
pub fn make_for_binds(path: &Path) -> Result<(), Error> {
    let (alloc_dir, name) =
        path.parent().zip(path.file_name()).ok_or_else(|| failed(path, Errno::INVAL))?;
    Directory::open(alloc_dir)?.child(name, 0o755, None).map(drop)
}

/// Readies a task's directory to be its root: gives it real directories by the names in
/// `mount_points`, and `links`, each a name and its target, in place of whatever has those names.
pub fn furnish_root(
    task_dir: &Path,
    mount_points: &[&str],
    links: &[(OsString, PathBuf)],
) -> Result<(), Error> {
    let root = Directory::open(task_dir)?;
    mount_points.iter().try_for_each(|name| root.child(name, 0o755, None).map(drop))?;
    links.iter().try_for_each(|(name, target)| root.link(name, target))
}

/// Held open, so that a task cannot redirect the path to it.
struct Directory {
    handle: OwnedFd,
    path: PathBuf,
}

impl Directory {
    /// One that the agent has made, and that is not itself a symlink.
    fn open(path: &Path) -> Result<Self, Error> {
        let handle = fs::open(path, OPEN_DIRECTORY | OFlags::NOFOLLOW, Mode::empty());
        Ok(Self { handle: handle.map_err(|errno| failed(path, errno))?, path: path.to_owned() })
    }

    fn link(&self, name: &OsStr, target: &Path) -> Result<(), Error> {
        let path = self.path.join(name);
        let held = linux::files::path_of(&self.handle).join(name);
        if held.read_link().is_ok_and(|found| found == target) {
            return Ok(());
        }
        let removed = linux::remove_tree(&held);
        removed.map_err(|it| Error::Create { path: path.clone(), source: io::Error::other(it) })?;
        fs::symlinkat(target, &self.handle, name).map_err(|errno| failed(&path, errno))
    }

    /// Returns whether it was one.
    fn remove_if_link(&self, name: &OsStr) -> Result<bool, Errno> {
        match fs::statat(&self.handle, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(found) if FileType::from_raw_mode(found.st_mode).is_symlink() => {
                fs::unlinkat(&self.handle, name, AtFlags::empty()).map(|()| true)
            }
            Ok(_) | Err(Errno::NOENT) => Ok(false),
            Err(errno) => Err(errno),
        }
    }

    fn root(alloc_dir: &Path) -> Result<Self, Error> {
        let (Some(parent), Some(name)) = (alloc_dir.parent(), alloc_dir.file_name()) else {
            return Err(failed(alloc_dir, Errno::INVAL));
        };
        // The parent is the operator's, and may well be a symlink to another disk.
        let open = || {
            match fs::mkdir(parent, UNFINISHED) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno),
            }
            let handle = fs::open(parent, OPEN_DIRECTORY, Mode::empty())?;
            // Tasks' users pass through it, but do not learn of other allocations.
            finish(&handle, 0o711, None).map(|()| handle)
        };
        let handle = open().map_err(|errno| failed(parent, errno))?;
        Self { handle, path: parent.to_owned() }.child(name, 0o755, None)
    }

    fn child(
        &self,
        name: impl AsRef<OsStr>,
        mode: u32,
        owner: Option<Owner>,
    ) -> Result<Self, Error> {
        let name = name.as_ref();
        let mkdir = || match fs::mkdirat(&self.handle, name, UNFINISHED) {
            Err(Errno::EXIST) => Ok(false),
            made => made.map(|()| true),
        };
        let make = || {
            if !mkdir()? && self.remove_if_link(name)? {
                mkdir()?;
            }
            let flags = OPEN_DIRECTORY | OFlags::NOFOLLOW;
            let handle = fs::openat(&self.handle, name, flags, Mode::empty())?;
            finish(&handle, mode, owner).map(|()| handle)
        };
        let path = self.path.join(name);
        Ok(Self { handle: make().map_err(|errno| failed(&path, errno))?, path })
    }
}

const OPEN_DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

fn finish(directory: &OwnedFd, mode: u32, owner: Option<Owner>) -> Result<(), Errno> {
    if Mode::from_raw_mode(fs::fstat(directory)?.st_mode & 0o777) != UNFINISHED {
        return Ok(());
    }
    if let Some((uid, gid)) = owner {
        fs::fchown(directory, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)))?;
    }
    fs::fchmod(directory, Mode::from_raw_mode(mode))
}

fn failed(path: &Path, errno: Errno) -> Error {
    Error::Create { path: path.to_owned(), source: errno.into() }
}

/// For the agent's own user, with `secrets/` on disk.
#[cfg(test)]
pub fn create_plain(alloc_dir: &Path, task: &str) -> Result<(), Error> {
    create(alloc_dir, &task.into(), Occupant::HostUser(None), SecretsEntry::Directory)
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use super::*;

    fn mode(path: &Path) -> u32 {
        path.symlink_metadata().unwrap().mode() & 0o7777
    }

    #[test]
    fn a_user_has_its_own_and_the_shared_directories_and_no_others() {
        testkit::isolated(|| {
            rustix::process::umask(Mode::from_raw_mode(0o077));
            let root = testkit::scratch().join("alloc/id");
            let tasks = [
                ("db".into(), Occupant::HostUser(Some((1001, 1001)))),
                ("web".into(), Occupant::HostUser(Some((1002, 1002)))),
                ("image".into(), Occupant::Image),
            ];
            for (task, occupant) in tasks {
                create(&root, &task, occupant, SecretsEntry::Directory).unwrap();
            }
            let db_may = |script: &str| {
                let mut shell = Command::new("sh");
                shell.uid(1001).gid(1001).args(["-c", &format!("cd \"$0\" && {script}")]);
                shell.arg(&root).output().unwrap().status.success()
            };
            for own in ["db", "db/local", "db/tmp", "db/secrets"] {
                assert!(db_may(&format!("touch {own}/file")), "{own}");
            }
            for shared in ["alloc", "alloc/data", "alloc/logs", "alloc/tmp"] {
                assert!(db_may(&format!("touch {shared}/file")), "{shared}");
            }
            for script in [
                "cd web/secrets",
                "cd image/secrets",
                "cd db/private",
                "touch web/local/file",
                "mv alloc/logs alloc/x",
            ] {
                assert!(!db_may(script), "{script}");
            }
        });
    }

    #[test]
    fn a_second_run_keeps_what_the_task_did_and_finishes_what_a_crash_left() {
        let data = tempfile::tempdir().unwrap();
        let root = data.path().join("alloc/id");
        create_plain(&root, "db").unwrap();
        std::fs::write(root.join("db/local/rows"), "kept").unwrap();
        std::fs::set_permissions(root.join("db/local"), Permissions::from_mode(0o700)).unwrap();
        fs::chmod(root.join("db/tmp"), UNFINISHED).unwrap();

        create_plain(&root, "db").unwrap();
        assert_eq!(std::fs::read(root.join("db/local/rows")).unwrap(), b"kept");
        assert_eq!((mode(&root.join("db/local")), mode(&root.join("db/tmp"))), (0o700, COMMON));
    }

    #[test]
    fn a_planted_symlink_is_replaced_and_its_target_untouched() {
        for planted in ["db", "db/secrets", "alloc", "alloc/logs"] {
            let data = tempfile::tempdir().unwrap();
            let root = data.path().join("alloc/id");
            let target = data.path().join("target");
            fs::mkdir(&target, UNFINISHED).unwrap();
            create_plain(&root, "db").unwrap();
            std::fs::remove_dir_all(root.join(planted)).unwrap();
            symlink(&target, root.join(planted)).unwrap();

            create_plain(&root, "db").unwrap();
            assert!(root.join(planted).symlink_metadata().unwrap().is_dir(), "{planted}");
            assert_eq!(mode(&target), 0o400);
            assert_eq!(target.read_dir().unwrap().count(), 0);
        }
    }

    #[test]
    fn where_secrets_is_to_be_a_link_a_planted_one_goes_and_a_directory_stays() {
        let data = tempfile::tempdir().unwrap();
        let (root, secrets) = (data.path().join("id"), data.path().join("id/db/secrets"));
        let prepare = || create(&root, &"db".into(), Occupant::HostUser(None), SecretsEntry::Link);
        prepare().unwrap();
        symlink(data.path(), &secrets).unwrap();
        prepare().unwrap();
        std::fs::create_dir(&secrets).unwrap();
        prepare().unwrap();
        assert!(secrets.is_dir());
    }

    #[test]
    fn a_root_is_furnished_over_whatever_its_task_planted() {
        let data = tempfile::tempdir().unwrap();
        let (task, outside) = (data.path().join("task"), data.path().join("outside"));
        std::fs::create_dir_all(task.join("lib/full")).unwrap();
        std::fs::create_dir_all(outside.join("kept")).unwrap();
        for name in ["dev", "bin", "lib/full/link"] {
            symlink(&outside, task.join(name)).unwrap();
        }

        let links = ["bin", "lib"].map(|name| (name.into(), Path::new("/usr").join(name)));
        furnish_root(&task, &["dev"], &links).unwrap();
        assert_eq!(linux::files::names_in(&outside).unwrap(), ["kept"]);
        assert!(task.join("dev").symlink_metadata().unwrap().is_dir());
        for (name, target) in links {
            assert_eq!(task.join(name).read_link().unwrap(), target);
        }
    }

    #[test]
    fn a_name_that_is_no_directory_of_its_own_makes_nothing() {
        let data = tempfile::tempdir().unwrap();
        for name in ["", ".", "..", "alloc", HIDDEN, "a/b", "/tmp"] {
            let outcome = create_plain(&data.path().join("id"), name);
            assert!(matches!(outcome, Err(Error::TaskName { .. })), "{name}");
        }
        assert_eq!(data.path().read_dir().unwrap().count(), 0);
    }
}
