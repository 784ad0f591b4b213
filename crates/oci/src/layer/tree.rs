//! A layer's directory while it is being filled.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use linux::RemoveTreeError;
use linux::files::path_of;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::entries::{Content, Entry, Kind};
use super::opaque::Opaque;
use super::{Attributes, BUFFER_BYTES, Error, Failure, limits, overlay, paths};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE_WHITEOUT: &[u8] = b".wh..wh..opq";
/// Old images hold AUFS's bookkeeping under such names.
const RESERVED: &[u8] = b".wh..wh.";
/// About what a map spends on a member, beyond the member's own bytes.
const OVERHEAD_BYTES: usize = 256;
/// What a look-up counts for, beyond its path.
const LOOKUP_BYTES: usize = 64;

pub struct Tree<'a> {
    path: &'a Path,
    root: OwnedFd,
    /// Every one on the disk, by a path with no symlink in it.
    directories: BTreeMap<PathBuf, Directory>,
    /// They wait for the end, because they never hide an entry of their own layer.
    whiteouts: BTreeSet<PathBuf>,
    remembered_bytes: u64,
    looked_up_bytes: u64,
    buffer: Vec<u8>,
}

#[derive(Default)]
struct Directory {
    /// They wait for the end, because new entries would change its time and inherit its ACL.
    attributes: Option<Attributes>,
    lower: Lower,
}

/// What becomes of the directory that lower layers have at the same path.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lower {
    #[default]
    Merged,
    Emptied,
    Removed,
}

/// What cannot be done without the lower layers.
#[derive(Debug)]
pub struct Unsettled {
    /// Directories with no entry of their own, which merge with any below.
    pub implied: Vec<PathBuf>,
    pub hides_all: bool,
}

impl<'a> Tree<'a> {
    pub fn new(path: &'a Path) -> Result<Self, Error> {
        let root = paths::open_root(path);
        Ok(Self {
            path,
            root: root.map_err(|errno| Error::writing(path.to_owned(), errno.into()))?,
            directories: BTreeMap::from([(PathBuf::new(), Directory::default())]),
            whiteouts: BTreeSet::new(),
            remembered_bytes: 0,
            looked_up_bytes: 0,
            buffer: vec![0; BUFFER_BYTES],
        })
    }

    pub fn add(&mut self, entry: Entry, stored: &mut impl Read) -> Result<(), Failure> {
        let Some(path) = paths::confined(&entry.path) else {
            return Failure::refused("it is outside the layer");
        };
        let Some((parent, name)) = paths::split(&path) else {
            return match entry.kind {
                // Overlayfs shows the attributes of the writable layer's root.
                Kind::Directory => Ok(()),
                _ => Failure::refused("the root must be a directory"),
            };
        };
        if name.as_bytes() == OPAQUE_WHITEOUT {
            let directory = self.place(parent)?;
            self.cover(&directory, Lower::Emptied);
            Ok(())
        } else if path.iter().any(|name| name.as_bytes().starts_with(RESERVED)) {
            Ok(())
        } else if let Some(hidden) = name.as_bytes().strip_prefix(WHITEOUT) {
            self.note_whiteout(parent, hidden)
        } else {
            let parent = self.place(parent)?;
            self.create(&parent, name, entry, stored)
        }
    }

    pub fn finish(mut self) -> Result<Unsettled, Error> {
        let layer = self.path;
        let mut opaque = Opaque::default();
        let covered = self.directories.iter().filter(|(_, it)| it.lower != Lower::Merged);
        covered.for_each(|(path, _)| opaque.add(path));
        // Parents come first, so what is under a hidden directory is known to be hidden.
        for path in std::mem::take(&mut self.whiteouts) {
            self.white_out(&path, &mut opaque).map_err(|failure| failure.at(layer, &path))?;
        }
        let mut implied = Vec::new();
        // The first is the root.
        for (path, directory) in self.directories.iter().skip(1) {
            self.close(path, directory).map_err(|failure| failure.at(layer, path))?;
            let is_implied = directory.attributes.is_none() && directory.lower != Lower::Removed;
            if is_implied && !opaque.is_above(path) {
                implied.push(path.clone());
            }
        }
        let hides_all = self.directories[Path::new("")].lower != Lower::Merged;
        Ok(Unsettled { implied, hides_all })
    }

    fn create(
        &mut self,
        parent_path: &Path,
        name: &OsStr,
        Entry { kind, attributes, .. }: Entry,
        stored: &mut impl Read,
    ) -> Result<(), Failure> {
        let path = parent_path.join(name);
        let parent = paths::open_directory(&self.root, parent_path)?;
        let look = || paths::open(&parent, name, OFlags::PATH);
        let (handle, kind) = match kind {
            Kind::Directory => return self.describe_directory(&parent, name, path, attributes),
            Kind::HardLink(target) => return self.link(&parent, name, &path, &target),
            Kind::File(content) => {
                let file = self.replacing(&parent, &path, || paths::create_file(&parent, name))?;
                (self.fill(file.into(), &content, stored)?.into(), FileType::RegularFile)
            }
            Kind::Symlink(target) if target.as_os_str().is_empty() => {
                return Failure::refused("it is a symlink to nothing");
            }
            Kind::Symlink(target) => {
                self.replacing(&parent, &path, || fs::symlinkat(&target, &parent, name))?;
                (look()?, FileType::Symlink)
            }
            Kind::Special(kind, device) => {
                let make = || fs::mknodat(&parent, name, kind, Mode::empty(), device);
                self.replacing(&parent, &path, make)?;
                (look()?, kind)
            }
        };
        Ok(attributes.apply(&handle, kind)?)
    }

    fn fill(
        &mut self,
        file: File,
        content: &Content,
        stored: &mut impl Read,
    ) -> Result<File, Failure> {
        let mut end = 0;
        for extent in &content.extents {
            for offset in extent.clone().step_by(BUFFER_BYTES) {
                let length = (extent.end - offset).min(BUFFER_BYTES as u64);
                let chunk = &mut self.buffer[..length as usize];
                stored.read_exact(chunk).map_err(Failure::Read)?;
                file.write_all_at(chunk, offset).map_err(Failure::Write)?;
                end = offset + length;
            }
        }
        if end < content.size {
            fs::ftruncate(&file, content.size)?;
        }
        Ok(file)
    }

    fn describe_directory(
        &mut self,
        parent: &OwnedFd,
        name: &OsStr,
        path: PathBuf,
        attributes: Attributes,
    ) -> Result<(), Failure> {
        if !self.directories.contains_key(&path) {
            // What it replaces had itself replaced any lower directory.
            let lower = paths::look(parent, name)?.map_or(Lower::Merged, |_| Lower::Removed);
            self.replacing(parent, &path, || fs::mkdirat(parent, name, Mode::RWXU))?;
            self.note_directory(&path, lower)?;
        }
        for (name, value) in &attributes.extended {
            self.remember(name.len() + value.len())?;
        }
        self.directories.entry(path).or_default().attributes = Some(attributes);
        Ok(())
    }

    /// A link shares its target's attributes, so those of its own entry are not used.
    fn link(
        &mut self,
        parent: &OwnedFd,
        name: &OsStr,
        path: &Path,
        target: &Path,
    ) -> Result<(), Failure> {
        let absent =
            || Failure::Refused(format!("it links to {target:?}, which is no file of its layer"));
        let confined = paths::confined(target).ok_or_else(absent)?;
        let (from, from_name) = paths::split(&confined).ok_or_else(absent)?;
        let from = self.resolve(from)?;
        let source = from.join(from_name);
        let found = paths::look(&self.root, &source)?;
        if found.is_none_or(|(_, kind)| kind == FileType::Directory) {
            return Err(absent());
        }
        if source == path {
            return Ok(());
        } else if source.starts_with(path) {
            return Failure::refused("it replaces the directory that holds its target");
        }
        let from = paths::open_directory(&self.root, from)?;
        self.replacing(parent, path, || {
            fs::linkat(&from, from_name, parent, name, AtFlags::empty())
        })
    }

    /// Runs `make`, which fails if `path` is taken, and removes an earlier entry if it must.
    fn replacing<T>(
        &mut self,
        parent: &OwnedFd,
        path: &Path,
        make: impl Fn() -> Result<T, Errno>,
    ) -> Result<T, Failure> {
        match make() {
            Err(Errno::EXIST) => {}
            result => return Ok(result?),
        }
        let earlier = path_of(parent).join(path.file_name().ok_or(Errno::INVAL)?);
        linux::remove_tree(&earlier).map_err(|error| match error {
            RemoveTreeError::Io(error) => Failure::Write(error.cause),
            mount => Failure::Write(io::Error::other(mount)),
        })?;
        while let Some(gone) = self.first_directory_under(path) {
            self.directories.remove(&gone);
        }
        Ok(make()?)
    }

    fn first_directory_under(&self, path: &Path) -> Option<PathBuf> {
        let (next, _) = self.directories.range(path.to_owned()..).next()?;
        next.starts_with(path).then(|| next.clone())
    }

    /// Where a directory's path leads, through the layer's own symlinks.
    fn resolve(&mut self, path: &Path) -> Result<PathBuf, Failure> {
        if self.directories.contains_key(path) {
            return Ok(path.to_owned());
        }
        let resolved = paths::resolve(path, |step| self.read_link(step))?;
        resolved.ok_or(Errno::LOOP.into())
    }

    fn read_link(&mut self, path: &Path) -> Result<Option<PathBuf>, Failure> {
        self.count_look_up(path)?;
        match paths::look(&self.root, path)? {
            Some((symlink, FileType::Symlink)) => Ok(Some(paths::link_target(&symlink)?)),
            _ => Ok(None),
        }
    }

    fn count_look_up(&mut self, path: &Path) -> Result<(), Failure> {
        self.looked_up_bytes += (path.as_os_str().len() + LOOKUP_BYTES) as u64;
        limits::LOOKED_UP_BYTES.check(self.looked_up_bytes).map_err(Failure::Read)
    }

    /// Resolves a directory's path, and makes what is missing of it.
    fn place(&mut self, path: &Path) -> Result<PathBuf, Failure> {
        let resolved = self.resolve(path)?;
        match self.imply(&resolved)? {
            true => Ok(resolved),
            false => Failure::refused("its parent is not a directory"),
        }
    }

    /// Makes a directory and its ancestors. False if something else is in the way.
    fn imply(&mut self, path: &Path) -> Result<bool, Failure> {
        let missing = path.ancestors().take_while(|path| !self.directories.contains_key(*path));
        let missing = Vec::from_iter(missing);
        missing.iter().try_for_each(|path| self.count_look_up(path))?;
        for path in missing.into_iter().rev() {
            let (parent, name) = paths::split(path).ok_or(Errno::INVAL)?;
            match fs::mkdirat(paths::open_directory(&self.root, parent)?, name, Mode::RWXU) {
                Err(Errno::EXIST) => return Ok(false),
                result => result?,
            }
            self.note_directory(path, Lower::Merged)?;
        }
        Ok(true)
    }

    fn note_directory(&mut self, path: &Path, lower: Lower) -> Result<(), Failure> {
        self.directories.insert(path.to_owned(), Directory { attributes: None, lower });
        self.remember(path.as_os_str().len())
    }

    fn note_whiteout(&mut self, parent: &Path, hidden: &[u8]) -> Result<(), Failure> {
        if matches!(hidden, b"" | b"." | b"..") {
            return Failure::refused("it is a whiteout that names no file");
        }
        self.whiteouts.insert(parent.join(OsStr::from_bytes(hidden)));
        self.remember(parent.as_os_str().len() + hidden.len())
    }

    fn remember(&mut self, bytes: usize) -> Result<(), Failure> {
        self.remembered_bytes += (bytes + OVERHEAD_BYTES) as u64;
        limits::REMEMBERED_BYTES.check(self.remembered_bytes).map_err(Failure::Read)
    }

    /// One for what is hidden anyway is left out: overlayfs would list it as a name. Its path is of
    /// the lower layers, so a symlink of this one hides it and does not lead it elsewhere.
    fn white_out(&mut self, path: &Path, opaque: &mut Opaque) -> Result<(), Failure> {
        let (parent, name) = paths::split(path).ok_or(Errno::INVAL)?;
        if self.directories.contains_key(path) {
            self.cover(path, Lower::Removed);
            opaque.add(path);
        } else if !opaque.is_above(path) && self.imply(parent)? {
            overlay::hide(&paths::open_directory(&self.root, parent)?, name)?;
        }
        Ok(())
    }

    fn cover(&mut self, path: &Path, lower: Lower) {
        if let Some(directory) = self.directories.get_mut(path) {
            directory.lower = directory.lower.max(lower);
        }
    }

    fn close(&self, path: &Path, directory: &Directory) -> Result<(), Failure> {
        let handle = paths::open_directory(&self.root, path)?;
        if directory.lower != Lower::Merged {
            overlay::make_opaque(&handle)?;
        }
        let implied = Attributes::IMPLIED;
        Ok(directory.attributes.as_ref().unwrap_or(&implied).apply(&handle, FileType::Directory)?)
    }
}
