//! Writes an archive's entries beneath one directory, through no symlink, and within limits.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::{Config, MAX_DEPTH};

const DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW);

pub(super) struct Tree {
    root: OwnedFd,
    bytes: Allowance,
    files: Allowance,
    directories: Allowance,
}

struct Allowance {
    left: u64,
    most: u64,
    setting: &'static str,
}

impl Allowance {
    fn new(most: u64, setting: &'static str) -> Self {
        Self { left: if most == 0 { u64::MAX } else { most }, most, setting }
    }

    fn spend(&mut self, amount: u64) -> io::Result<()> {
        let Self { most, setting, .. } = *self;
        let over = || io::Error::other(format!("it is over this node's {setting}, {most}"));
        self.left = self.left.checked_sub(amount).ok_or_else(over)?;
        Ok(())
    }
}

impl Tree {
    pub fn new(root: &Path, config: &Config) -> io::Result<Self> {
        let count = || Allowance::new(config.max_unpacked_files, "decompression_file_count_limit");
        Ok(Self {
            root: File::open(root)?.into(),
            bytes: Allowance::new(config.max_unpacked_bytes, "decompression_size_limit"),
            files: count(),
            directories: count(),
        })
    }

    pub fn directory(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let made = self.descend(&names(path)?)?;
        Ok(fs::fchmod(made, Mode::from_raw_mode(mode & 0o777 | 0o700))?)
    }

    pub fn file(&mut self, path: &Path, mode: u32, content: impl Read) -> io::Result<File> {
        let (parent, name) = self.vacate(path)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let mut file =
            File::from(fs::openat(parent, name, flags, Mode::from_raw_mode(mode & 0o777))?);
        self.spend(content, &mut file).map(|()| file)
    }

    pub fn symlink(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = self.vacate(path)?;
        Ok(fs::symlinkat(target, parent, name)?)
    }

    pub fn hard_link(&mut self, path: &Path, original: &Path) -> io::Result<()> {
        let ((old_parent, old_name), (parent, name)) = (self.locate(original)?, self.vacate(path)?);
        Ok(fs::linkat(old_parent, old_name, parent, name, AtFlags::empty())?)
    }

    pub fn pass_over(&mut self) -> io::Result<()> {
        self.files.spend(1)
    }

    pub fn spend(&mut self, content: impl Read, mut sink: impl Write) -> io::Result<()> {
        let count = io::copy(&mut content.take(self.bytes.left.saturating_add(1)), &mut sink)?;
        self.bytes.spend(count)
    }

    /// Of two entries with one name, the later wins.
    fn vacate<'a>(&mut self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        self.files.spend(1)?;
        let (parent, name) = self.locate(path)?;
        match fs::unlinkat(&parent, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok((parent, name)),
            Err(errno) => Err(errno.into()),
        }
    }

    fn locate<'a>(&mut self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        let mut names = names(path)?;
        let name = names.pop().ok_or(Errno::ISDIR)?;
        Ok((self.descend(&names)?, name))
    }

    fn descend(&mut self, names: &[&OsStr]) -> io::Result<OwnedFd> {
        names.iter().try_fold(self.root.try_clone()?, |parent, &name| {
            match fs::mkdirat(&parent, name, Mode::from_raw_mode(0o755)) {
                Ok(()) => self.directories.spend(1)?,
                Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno.into()),
            }
            fs::openat(&parent, name, DIRECTORY, Mode::empty()).map_err(|errno| match errno {
                Errno::LOOP | Errno::NOTDIR => {
                    io::Error::other("a symlink or a file is in the way")
                }
                errno => errno.into(),
            })
        })
    }
}

/// A leading slash is dropped, as `tar` does.
fn names(path: &Path) -> io::Result<Vec<&OsStr>> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(_) if names.len() == MAX_DEPTH => {
                return Err(io::Error::other(format!("a path has more than {MAX_DEPTH} names")));
            }
            Component::Normal(name) => names.push(name),
            Component::ParentDir => return Err(io::Error::other(r#"a path holds "..""#)),
            _ => {}
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_entries_reach_outside(
            entries in prop::collection::vec((0..4, PATH, PATH), 1..10),
        ) {
            let outer = tempfile::tempdir().unwrap();
            let (root, victim) = (outer.path().join("a"), outer.path().join("b"));
            std::fs::create_dir(&root).unwrap();
            std::fs::write(&victim, "kept").unwrap();
            let mut tree = Tree::new(&root, &Config::default()).unwrap();
            for (kind, path, other) in &entries {
                let (path, other) = (Path::new(path), Path::new(other));
                let _ = match kind {
                    0 => tree.directory(path, 0o777),
                    1 => tree.file(path, 0o777, &b"new"[..]).map(drop),
                    2 => tree.symlink(path, other),
                    _ => tree.hard_link(path, other),
                };
            }
            prop_assert_eq!(outer.path().read_dir().unwrap().count(), 2);
            prop_assert_eq!(victim.metadata().unwrap().nlink(), 1);
            prop_assert_eq!(std::fs::read(&victim).unwrap(), b"kept");
        }
    }

    const PATH: &str = r"(\.\./)?(a|b|c|\.\.)(/[abc])?";
}
