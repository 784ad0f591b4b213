//! Reads a disk into parcels, in the order of its paths. It holds no descriptor between two.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use linux::Context;
use linux::files::path_of;
use model::AllocId;
use model::call::Data;
use model::disk::{Bookmark, Parcel, Piece};
use rustix::fs::{OFlags, SeekFrom};
use rustix::io::Errno;

use super::{Error, Estate, beneath, invalid, open_root, path_from};

const PARCEL_BYTES: usize = 1 << 20;
/// What a piece takes besides its path and its bytes.
const PIECE_BYTES: usize = 128;

#[derive(Clone)]
pub(crate) struct Packer {
    alloc: AllocId,
    root: PathBuf,
    /// The next is last.
    ahead: Vec<(PathBuf, Chore)>,
    /// The first path of each inode that has several. Subvolumes repeat each other's numbers.
    originals: HashMap<(u64, u64), PathBuf>,
    /// What the other side has already. Directories are sent all the same, since adding to one spoils
    /// its time.
    reached: (PathBuf, u64),
    pieces: Vec<(Data, Piece)>,
    bytes: usize,
}

#[derive(Clone)]
enum Chore {
    /// The directory that a part is in.
    Holder,
    Look,
    Read {
        offset: u64,
    },
    Finish(Piece),
}

impl Packer {
    pub fn new(estate: &Estate, resume: Option<Bookmark>) -> Result<Self, Error> {
        let chores = |part: PathBuf| {
            let holder = part.parent().unwrap_or(&part).to_owned();
            [(part, Chore::Look), (holder, Chore::Holder)]
        };
        let resume = resume.filter(|bookmark| bookmark.of == estate.alloc);
        Ok(Self {
            alloc: estate.alloc,
            root: estate.directory(),
            ahead: estate.gather()?.into_iter().rev().flat_map(chores).collect(),
            originals: HashMap::new(),
            reached: resume
                .map(|it| (path_from(&it.path).to_owned(), it.offset))
                .unwrap_or_default(),
            pieces: Vec::new(),
            bytes: 0,
        })
    }

    pub fn pack(&mut self) -> Result<Parcel, Error> {
        let root = open_root(&self.root).context("open", &self.root)?;
        self.bytes = 0;
        while self.bytes < PARCEL_BYTES
            && let Some((path, chore)) = self.ahead.pop()
        {
            let done = match chore {
                Chore::Holder => Ok(Some(Piece::Directory)),
                Chore::Look => self.look(&root, &path),
                Chore::Read { offset } => self.read(&root, &path, offset),
                Chore::Finish(attributes) => Ok(Some(attributes)),
            };
            self.bytes += PIECE_BYTES + path.as_os_str().len();
            self.pieces.extend(done.context("read", &path)?.map(|piece| (data(&path), piece)));
        }
        let (path, offset) = &self.reached;
        let bookmark = Bookmark { of: self.alloc, path: data(path), offset: *offset };
        let next = (!self.ahead.is_empty()).then_some(bookmark);
        Ok(Parcel { pieces: std::mem::take(&mut self.pieces), next })
    }

    /// Mounts, sockets and devices are left behind.
    fn look(&mut self, root: &OwnedFd, path: &Path) -> io::Result<Option<Piece>> {
        let handle = match beneath(root, path, OFlags::PATH) {
            Err(Errno::XDEV) => return Ok(None),
            handle => File::from(handle?),
        };
        let found = handle.metadata()?;
        let kind = found.file_type();
        if kind.is_dir() {
            return self.enter(&handle, path, &found).map(Some);
        }
        if !(kind.is_file() || kind.is_symlink() || kind.is_fifo()) {
            return Ok(None);
        }
        let inode = (found.dev(), found.ino());
        let original =
            (found.nlink() > 1).then(|| self.originals.entry(inode).or_insert(path.into()));
        let original = original.filter(|first| *first != path).map(|first| data(first));
        if path < self.reached.0 {
            return Ok(None);
        }
        if path > self.reached.0 {
            self.reached = (path.to_owned(), 0);
        }
        if let Some(original) = original {
            return Ok(Some(Piece::HardLink { original }));
        }
        self.ahead.push((path.to_owned(), Chore::Finish(attributes(&found)?)));
        Ok(if kind.is_file() {
            let offset = self.reached.1;
            self.ahead.push((path.to_owned(), Chore::Read { offset }));
            (offset == 0).then_some(Piece::File { size: found.len() })
        } else if kind.is_symlink() {
            let target = Data(rustix::fs::readlinkat(&handle, "", [])?.into_bytes());
            self.bytes += target.0.len();
            Some(Piece::Symlink { target })
        } else {
            Some(Piece::Fifo)
        })
    }

    fn enter(&mut self, handle: &File, path: &Path, found: &Metadata) -> io::Result<Piece> {
        let names = fs::read_dir(path_of(handle))?.map(|entry| entry.map(|it| it.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        self.ahead.push((path.to_owned(), Chore::Finish(attributes(found)?)));
        self.ahead.extend(names.into_iter().rev().map(|name| (path.join(name), Chore::Look)));
        Ok(Piece::Directory)
    }

    /// The next bytes that are no hole.
    fn read(&mut self, root: &OwnedFd, path: &Path, offset: u64) -> io::Result<Option<Piece>> {
        let file = File::from(beneath(root, path, OFlags::RDONLY | OFlags::NONBLOCK)?);
        if !file.metadata()?.is_file() {
            return Err(invalid("it has changed"));
        }
        let offset = match rustix::fs::seek(&file, SeekFrom::Data(offset)) {
            Err(Errno::NXIO) => return Ok(None),
            start => start?,
        };
        let length = rustix::fs::seek(&file, SeekFrom::Hole(offset))?.saturating_sub(offset);
        let mut bytes = vec![0; length.min(PARCEL_BYTES as u64) as usize];
        file.read_exact_at(&mut bytes, offset)?;
        self.bytes += bytes.len();
        self.reached.1 = offset + bytes.len() as u64;
        self.ahead.push((path.to_owned(), Chore::Read { offset: self.reached.1 }));
        Ok(Some(Piece::Bytes { offset, data: Data(bytes) }))
    }
}

fn attributes(found: &Metadata) -> io::Result<Piece> {
    let (uid, gid, mode) = (found.uid(), found.gid(), found.mode() & 0o7777);
    Ok(Piece::Attributes { uid, gid, mode, modified_at: found.modified()?.into() })
}

fn data(path: &Path) -> Data {
    Data(path.as_os_str().as_bytes().to_vec())
}
