//! Copies a directory of an image, to give a volume its first content.
//!
//! A task may already be writing to that volume, so no symlink in it is ever followed.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use linux::Context;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::{Error, Result};
use crate::layer::stack::{Node, Stack};
use crate::layer::{Attributes, paths};

/// Each level holds a descriptor and a frame of the stack.
pub const MAX_DEPTH: usize = 128;

pub fn directory<'a>(stack: &Stack<'a>, from: &Node<'a>, to: &Path) -> Result<()> {
    let root = paths::open_root(to).context("open", to)?;
    Copier { stack, from: &from.path, to, root: &root, linked: HashMap::new() }
        .fill(from, Path::new(""))
}

struct Copier<'a, 'layers> {
    stack: &'a Stack<'layers>,
    from: &'a Path,
    to: &'a Path,
    root: &'a OwnedFd,
    /// Where the files with several names were first copied to, by inode.
    linked: HashMap<u64, PathBuf>,
}

impl<'layers> Copier<'_, 'layers> {
    /// The directory at `path` in the destination exists.
    fn fill(&mut self, directory: &Node<'layers>, path: &Path) -> Result<()> {
        if path.iter().count() > MAX_DEPTH {
            return Err(Error::TooDeep(Path::new("/").join(self.from)));
        }
        let here = self.to.join(path);
        let copy = paths::open_directory(self.root, path).context("open", &here)?;
        for name in self.stack.names(directory)? {
            let Some(node) = self.stack.child(directory, &name)? else { continue };
            let (path, there) = (path.join(&name), here.join(&name));
            if node.is_directory() {
                match fs::mkdirat(&copy, &name, Mode::RWXU) {
                    // An empty file system may have its own `lost+found`.
                    Err(Errno::EXIST) => {}
                    made => made.context("create", there)?,
                }
                self.fill(&node, &path)?;
            } else {
                self.leaf(&node, &copy, &name, path).context("create", there)?;
            }
        }
        let attributes = Attributes::of(&self.stack.open(directory, OFlags::PATH)?);
        let applied =
            attributes.and_then(|attributes| attributes.apply(&copy, FileType::Directory));
        Ok(applied.context("set the attributes of", here)?)
    }

    fn leaf(
        &mut self,
        node: &Node<'layers>,
        parent: &OwnedFd,
        name: &OsStr,
        path: PathBuf,
    ) -> io::Result<()> {
        let original = self.stack.open(node, OFlags::PATH)?;
        let stat = fs::fstat(&original)?;
        // Where a file system has no hard links, each name gets a copy.
        if self.linked.get(&stat.st_ino).is_some_and(|first| self.link(first, parent, name).is_ok())
        {
            return Ok(());
        }
        let copy = match node.kind {
            FileType::RegularFile => {
                let copy = File::from(paths::create_file(parent, name)?);
                copy_content(&self.stack.open(node, OFlags::RDONLY)?.into(), &copy)?;
                copy.into()
            }
            FileType::Symlink => {
                fs::symlinkat(paths::link_target(&original)?, parent, name)?;
                paths::open(parent, name, OFlags::PATH)?
            }
            FileType::Fifo => {
                fs::mknodat(parent, name, FileType::Fifo, Mode::empty(), 0)?;
                paths::open(parent, name, OFlags::PATH)?
            }
            // A volume can be reached from outside the container, where no rule guards a device.
            _ => return Ok(()),
        };
        if stat.st_nlink > 1 {
            self.linked.insert(stat.st_ino, path);
        }
        Ok(Attributes::of(&original)?.apply(&copy, node.kind)?)
    }

    fn link(&self, first: &Path, parent: &OwnedFd, name: &OsStr) -> Result<(), Errno> {
        let (directory, first) = paths::split(first).ok_or(Errno::INVAL)?;
        fs::linkat(
            paths::open_directory(self.root, directory)?,
            first,
            parent,
            name,
            AtFlags::empty(),
        )
    }
}

/// Holes stay holes, or a small image could fill a volume.
fn copy_content(from: &File, mut to: &File) -> io::Result<()> {
    let mut end = 0;
    loop {
        let start = match fs::seek(from, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return to.set_len(from.metadata()?.len()),
            start => start?,
        };
        end = fs::seek(from, SeekFrom::Hole(start))?;
        fs::seek(from, SeekFrom::Start(start))?;
        fs::seek(to, SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
}
