//! Fills an empty volume from an image, so that a fill cut short is later finished or made again.
//!
//! The copy is drafted inside the volume, in `.tentpeg-fill/ID/files`. Once it is synced, the token
//! beside it is renamed from `open` to `whole`. Only then are its files moved into place, and never
//! over anything. No directory is renamed: rclone would lose the files that it has yet to upload.
//!
//! Running tasks can write to the volume, so no name in it is followed if it is a symlink.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use linux::Context;
use linux::files::path_of;
use oci::bundle::root_files::{self, RootFiles};
use rustix::fs::{
    AtFlags, Gid, Mode, OFlags, RenameFlags, Stat, Uid, fchmod, fchown, fstat, mkdirat, openat,
    renameat, renameat_with, statat, syncfs, unlinkat,
};
use rustix::io::Errno;
use uuid::Uuid;

const WORKSHOP: &str = ".tentpeg-fill";
const FILES: &str = "files";
const OPEN: &str = "open";
const WHOLE: &str = "whole";
/// No image's directory is deeper. It bounds the recursion in a draft that a root task has made.
const MAX_DEPTH: usize = 256;
/// A new ext4 file system has it.
const LOST_AND_FOUND: &str = "lost+found";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    System(#[from] linux::Error),
    #[error(transparent)]
    RemoveTree(#[from] linux::RemoveTreeError),
    #[error(transparent)]
    Image(#[from] root_files::Error),
}

/// A directory of an image.
#[derive(Clone)]
pub(super) struct Original {
    pub layers: Vec<PathBuf>,
    pub path: PathBuf,
}

/// With no `original`, it only deals with what an earlier fill has left. On one node, the caller
/// lets only one fill of a volume run at a time.
pub(super) fn fill(volume: &Path, original: Option<&Original>) -> Result<(), Error> {
    let volume = Directory::open(volume)?;
    finish(&volume)?;
    let Some(Original { layers, path }) = original else { return Ok(()) };
    let image = RootFiles::new(layers);
    if !image.is_directory(path)? || !volume.is_empty()? {
        return Ok(());
    }
    let workshop = match volume.make(WORKSHOP) {
        Err(error) if error.is(Errno::ROFS) => return Ok(()),
        workshop => workshop?,
    };
    let copied = copy(&image, path, &workshop, &volume);
    // A copy that has failed may have filled the disk.
    copied.and(finish(&volume))
}

fn copy(
    image: &RootFiles<'_>,
    path: &Path,
    workshop: &Directory,
    volume: &Directory,
) -> Result<(), Error> {
    let draft = workshop.make(Uuid::new_v4().to_string())?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    drop(openat(&draft.fd, OPEN, flags, Mode::RUSR).context("create", draft.path.join(OPEN))?);
    let files = draft.make(FILES)?;
    image.copy_directory(path, &path_of(&files.fd).join("."))?;
    if files.is_empty()? {
        return Ok(volume.take_owner_and_mode(&files)?);
    }
    files.sync_all()?;
    renameat(&draft.fd, OPEN, &draft.fd, WHOLE).context("finish", &draft.path)?;
    Ok(draft.sync_all()?)
}

/// Moves what is whole into place, and removes the workshop with whatever else is in it.
fn finish(volume: &Directory) -> Result<(), Error> {
    let Some(workshop) = volume.enter(WORKSHOP)? else { return Ok(()) };
    for name in workshop.names()? {
        if let Some(files) = files_if_whole(&workshop, &name)? {
            files.merge_into(volume, MAX_DEPTH)?;
            volume.sync_all()?;
        }
        linux::remove_tree(&path_of(&workshop.fd).join(name))?;
    }
    Ok(unlinkat(&volume.fd, WORKSHOP, AtFlags::REMOVEDIR).context("remove", &workshop.path)?)
}

/// It takes an open token away, so that another node which is still copying cannot finish.
fn files_if_whole(workshop: &Directory, name: &OsStr) -> Result<Option<Directory>, Error> {
    let Some(draft) = workshop.enter(name)? else { return Ok(None) };
    let files = draft.enter(FILES)?;
    linux::remove_tree(&path_of(&draft.fd).join(OPEN))?;
    let is_whole = draft.has(WHOLE.as_ref()).context("look in", &draft.path)?;
    Ok(if is_whole && is_ours(workshop, &draft)? { files } else { None })
}

/// With a draft of its own, any user could take over the volume's directories. Some file systems
/// show root's as another's, so it is compared with a directory that is made for the purpose.
fn is_ours(workshop: &Directory, draft: &Directory) -> linux::Result<bool> {
    let name = Uuid::new_v4().to_string();
    let (ours, found) = (workshop.make(&name)?.stat()?, draft.stat()?);
    unlinkat(&workshop.fd, &name, AtFlags::REMOVEDIR).context("clear", &workshop.path)?;
    Ok((found.st_uid, found.st_mode) == (ours.st_uid, ours.st_mode))
}

struct Directory {
    fd: OwnedFd,
    /// Only for errors.
    path: PathBuf,
}

impl Directory {
    const FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

    fn open(path: &Path) -> linux::Result<Self> {
        Self::open_at(rustix::fs::CWD, path, path.to_owned())
    }

    fn open_at(parent: impl AsFd, name: &Path, path: PathBuf) -> linux::Result<Self> {
        let fd = openat(parent, name, Self::FLAGS, Mode::empty()).context("open", &path)?;
        Ok(Self { fd, path })
    }

    /// `None` unless there is a directory of that name.
    fn enter(&self, name: impl AsRef<Path>) -> linux::Result<Option<Self>> {
        let absent = [Errno::NOENT, Errno::NOTDIR, Errno::LOOP];
        match Self::open_at(&self.fd, name.as_ref(), self.path.join(&name)) {
            Err(error) if absent.into_iter().any(|errno| error.is(errno)) => Ok(None),
            result => result.map(Some),
        }
    }

    fn make(&self, name: impl AsRef<Path>) -> linux::Result<Self> {
        let path = self.path.join(&name);
        mkdirat(&self.fd, name.as_ref(), Mode::RWXU).context("create", &path)?;
        Self::open_at(&self.fd, name.as_ref(), path)
    }

    fn entries(&self) -> linux::Result<impl Iterator<Item = linux::Result<OsString>>> {
        let entries = fs::read_dir(path_of(&self.fd)).context("list", &self.path)?;
        Ok(entries.map(|entry| Ok(entry.context("list", &self.path)?.file_name())))
    }

    fn names(&self) -> linux::Result<Vec<OsString>> {
        self.entries()?.collect()
    }

    /// It reads no further than it must, since a volume can have millions of entries.
    fn is_empty(&self) -> linux::Result<bool> {
        let first = self.entries()?.find(|name| !matches!(name, Ok(it) if it == LOST_AND_FOUND));
        Ok(first.transpose()?.is_none())
    }

    fn stat(&self) -> linux::Result<Stat> {
        fstat(&self.fd).context("look at", &self.path)
    }

    fn has(&self, name: &Path) -> Result<bool, Errno> {
        match statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Of its whole file system.
    fn sync_all(&self) -> linux::Result<()> {
        syncfs(&self.fd).context("sync", &self.path)
    }

    /// What `to` has already stays as it is, and its namesake stays behind.
    fn merge_into(&self, to: &Self, depth: usize) -> linux::Result<()> {
        for name in self.names()? {
            let Some(inner) = self.enter(&name)? else {
                self.move_unless_taken(name.as_ref(), to)?;
                continue;
            };
            let copy = match to.make(&name) {
                Err(error) if error.is(Errno::EXIST) => to.enter(&name)?,
                made => Some(made?),
            };
            if let Some((copy, depth)) = copy.zip(depth.checked_sub(1)) {
                inner.merge_into(&copy, depth)?;
            }
        }
        to.take_owner_and_mode(self)
    }

    fn move_unless_taken(&self, name: &Path, to: &Self) -> linux::Result<()> {
        let moved = match renameat_with(&self.fd, name, &to.fd, name, RenameFlags::NOREPLACE) {
            // NFS and most FUSE file systems lack the flag.
            Err(Errno::INVAL) => match to.has(name) {
                Ok(false) => renameat(&self.fd, name, &to.fd, name),
                taken => taken.map(drop),
            },
            Err(Errno::EXIST) => Ok(()),
            moved => moved,
        };
        moved.context("create", to.path.join(name))
    }

    /// A file system that has no owners is not asked to change any.
    fn take_owner_and_mode(&self, model: &Self) -> linux::Result<()> {
        let (own, wanted) = (self.stat()?, model.stat()?);
        if (own.st_uid, own.st_gid) != (wanted.st_uid, wanted.st_gid) {
            let (uid, gid) = (Uid::from_raw(wanted.st_uid), Gid::from_raw(wanted.st_gid));
            fchown(&self.fd, Some(uid), Some(gid)).context("give away", &self.path)?;
        }
        if own.st_mode != wanted.st_mode {
            let mode = Mode::from_raw_mode(wanted.st_mode);
            fchmod(&self.fd, mode).context("set the mode of", &self.path)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

    use testkit::{isolated, scratch};

    use super::*;

    /// Makes a directory with these files, each of which holds `text`.
    fn tree(name: &str, files: &[&str], text: &str) -> PathBuf {
        let root = scratch().join(name);
        fs::create_dir_all(&root).unwrap();
        for path in files.iter().map(|file| root.join(file)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    /// Leaves in a volume a draft that is whole, and returns it.
    fn draft(volume: &str, files: &[&str]) -> PathBuf {
        tree(&format!("{volume}/{WORKSHOP}/1/{FILES}"), files, "image");
        let draft = tree(&format!("{volume}/{WORKSHOP}/1"), &[WHOLE], "");
        fs::set_permissions(&draft, Permissions::from_mode(0o700)).unwrap();
        draft
    }

    fn original() -> Original {
        let layer = tree("layer", &["data/a", "data/b"], "image");
        chown(layer.join("data"), Some(70), Some(71)).unwrap();
        fs::set_permissions(layer.join("data"), Permissions::from_mode(0o2750)).unwrap();
        Original { layers: vec![layer], path: "/data".into() }
    }

    fn contents(volume: &Path) -> Vec<String> {
        let mut names = linux::files::names_in(volume).unwrap();
        names.sort();
        let text = |name: &String| fs::read_to_string(volume.join(name)).unwrap_or_default();
        names.iter().map(|name| format!("{name}={}", text(name))).collect()
    }

    #[test]
    fn only_an_empty_volume_gets_the_images_files_owner_and_mode() {
        isolated(|| {
            let original = original();
            let (new, used) = (tree("new", &["lost+found/x"], ""), tree("used", &["c"], "task"));
            let states = [&new, &used].map(|volume| {
                fs::set_permissions(volume, Permissions::from_mode(0o755)).unwrap();
                fill(volume, Some(&original)).unwrap();
                let found = volume.metadata().unwrap();
                (found.uid(), found.gid(), found.mode() & 0o7777)
            });
            assert_eq!(states, [(70, 71, 0o2750), (0, 0, 0o755)]);
            assert_eq!(contents(&new), ["a=image", "b=image", "lost+found="]);
            assert_eq!(contents(&used), ["c=task"]);
        });
    }

    #[test]
    fn a_fill_cut_short_is_made_again_or_finished_and_replaces_nothing() {
        isolated(|| {
            let drafted =
                tree("drafted", &[".tentpeg-fill/1/open", ".tentpeg-fill/1/files/a"], "half");
            fill(&drafted, Some(&original())).unwrap();
            assert_eq!(contents(&drafted), ["a=image", "b=image"]);

            let draft = draft("moving", &["a", "b", "begun/c", "new/d"]);
            chown(draft.join("files/new"), Some(70), None).unwrap();
            let moving = tree("moving", &["a", "begun/e"], "task");
            fill(&moving, None).unwrap();
            assert_eq!(contents(&moving), ["a=task", "b=image", "begun=", "new="]);
            assert_eq!(contents(&moving.join("begun")), ["c=image", "e=task"]);
            assert_eq!(moving.join("new").metadata().unwrap().uid(), 70);
        });
    }

    #[test]
    fn a_fill_that_runs_out_of_room_leaves_the_volume_empty() {
        isolated(|| {
            let (original, volume) = (original(), tree("small", &[], ""));
            tree("layer", &["data/large"], &"x".repeat(1 << 20));
            let flags = rustix::mount::MountFlags::empty();
            rustix::mount::mount("small", &volume, "tmpfs", flags, c"size=64k").unwrap();
            let error = fill(&volume, Some(&original)).unwrap_err().to_string();
            assert!(error.contains("No space left"), "{error}");
            assert_eq!(contents(&volume), [""; 0]);
            linux::mount::unmount(&volume).unwrap();
        });
    }

    #[test]
    fn a_draft_of_another_users_is_thrown_away() {
        isolated(|| {
            let (draft, volume) = (draft("shared", &["db/x"]), tree("shared", &["db/rows"], ""));
            for directory in [draft.join("files/db"), draft] {
                chown(directory, Some(70), None).unwrap();
            }
            fill(&volume, None).unwrap();
            assert_eq!(contents(&volume), ["db="]);
            assert_eq!(volume.join("db").metadata().unwrap().uid(), 0);
        });
    }

    #[test]
    fn a_symlink_that_a_task_has_planted_is_not_followed() {
        isolated(|| {
            let host = draft("host", &["inner/secret"]).parent().unwrap().to_owned();
            let links = [
                (".tentpeg-fill", ""),
                (".tentpeg-fill/1", "1"),
                (".tentpeg-fill/1/files", "1/files"),
                ("inner", "1/files/inner"),
            ];
            for (index, (link, to)) in links.into_iter().enumerate() {
                let volume = scratch().join(index.to_string());
                draft(&index.to_string(), &["inner/own"]);
                linux::remove_tree(&volume.join(link)).unwrap();
                symlink(host.join(to), volume.join(link)).unwrap();
                fill(&volume, None).unwrap();
                assert_eq!(contents(&host.join("1/files/inner")), ["secret=image"], "{link}");
            }
        });
    }
}
