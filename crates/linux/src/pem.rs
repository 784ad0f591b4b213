//! The bytes of a file of certificates, or of a key.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Several times a system's whole bundle of authorities.
const MAX_BYTES: u64 = 1 << 20;

/// A parser that is given the file itself keeps a line however long it is. The error names no path.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is over the limit of 1 MiB"));
    }
    Ok(bytes)
}
