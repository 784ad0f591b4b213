//! Layers as overlayfs would show them, read with no mount.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use linux::{Context, Result};
use rustix::fs::{self, Dir, FileType, OFlags};
use rustix::io::Errno;

use super::{overlay, paths};

pub struct Stack<'a> {
    /// The lowest first.
    layers: &'a [PathBuf],
}

/// Something that shows through the stack.
pub struct Node<'a> {
    /// It has no symlink above it.
    pub path: PathBuf,
    pub kind: FileType,
    /// Those that it is made of, the topmost first. Only a directory has several.
    layers: Vec<&'a Path>,
}

impl Node<'_> {
    pub fn is_directory(&self) -> bool {
        self.kind == FileType::Directory
    }
}

/// What one layer has at a path.
enum Part {
    Absent,
    Whiteout,
    MergedDirectory,
    /// It hides all below it.
    Last(FileType),
}

impl<'a> Stack<'a> {
    pub fn new(layers: &'a [PathBuf]) -> Self {
        Self { layers }
    }

    pub fn root(&self) -> Node<'a> {
        let layers = self.layers.iter().rev().map(PathBuf::as_path).collect();
        Node { path: PathBuf::new(), kind: FileType::Directory, layers }
    }

    pub fn child(&self, parent: &Node<'a>, name: &OsStr) -> Result<Option<Node<'a>>> {
        let path = parent.path.join(name);
        let mut node = Node { path, kind: FileType::Directory, layers: Vec::new() };
        for layer in &parent.layers {
            match part(layer, &node.path).context("look at", layer.join(&node.path))? {
                Part::Absent => continue,
                Part::MergedDirectory => {
                    node.layers.push(layer);
                    continue;
                }
                Part::Last(kind) if kind == FileType::Directory || node.layers.is_empty() => {
                    node.kind = kind;
                    node.layers.push(layer);
                }
                Part::Last(_) | Part::Whiteout => {}
            }
            break;
        }
        Ok(Some(node).filter(|node| !node.layers.is_empty()))
    }

    /// Takes a confined path, and follows no symlink.
    pub fn find(&self, path: &Path) -> Result<Option<Node<'a>>> {
        let mut trail = Vec::new();
        let is_found = self.find_along(&mut trail, path)?.is_some();
        Ok(trail.pop().filter(|_| is_found))
    }

    /// As [`Self::find`], for many paths in order. `trail` keeps what is at each depth of the last,
    /// so that a directory is looked up once, and not again for each one under it.
    pub fn find_along<'t>(
        &self,
        trail: &'t mut Vec<Node<'a>>,
        path: &Path,
    ) -> Result<Option<&'t Node<'a>>> {
        if trail.is_empty() && !self.layers.is_empty() {
            trail.push(self.root());
        }
        let last = trail.last().map_or(Path::new(""), |node| &node.path);
        let shared = last.iter().zip(path).take_while(|(old, new)| old == new).count();
        trail.truncate(1 + shared);
        for name in path.iter().skip(shared) {
            let Some(parent) = trail.last().filter(|it| it.is_directory()) else { return Ok(None) };
            let Some(child) = self.child(parent, name)? else { return Ok(None) };
            trail.push(child);
        }
        Ok(trail.last())
    }

    /// Follows symlinks as a process in the container would.
    pub fn follow(&self, path: &Path) -> Result<Option<Node<'a>>> {
        // What is at each depth of the latest step.
        let mut trail = vec![Some(self.root())];
        let resolved = paths::resolve(path, |step| {
            trail.truncate(step.iter().count());
            let node = match (trail.last(), step.file_name()) {
                (Some(Some(parent)), Some(name)) if parent.is_directory() => {
                    self.child(parent, name)?
                }
                _ => None,
            };
            let symlink = node.as_ref().filter(|node| node.kind == FileType::Symlink);
            let target = symlink.map(|symlink| self.link_target(symlink)).transpose();
            trail.push(node);
            target
        })?;
        self.find(&resolved.ok_or(Errno::LOOP).context("follow the image's", path)?)
    }

    /// Those that its layers have, of which some may be hidden.
    pub fn names(&self, directory: &Node<'a>) -> Result<BTreeSet<OsString>> {
        let mut names = BTreeSet::new();
        for layer in &directory.layers {
            list(layer, &directory.path, &mut names)
                .context("list", layer.join(&directory.path))?;
        }
        Ok(names)
    }

    /// Opens its topmost part.
    pub fn open(&self, node: &Node<'a>, flags: OFlags) -> Result<OwnedFd> {
        let layer = node.layers.first().ok_or(Errno::NOENT).context("open", &node.path)?;
        open(layer, &node.path, flags).context("open", layer.join(&node.path))
    }

    pub fn link_target(&self, symlink: &Node<'a>) -> Result<PathBuf> {
        paths::link_target(&self.open(symlink, OFlags::PATH)?).context("read", &symlink.path)
    }
}

fn open(layer: &Path, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    paths::open(&paths::open_root(layer)?, path, flags)
}

fn part(layer: &Path, path: &Path) -> Result<Part, Errno> {
    Ok(match paths::look(&paths::open_root(layer)?, path)? {
        None => Part::Absent,
        Some((handle, FileType::Directory)) if !overlay::is_opaque(&handle)? => {
            Part::MergedDirectory
        }
        Some((handle, _)) if overlay::is_whiteout(&fs::fstat(&handle)?) => Part::Whiteout,
        Some((_, kind)) => Part::Last(kind),
    })
}

fn list(layer: &Path, path: &Path, names: &mut BTreeSet<OsString>) -> Result<(), Errno> {
    for entry in Dir::new(open(layer, path, OFlags::RDONLY | OFlags::DIRECTORY)?)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => _ = names.insert(OsStr::from_bytes(name).to_owned()),
        }
    }
    Ok(())
}
