//! Where a file's stored bytes belong, in any of GNU tar's four formats for sparse files.

use std::io::{self, Read};
use std::ops::Range;

use tar::{GnuExtSparseHeader, GnuSparseHeader, Header};

use super::pax::{Records, decimal};
use super::{BLOCK_BYTES, Entries, corrupt};
use crate::layer::limits;

pub struct Content {
    /// With its holes.
    pub size: u64,
    /// The stored bytes fill these, in order.
    pub extents: Vec<Range<u64>>,
}

/// An offset and a length in turn.
type Map = Vec<u64>;

impl Content {
    /// Leaves `entries` at the first stored byte of the file itself.
    pub(super) fn read(
        entries: &mut Entries<impl Read>,
        header: &Header,
        records: &Records,
    ) -> io::Result<Self> {
        let pax_size =
            records.number("GNU.sparse.realsize")?.or(records.number("GNU.sparse.size")?);
        let (size, map) = match pax_size {
            _ if header.entry_type().is_gnu_sparse() => {
                map_in_headers(header, &mut entries.source)?
            }
            Some(size) if records.number("GNU.sparse.major")? == Some(1) => {
                (size, map_in_content(entries)?)
            }
            Some(size) => (size, map_in_records(records).ok_or_else(malformed)?),
            None => (entries.unread, vec![0, entries.unread]),
        };
        let extents = extents(&map, size).ok_or_else(malformed)?;
        let stored: u64 = extents.iter().map(|extent| extent.end - extent.start).sum();
        if stored == entries.unread { Ok(Self { size, extents }) } else { Err(malformed()) }
    }
}

/// `None` unless they are in order, apart and within the file.
fn extents(map: &[u64], size: u64) -> Option<Vec<Range<u64>>> {
    let (pairs, []) = map.as_chunks() else { return None };
    let mut reached = 0;
    let extent = |&[start, length]: &[u64; 2]| {
        reached = start.checked_add(length).filter(|end| start >= reached && *end <= size)?;
        Some(start..reached)
    };
    pairs.iter().map(extent).collect()
}

/// The old format: in the header, and in blocks that follow it.
fn map_in_headers(header: &Header, source: &mut impl Read) -> io::Result<(u64, Map)> {
    let header = header.as_gnu().ok_or_else(malformed)?;
    let mut map = Map::new();
    let mut add = |parts: &[GnuSparseHeader]| {
        for part in parts.iter().filter(|part| !part.is_empty()) {
            map.extend([part.offset()?, part.length()?]);
        }
        limits::EXTENTS.check(map.len() as u64 / 2)
    };
    add(&header.sparse)?;
    let mut continues = header.is_extended();
    while continues {
        let mut block = GnuExtSparseHeader::new();
        source.read_exact(block.as_mut_bytes())?;
        add(block.sparse())?;
        continues = block.is_extended();
    }
    Ok((header.real_size()?, map))
}

/// Format 0.1 has one record with commas, and 0.0 a record for each number.
fn map_in_records(records: &Records) -> Option<Map> {
    if let Some(list) = records.get("GNU.sparse.map") {
        return list.split(|byte| *byte == b',').map(decimal).collect();
    }
    let is_part = |key: &[u8]| matches!(key, b"GNU.sparse.offset" | b"GNU.sparse.numbytes");
    records.iter().filter(|(key, _)| is_part(key)).map(|(_, value)| decimal(value)).collect()
}

/// Format 1.0: a count and then the map, a number to a line, padded to whole blocks.
fn map_in_content(entries: &mut Entries<impl Read>) -> io::Result<Map> {
    let before = entries.unread;
    let count = read_line(entries)?;
    limits::EXTENTS.check(count)?;
    let map = (0..2 * count).map(|_| read_line(entries)).collect::<io::Result<_>>()?;
    let padding = (before - entries.unread).wrapping_neg() % BLOCK_BYTES;
    io::copy(&mut entries.take(padding), &mut io::sink())?;
    Ok(map)
}

fn read_line(content: &mut impl Read) -> io::Result<u64> {
    // The largest number and its newline.
    let mut line = [0; 21];
    for length in 0..line.len() {
        content.read_exact(&mut line[length..=length])?;
        if line[length] == b'\n' {
            return decimal(&line[..length]).ok_or_else(malformed);
        }
    }
    Err(malformed())
}

fn malformed() -> io::Error {
    corrupt("the map of a sparse file is malformed")
}
