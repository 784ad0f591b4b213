//! Layers: from a tar stream to a directory that overlayfs can use, and reading files back.
//!
//! An archive is untrusted. Its paths and symlinks are resolved here, as if the layer were the root,
//! and the kernel is then given only paths that it must walk beneath the layer with no symlink.
//!
//! As under Docker, a layer is unpacked apart from those below it. So a hard link to a file of a
//! lower layer is refused, and a directory that the archive implies hides a lower symlink.

mod attributes;
pub(crate) mod decompress;
pub(crate) mod entries;
mod error;
pub(crate) mod limits;
mod opaque;
mod overlay;
pub(crate) mod paths;
pub(crate) mod stack;
mod tree;

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};

pub(crate) use attributes::Attributes;
use entries::Entries;
pub use error::Error;
use error::Failure;
pub(crate) use error::Source;
use stack::{Node, Stack};
use tree::{Tree, Unsettled};

use crate::digest::Hasher;

/// Large enough that system calls cost little beside decompression.
pub(crate) const BUFFER_BYTES: usize = 128 << 10;

/// Unpacks a tar stream, plain or compressed with gzip or zstd, into an empty directory.
///
/// It reads `source` to its end. It syncs nothing, and after an error the directory holds a part.
pub fn unpack(source: impl Read, directory: &Path) -> Result<Unpacked, Error> {
    let tar = decompress::sniffed(Source(source)).map_err(Error::reading)?;
    let mut tar = Measured { tar, hash: Hasher::sha256(), size: 0 };
    let mut entries =
        Entries::new(BufReader::with_capacity(BUFFER_BYTES, &mut tar), limits::ENTRIES);
    let mut tree = Tree::new(directory)?;
    while let Some(entry) = entries.next_entry().map_err(Error::reading)? {
        let name = entry.path.clone();
        tree.add(entry, &mut entries).map_err(|failure| failure.at(directory, &name))?;
    }
    // The digest covers what follows the last entry, and a compressor's checksum comes last.
    io::copy(&mut tar, &mut io::sink()).map_err(Error::reading)?;
    let unsettled = tree.finish()?;
    Ok(Unpacked { diff_id: tar.hash.finish().to_string(), size: tar.size, unsettled })
}

#[derive(Debug)]
pub struct Unpacked {
    /// The digest of the uncompressed archive, as `sha256:HEX`.
    pub diff_id: String,
    /// Of the uncompressed archive, in bytes.
    pub size: u64,
    unsettled: Unsettled,
}

impl Unpacked {
    /// Whether the directory is already right on top of any layers. If not, it is right only on
    /// those that [`Self::rest_on`] is given.
    pub fn stands_alone(&self) -> bool {
        self.unsettled.implied.is_empty() && !self.unsettled.hides_all
    }

    /// Finishes the layer in `directory` with what only the layers below can tell, the lowest first.
    pub fn rest_on(&self, directory: &Path, lower: &[PathBuf]) -> Result<(), Error> {
        let settle = |path: &Path, result: Result<(), Failure>| {
            result.map_err(|failure| failure.at(directory, path))
        };
        let lower = Stack::new(lower);
        if self.unsettled.hides_all {
            settle(Path::new(""), hide_all(directory, &lower))?;
        }
        let (mut implied, mut trail) = (self.unsettled.implied.iter(), Vec::new());
        implied.try_for_each(|path| settle(path, inherit(directory, path, &lower, &mut trail)))
    }
}

/// Overlayfs takes no notice of an opaque mark on a layer's root, so each name is hidden by itself.
fn hide_all(directory: &Path, lower: &Stack<'_>) -> Result<(), Failure> {
    let root = paths::open_root(directory)?;
    lower.names(&lower.root())?.iter().try_for_each(|name| Ok(overlay::hide(&root, name)?))
}

/// A merged directory shows the attributes of its topmost part. Without this, an archive with
/// `tmp/x` and no `tmp/` would make `/tmp` unwritable.
fn inherit<'a>(
    directory: &Path,
    path: &Path,
    lower: &Stack<'a>,
    trail: &mut Vec<Node<'a>>,
) -> Result<(), Failure> {
    let below = lower.find_along(trail, path)?;
    let Some(below) = below.filter(|node| node.is_directory()) else { return Ok(()) };
    let attributes = Attributes::of(&lower.open(below, OFlags::PATH)?)?;
    let implied = paths::open_directory(&paths::open_root(directory)?, path)?;
    Ok(attributes.apply(&implied, FileType::Directory)?)
}

/// Hashes, counts and limits what is read.
struct Measured<R> {
    tar: R,
    hash: Hasher,
    size: u64,
}

impl<R: Read> Read for Measured<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.tar.read(buffer)?;
        self.hash.update(&buffer[..count]);
        self.size += count as u64;
        limits::EXPANDED_BYTES.check(self.size)?;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_refused_at_its_first_byte_past_the_limit() {
        let size = (256 << 30) - 2;
        let mut tar = Measured { tar: io::repeat(0), hash: Hasher::sha256(), size };
        tar.read_exact(&mut [0; 2]).unwrap();
        let error = Error::reading(tar.read_exact(&mut [0]).unwrap_err());
        assert!(matches!(error, Error::TooLarge(_)), "{error}");
    }
}
