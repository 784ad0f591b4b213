//! The files of a tar archive, found by name and read in place.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::Error;
use crate::layer::decompress::{self, Compression};
use crate::layer::entries::{self, Entries, Kind};
use crate::layer::limits::{self, Limit};
use crate::layer::{self, BUFFER_BYTES, Source, paths};

/// `docker save` writes at most four for a layer.
const ENTRIES: Limit = Limit::new(16_384, "entries");
const DOCUMENT_BYTES: Limit = Limit::new(8 << 20, "bytes");

/// A file in an archive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Member {
    offset: u64,
    pub size: u64,
}

pub struct Members {
    tar: File,
    files: HashMap<PathBuf, Member>,
    /// `docker save` stores a repeated layer as a link.
    links: HashMap<PathBuf, PathBuf>,
}

impl Members {
    pub fn index(file: File, scratch: &Path, may_go_on: &dyn Fn() -> bool) -> Result<Self, Error> {
        if !file.metadata().map_err(layer::Error::Source)?.is_file() {
            return Err(Error::NotAFile);
        }
        let (compression, _) = Compression::sniff(whole(&file)).map_err(layer::Error::reading)?;
        let tar = match compression {
            Compression::None => file,
            _ => expand(&file, scratch, may_go_on)?,
        };
        let length = tar.metadata().map_err(layer::Error::Source)?.len();
        let mut members = Self { tar, files: HashMap::new(), links: HashMap::new() };
        members.scan(length).map_err(layer::Error::reading)?;
        Ok(members)
    }

    fn scan(&mut self, length: u64) -> io::Result<()> {
        let mut entries = Entries::new(whole(&self.tar), ENTRIES);
        while let Some(entry) = entries.next_entry()? {
            let (offset, size) = entries.seek_past_content()?;
            if offset + size > length {
                return Err(entries::cut_short());
            }
            let Some(path) = paths::confined(&entry.path) else { continue };
            self.files.remove(&path);
            self.links.remove(&path);
            match entry.kind {
                // One with holes cannot be read in place.
                Kind::File(content) if content.size == size => {
                    self.files.insert(path, Member { offset, size });
                }
                Kind::Symlink(target) => _ = self.links.insert(path, target),
                Kind::HardLink(target) => _ = self.links.insert(path, Path::new("/").join(target)),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn find(&self, path: &Path) -> Result<Member, Error> {
        let Ok(resolved) =
            paths::resolve(path, |step| Ok::<_, Infallible>(self.links.get(step).cloned()));
        let member = resolved.and_then(|path| self.files.get(&path).copied());
        member.ok_or_else(|| Error::Missing(path.to_owned()))
    }

    /// The whole of a small file.
    pub fn document(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let member = self.find(path)?;
        DOCUMENT_BYTES.check(member.size).map_err(|why| Error::invalid(path, why))?;
        let mut bytes = Vec::new();
        self.read(member).read_to_end(&mut bytes).map_err(layer::Error::Source)?;
        Ok(bytes)
    }

    pub fn read(&self, member: Member) -> impl Read + Send + '_ {
        At { file: &self.tar, offset: member.offset }.take(member.size)
    }
}

fn expand(compressed: &File, scratch: &Path, may_go_on: &dyn Fn() -> bool) -> Result<File, Error> {
    let writing = |cause| layer::Error::writing(scratch.to_owned(), cause);
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let unnamed = rustix::fs::open(scratch, flags, Mode::RUSR | Mode::WUSR);
    let mut expanded = File::from(unnamed.map_err(|errno| writing(errno.into()))?);
    let mut tar = decompress::sniffed(whole(compressed)).map_err(layer::Error::reading)?;
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut size = 0;
    while may_go_on() {
        let count = tar.read(&mut buffer).map_err(layer::Error::reading)?;
        if count == 0 {
            return Ok(expanded);
        }
        size += count as u64;
        limits::EXPANDED_BYTES.check(size).map_err(layer::Error::reading)?;
        expanded.write_all(&buffer[..count]).map_err(writing)?;
    }
    Err(Error::GivenUp)
}

fn whole(file: &File) -> Source<At<'_>> {
    Source(At { file, offset: 0 })
}

/// A reader with a position of its own, so that several can share a file.
struct At<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for Source<At<'_>> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let At { file, offset } = &mut self.0;
        let reached = match to {
            SeekFrom::Start(start) => Some(start),
            SeekFrom::Current(step) => offset.checked_add_signed(step),
            SeekFrom::End(step) => file.metadata()?.len().checked_add_signed(step),
        };
        *offset = reached.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(*offset)
    }
}
