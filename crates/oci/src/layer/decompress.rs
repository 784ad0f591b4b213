//! Tells a stream's compression by its first bytes, because media types are often wrong.

use std::io::{self, BufReader, Cursor, Read};

use flate2::bufread::MultiGzDecoder;

use super::BUFFER_BYTES;

/// The longest signature is bzip2's.
const SIGNATURE_BYTES: u64 = 10;
/// 128 MiB, the most that `zstd` itself accepts unless told otherwise.
const ZSTD_WINDOW_LOG: u32 = 27;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// Also returns the bytes that it took from `source`.
    pub fn sniff(source: impl Read) -> io::Result<(Self, Vec<u8>)> {
        let mut start = Vec::new();
        source.take(SIGNATURE_BYTES).read_to_end(&mut start)?;
        let unsupported = |name| {
            io::Error::other(format!("it is compressed with {name}, and not with gzip or zstd"))
        };
        let compression = match start[..] {
            [0x1f, 0x8b, 0x08, ..] => Self::Gzip,
            // The second is a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => return Err(unsupported("xz")),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y'] => {
                return Err(unsupported("bzip2"));
            }
            _ => Self::None,
        };
        Ok((compression, start))
    }
}

/// The stream's content, through all its gzip members or zstd frames.
pub fn sniffed<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (compression, start) = Compression::sniff(&mut source)?;
    let whole = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(source));
    Ok(match compression {
        Compression::None => Box::new(whole),
        Compression::Gzip => Box::new(MultiGzDecoder::new(whole)),
        Compression::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(whole)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
    })
}
