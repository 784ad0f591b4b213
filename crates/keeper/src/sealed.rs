//! The stored form of every record: lines of `VERSION CRC32 JSON`.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: &str = "1";

/// Why a file that could be read cannot be believed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("it is empty or cut short")]
    Truncated,
    #[error("its checksum does not match")]
    Checksum,
    #[error("it has format {version:?}, and this Tentpeg reads format {VERSION}")]
    Version { version: String },
    #[error("it does not hold what it should")]
    Content,
}

pub(crate) fn seal(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_string(value)?;
    Ok(format!("{VERSION} {} {json}\n", checksum(json.as_bytes())).into_bytes())
}

/// Reads one line, its newline included.
pub(crate) fn unseal<T: DeserializeOwned>(line: &[u8]) -> Result<T, Damage> {
    let line = line.strip_suffix(b"\n").ok_or(Damage::Truncated)?;
    let mut fields = line.splitn(3, |byte| *byte == b' ');
    let (Some(version), Some(sum), Some(json)) = (fields.next(), fields.next(), fields.next())
    else {
        return Err(Damage::Checksum);
    };
    if sum != checksum(json).as_bytes() {
        return Err(Damage::Checksum);
    }
    if version != VERSION.as_bytes() {
        return Err(Damage::Version { version: String::from_utf8_lossy(version).into_owned() });
    }
    serde_json::from_slice(json).map_err(|_| Damage::Content)
}

/// Has the CPU asked, once, what the checksum may use. A virtual one is slow to answer.
pub(crate) fn warm_up() {
    std::hint::black_box(crc32fast::Hasher::new());
}

fn checksum(json: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(json))
}
