//! The entries of a tar stream.
//!
//! The `tar` crate decodes a header's fields. Its own reader is not used, because it holds extended
//! headers of any size in memory, breaks a PAX value at a newline, which a file capability can
//! hold, and does not know PAX's sparse files.

mod pax;
mod sparse;

use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{Dev, FileType, Timespec};
use tar::Header;

use super::Attributes;
use super::limits::{self, Limit};
use pax::Records;
pub use sparse::Content;

const BLOCK_BYTES: u64 = 512;

pub struct Entry {
    /// As the archive spells it.
    pub path: PathBuf,
    pub kind: Kind,
    pub attributes: Attributes,
}

pub enum Kind {
    File(Content),
    Directory,
    Symlink(PathBuf),
    HardLink(PathBuf),
    /// A device or a FIFO.
    Special(FileType, Dev),
}

/// Reading from it gives the stored bytes of the latest entry.
pub struct Entries<R> {
    source: R,
    unread: u64,
    padding: u64,
    headers: u64,
    limit: Limit,
}

/// What earlier headers say of the next entry.
#[derive(Default)]
struct Extensions {
    records: Records,
    long_name: Option<Vec<u8>>,
    long_link: Option<Vec<u8>>,
}

impl<R: Read> Entries<R> {
    /// Extended headers count as entries towards `limit`.
    pub fn new(source: R, limit: Limit) -> Self {
        Self { source, unread: 0, padding: 0, headers: 0, limit }
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        let mut pending: Option<Extensions> = None;
        while let Some(header) = self.next_header()? {
            let flag = header.as_old().linkflag[0];
            if !matches!(flag, b'x' | b'L' | b'K' | b'g') {
                return self.entry(&header, &pending.unwrap_or_default()).map(Some);
            }
            let body = self.extension(&header)?;
            match flag {
                b'x' => pending.get_or_insert_default().records = Records::parse(&body)?,
                b'L' => pending.get_or_insert_default().long_name = Some(until_nul(body)),
                b'K' => pending.get_or_insert_default().long_link = Some(until_nul(body)),
                // Docker applies no global header either.
                _ => {}
            }
        }
        if pending.is_some() { Err(cut_short()) } else { Ok(None) }
    }

    /// Some tools write no end marker, and do not pad the last file.
    fn next_header(&mut self) -> io::Result<Option<Header>> {
        if self.unread > 0 {
            io::copy(self, &mut io::sink())?;
        }
        let padding = std::mem::take(&mut self.padding);
        let mut bytes = Vec::with_capacity(2 * BLOCK_BYTES as usize);
        (&mut self.source).take(padding + BLOCK_BYTES).read_to_end(&mut bytes)?;
        let block = bytes.get(padding as usize..).unwrap_or_default();
        if block.iter().all(|byte| *byte == 0) {
            return Ok(None);
        }
        let mut header = Header::new_old();
        *header.as_mut_bytes() = block.try_into().map_err(|_| cut_short())?;
        self.headers += 1;
        self.limit.check(self.headers)?;
        match (has_right_checksum(&header), self.headers) {
            (true, _) => Ok(Some(header)),
            (false, 1) => Err(corrupt("it is not a tar archive")),
            (false, number) => Err(corrupt(format!("header {number} has a wrong checksum"))),
        }
    }

    fn extension(&mut self, header: &Header) -> io::Result<Vec<u8>> {
        self.expect(header.entry_size()?);
        limits::EXTENSION_BYTES.check(self.unread)?;
        let mut body = Vec::new();
        self.read_to_end(&mut body)?;
        Ok(body)
    }

    fn expect(&mut self, size: u64) {
        self.unread = size;
        self.padding = size.wrapping_neg() % BLOCK_BYTES;
    }

    fn entry(&mut self, header: &Header, extensions: &Extensions) -> io::Result<Entry> {
        let Extensions { records, long_name, long_link } = extensions;
        let name = records.get("GNU.sparse.name").or(records.get("path")).or(long_name.as_deref());
        let path = to_path(name.unwrap_or(&header.path_bytes()))?;
        let link = || {
            let link = records.get("linkpath").or(long_link.as_deref());
            to_path(link.unwrap_or(&header.link_name_bytes().unwrap_or_default()))
        };
        // Only a file has content, whatever size another header claims.
        let kind = match header.as_old().linkflag[0] {
            0 if path.as_os_str().as_bytes().ends_with(b"/") => Kind::Directory,
            0 | b'0' | b'7' | b'S' => {
                self.expect(records.number("size")?.map_or_else(|| header.entry_size(), Ok)?);
                limits::EXPANDED_BYTES.check(self.unread)?;
                Kind::File(Content::read(self, header, records)?)
            }
            b'1' => Kind::HardLink(link()?),
            b'2' => Kind::Symlink(link()?),
            b'3' => Kind::Special(FileType::CharacterDevice, device(header)?),
            b'4' => Kind::Special(FileType::BlockDevice, device(header)?),
            b'5' => Kind::Directory,
            b'6' => Kind::Special(FileType::Fifo, 0),
            flag => {
                return Err(corrupt(format!("{path:?} has the unknown type {:?}", flag as char)));
            }
        };
        let attributes =
            attributes(header, records).map_err(|error| corrupt(format!("{path:?}: {error}")))?;
        Ok(Entry { path, kind, attributes })
    }
}

impl<R: Seek> Entries<R> {
    /// Passes over the latest entry's stored bytes, and returns their offset and their count.
    pub fn seek_past_content(&mut self) -> io::Result<(u64, u64)> {
        let (offset, size) = (self.source.stream_position()?, std::mem::take(&mut self.unread));
        self.source.seek(io::SeekFrom::Start(offset + size))?;
        Ok((offset, size))
    }
}

impl<R: Read> Read for Entries<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread == 0 || buffer.is_empty() {
            return Ok(0);
        }
        let count = (&mut self.source).take(self.unread).read(buffer)?;
        self.unread -= count as u64;
        if count == 0 { Err(cut_short()) } else { Ok(count) }
    }
}

fn attributes(header: &Header, records: &Records) -> io::Result<Attributes> {
    let fields = header.as_old();
    let id = |key, field: &[u8], decode: fn(&Header) -> io::Result<u64>| {
        let id = records.number(key)?.map_or_else(|| or_zero(field, decode(header)), Ok)?;
        // To `chown`, the highest means "leave it".
        let valid = u32::try_from(id).ok().filter(|id| *id != u32::MAX);
        valid.ok_or_else(|| corrupt(format!("the {key} {id} is out of range")))
    };
    let modified = match records.time("mtime")? {
        Some(time) => time,
        // A time before 1970 is stored in two's complement.
        None => {
            Timespec { tv_sec: or_zero(&fields.mtime, header.mtime())?.cast_signed(), tv_nsec: 0 }
        }
    };
    Ok(Attributes {
        uid: id("uid", &fields.uid, Header::uid)?,
        gid: id("gid", &fields.gid, Header::gid)?,
        mode: or_zero(&fields.mode, header.mode())?,
        modified,
        extended: records.extended_attributes(),
    })
}

/// A field that is left blank means zero.
fn or_zero<T: Default>(field: &[u8], decoded: io::Result<T>) -> io::Result<T> {
    if field.iter().all(|byte| matches!(byte, 0 | b' ')) { Ok(T::default()) } else { decoded }
}

fn device(header: &Header) -> io::Result<Dev> {
    let numbers = header.device_major()?.zip(header.device_minor()?);
    let (major, minor) = numbers.ok_or_else(|| corrupt("a device has no numbers"))?;
    Ok(rustix::fs::makedev(major, minor))
}

/// The field counts as spaces. Old tools summed signed bytes.
fn has_right_checksum(header: &Header) -> bool {
    let block = header.as_bytes();
    let bytes = || block[..148].iter().chain(&[b' '; 8]).chain(&block[156..]);
    header.cksum().is_ok_and(|stated| {
        stated == bytes().map(|byte| u32::from(*byte)).sum::<u32>()
            || i64::from(stated) == bytes().map(|byte| i64::from(byte.cast_signed())).sum::<i64>()
    })
}

fn until_nul(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len()));
    bytes
}

fn to_path(bytes: &[u8]) -> io::Result<PathBuf> {
    limits::PATH_BYTES.check(bytes.len() as u64)?;
    Ok(OsStr::from_bytes(bytes).into())
}

fn corrupt(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

pub fn cut_short() -> io::Error {
    corrupt("it ends in the middle of an entry")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_is_refused_at_its_first_entry_past_the_limit() {
        let mut header = Header::new_gnu();
        header.set_size(0);
        header.set_cksum();
        let two = header.as_bytes().repeat(2);
        let mut entries = Entries { headers: 3_999_999, ..Entries::new(&two[..], limits::ENTRIES) };
        assert!(entries.next_entry().unwrap().is_some());
        let error = entries.next_entry().err().unwrap();
        assert_eq!(error.to_string(), "it has more than 4000000 entries");
    }
}
