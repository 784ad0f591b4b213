//! Resolves paths inside an allocation, whose tasks may be rearranging it at that very moment.
//!
//! The path is walked one name at a time, and the kernel follows no symlink: `RESOLVE_BENEATH`
//! over the whole path would refuse absolute links that stay inside, such as one to
//! `$NOMAD_ALLOC_DIR`, and would tell which names exist under `secrets/`. What the walk ends at is
//! judged once more, by where it really is.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use linux::files::path_of;
use model::call::{Failure, FailureKind};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::task_dirs::{HIDDEN, PRIVATE, SECRETS, SHARED};

/// The kernel's own limits.
const MAX_SYMLINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;
/// The walk holds a descriptor for each level.
const MAX_DEPTH: usize = 128;

/// Names a file without opening it, so that a FIFO cannot block and a device is not disturbed.
const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("it leads out of the allocation's directory")]
    Escapes,
    #[error("a task's secrets and private directories cannot be read")]
    Secret,
    #[error("it is not a regular file")]
    NotRegular,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self::Io(errno.into())
    }
}

impl Refusal {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::NotFound)
    }

    pub fn at(self, path: &str) -> Failure {
        let kind = match &self {
            Self::Escapes | Self::Secret => FailureKind::Forbidden,
            Self::NotRegular => FailureKind::Invalid,
            Self::Io(error) => match Errno::from_io_error(error) {
                Some(Errno::NOENT) => FailureKind::NotFound,
                Some(Errno::ACCESS | Errno::PERM) => FailureKind::Forbidden,
                Some(Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG | Errno::INVAL) => {
                    FailureKind::Invalid
                }
                _ => FailureKind::Internal,
            },
        };
        Failure::new(kind, format!("cannot read {path:?}: {self}"))
    }
}

/// A file that callers may see. It is pinned, but not yet open.
pub(super) struct Located {
    handle: File,
    pub metadata: Metadata,
    /// From the allocation's directory, with no symlink on the way.
    pub real_path: PathBuf,
}

impl Located {
    /// A path that leads to this very file, whatever has become of its name.
    pub fn pinned_path(&self) -> PathBuf {
        path_of(&self.handle)
    }

    pub fn open(&self) -> Result<File, Refusal> {
        if !self.metadata.is_file() {
            return Err(Refusal::NotRegular);
        }
        // Without NONBLOCK, a task that holds a lease on the file could stall the open.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(self.pinned_path(), flags, Mode::empty())?.into())
    }
}

/// Finds `path`, in which a leading `/` stands for the allocation's directory.
pub(super) fn locate(alloc_dir: &Path, path: &Path) -> Result<Located, Refusal> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(Errno::NAMETOOLONG.into());
    }
    let root = File::from(rustix::fs::open(alloc_dir, LOCATE | OFlags::DIRECTORY, Mode::empty())?);
    let real_root = path_of(&root).read_link()?;
    let handle = walk(root, [alloc_dir, &real_root], path)?;
    let location = path_of(&handle).read_link()?;
    let real_path = location.strip_prefix(&real_root).map_err(|_| Refusal::Escapes)?.to_owned();
    check_public(&real_path)?;
    Ok(Located { metadata: handle.metadata()?, handle, real_path })
}

/// `root_paths` are the ways in which an absolute symlink may spell `root`.
fn walk(root: File, root_paths: [&Path; 2], path: &Path) -> Result<File, Refusal> {
    let mut ahead: Vec<OsString> = names_in_reverse(path).collect();
    let (mut trail, mut here) = (Vec::new(), PathBuf::new());
    let mut symlinks = 0;
    while let Some(name) = ahead.pop() {
        if name == ".." {
            trail.pop().ok_or(Refusal::Escapes)?;
            here.pop();
            continue;
        }
        check_public(&here.join(&name))?;
        let next = File::from(step(trail.last().unwrap_or(&root), &name)?);
        if !next.metadata()?.is_symlink() {
            trail.push(next);
            here.push(name);
            if trail.len() > MAX_DEPTH {
                return Err(Errno::NAMETOOLONG.into());
            }
            continue;
        }
        symlinks += 1;
        if symlinks > MAX_SYMLINKS {
            return Err(Errno::LOOP.into());
        }
        let target = rustix::fs::readlinkat(&next, "", Vec::new())?;
        let mut target = Path::new(OsStr::from_bytes(target.as_bytes()));
        if target.is_absolute() {
            let inside = root_paths.iter().find_map(|root| target.strip_prefix(root).ok());
            target = inside.ok_or(Refusal::Escapes)?;
            trail.clear();
            here.clear();
        }
        ahead.extend(names_in_reverse(target));
    }
    Ok(trail.pop().unwrap_or(root))
}

/// A symlink is returned as itself.
fn step(directory: &File, name: &OsStr) -> Result<OwnedFd, Errno> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    rustix::fs::openat2(directory, name, LOCATE | OFlags::NOFOLLOW, Mode::empty(), resolve)
}

fn names_in_reverse(path: &Path) -> impl Iterator<Item = OsString> {
    let moves = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(moves).map(|part| part.as_os_str().to_owned())
}

fn check_public(path: &Path) -> Result<(), Refusal> {
    let mut names = path.iter();
    match (names.next(), names.next()) {
        (Some(name), _) if name == HIDDEN => Err(Refusal::Secret),
        (Some(task), Some(name)) if task != SHARED && (name == SECRETS || name == PRIVATE) => {
            Err(Refusal::Secret)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::sync::atomic::{AtomicBool, Ordering};

    use proptest::prelude::*;
    use rustix::fs::{CWD, RenameFlags};

    use super::*;
    use crate::calls::testing::Alloc;

    /// Every file holds the word for who may read it.
    fn furnished() -> Alloc {
        let alloc = Alloc::new();
        for (path, text) in [
            ("web/local/file", "public"),
            ("alloc/data/file", "public"),
            ("web/secrets/file", "secret"),
            ("web/private/file", "secret"),
            ("../file", "outside"),
        ] {
            alloc.append(path, text);
        }
        alloc
    }

    fn read(alloc: &Alloc, path: &str) -> Result<String, FailureKind> {
        let file = locate(&alloc.path, path.as_ref()).and_then(|found| found.open());
        Ok(io::read_to_string(file.map_err(|refusal| refusal.at(path).kind)?).unwrap())
    }

    #[test]
    fn symlinks_work_only_while_they_stay_in_public() {
        let alloc = furnished();
        let root = alloc.path.display();
        let (public, forbidden) = (Ok("public".to_owned()), Err(FailureKind::Forbidden));
        for (target, expected) in [
            ("../../alloc/data/file".to_owned(), &public),
            (format!("{root}/alloc/data/file"), &public),
            ("../secrets/file".to_owned(), &forbidden),
            ("../secrets/absent".to_owned(), &forbidden),
            ("../secrets/../local/file".to_owned(), &forbidden),
            (format!("{root}/web/private/file"), &forbidden),
            ("../../../file".to_owned(), &forbidden),
            (format!("{root}/../file"), &forbidden),
            (format!("/proc/self/root{root}/../file"), &forbidden),
            ("link".to_owned(), &Err(FailureKind::Invalid)),
            ("absent".to_owned(), &Err(FailureKind::NotFound)),
        ] {
            let link = alloc.path.join("web/local/link");
            symlink(&target, &link).unwrap();
            assert_eq!(&read(&alloc, "web/local/link"), expected, "{target}");
            std::fs::remove_file(link).unwrap();
        }
    }

    #[test]
    fn odd_paths_are_invalid() {
        let alloc = furnished();
        for path in ["web/\0", "web/local/file/below", "web", &"web/../".repeat(1000)] {
            assert_eq!(read(&alloc, path), Err(FailureKind::Invalid), "{path}");
        }
    }

    #[test]
    fn a_symlink_swapped_in_meanwhile_leaks_nothing() {
        let alloc = furnished();
        let (directory, link) = (alloc.path.join("web/local"), alloc.path.join("web/link"));
        symlink("secrets", &link).unwrap();
        let done = AtomicBool::new(false);
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    rustix::fs::renameat_with(CWD, &directory, CWD, &link, RenameFlags::EXCHANGE)
                        .unwrap();
                }
            });
            let outcomes = (0..2000).map(|_| read(&alloc, "web/local/file")).collect();
            done.store(true, Ordering::Relaxed);
            outcomes
        });
        assert!(outcomes.iter().flatten().all(|text| text == "public"));
    }

    fn any_path() -> impl Strategy<Value = String> {
        let names = [
            "..",
            "..",
            ".",
            "",
            "web",
            "web/local",
            "web/secrets",
            "alloc/data",
            "local",
            "secrets",
            "private",
            "a",
            "b",
            "web/a",
            "alloc/b",
        ];
        prop::collection::vec(prop::sample::select(names.to_vec()), 1..4).prop_map(|p| p.join("/"))
    }

    proptest! {
        #[test]
        fn a_read_gives_what_the_kernel_would_and_only_what_is_public(
            links in [(any_path(), any::<bool>()), (any_path(), any::<bool>())],
            paths in prop::collection::vec(any_path(), 20),
        ) {
            let alloc = furnished();
            for (link, (target, absolute)) in ["web/a", "alloc/b"].into_iter().zip(links) {
                let base = if absolute { alloc.path.to_str().unwrap() } else { "." };
                symlink(format!("{base}/{target}"), alloc.path.join(link)).unwrap();
            }
            for path in paths.iter().map(|path| format!("./{path}/file")) {
                let plain = std::fs::read_to_string(alloc.path.join(&path)).ok();
                match read(&alloc, &path) {
                    Ok(text) => {
                        prop_assert_eq!(&text, "public");
                        prop_assert_eq!(Some(text), plain);
                    }
                    Err(FailureKind::Forbidden) => {}
                    Err(_) => prop_assert_eq!(plain, None),
                }
            }
        }
    }
}
