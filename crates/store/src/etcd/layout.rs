//! Which keys lie under the prefix.
//!
//! | Key | Value |
//! |---|---|
//! | `header` | A [`Header`](super::header::Header), which every commit rewrites. |
//! | `data/SPACE/KEY` | The store's contents, in the one of two spaces that the header names. |
//! | `seats/LEASE` | A server's record, which goes with its lease. The oldest seat leads. |

use std::ops::Range;
use std::path::PathBuf;

use super::error::Error;

#[derive(Clone, Debug)]
pub(super) struct Layout {
    prefix: String,
    /// For the message about damage.
    witness: PathBuf,
}

impl Layout {
    pub fn new(prefix: &str, witness: PathBuf) -> Self {
        Self { prefix: format!("{}/", prefix.strip_suffix('/').unwrap_or(prefix)), witness }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn everything(&self) -> Range<Vec<u8>> {
        under(self.prefix.clone())
    }

    pub fn header(&self) -> Vec<u8> {
        format!("{}header", self.prefix).into_bytes()
    }

    pub fn spaces(&self) -> Range<Vec<u8>> {
        under(format!("{}data/", self.prefix))
    }

    pub fn space(&self, space: u8) -> Range<Vec<u8>> {
        under(format!("{}data/{space}/", self.prefix))
    }

    pub fn datum(&self, space: u8, key: &str) -> Vec<u8> {
        format!("{}data/{space}/{key}", self.prefix).into_bytes()
    }

    pub fn seats(&self) -> Range<Vec<u8>> {
        under(format!("{}seats/", self.prefix))
    }

    pub fn seat(&self, lease: i64) -> Vec<u8> {
        format!("{}seats/{lease:016x}", self.prefix).into_bytes()
    }

    pub fn damaged(&self, reason: impl ToString) -> Error {
        let Self { prefix, witness } = self.clone();
        Error::Damaged { prefix, witness, reason: reason.to_string() }
    }
}

/// The keys that begin with `directory`, which ends in a slash. The next character is a zero.
fn under(directory: String) -> Range<Vec<u8>> {
    let end = format!("{}0", &directory[..directory.len() - 1]);
    directory.into_bytes()..end.into_bytes()
}
