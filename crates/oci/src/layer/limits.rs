//! How much an archive may ask for. Each limit is far beyond what real images use.

use std::io;

pub const EXPANDED_BYTES: Limit = Limit::new(256 << 30, "bytes once decompressed");
pub const ENTRIES: Limit = Limit::new(4_000_000, "entries");
/// The kernel's own limit.
pub const PATH_BYTES: Limit = Limit::new(4095, "bytes in a path");
/// Docker's reader takes no more.
pub const EXTENSION_BYTES: Limit = Limit::new(1 << 20, "bytes in an extended header");
pub const EXTENTS: Limit = Limit::new(1 << 18, "parts in a sparse file");
/// What is kept in memory until a layer's end. It is enough for some 400,000 directories.
pub const REMEMBERED_BYTES: Limit = Limit::new(128 << 20, "bytes of directories and whiteouts");
/// One entry's way through symlinks can take milliseconds, and a small archive can hold millions.
pub const LOOKED_UP_BYTES: Limit = Limit::new(1 << 30, "bytes of paths to look up");

#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("it has more than {most} {of}")]
pub struct Limit {
    pub most: u64,
    of: &'static str,
}

impl Limit {
    pub const fn new(most: u64, of: &'static str) -> Self {
        Self { most, of }
    }

    /// The error holds the limit, so that it is still known after passing through readers.
    pub fn check(self, amount: u64) -> io::Result<()> {
        if amount > self.most { Err(io::Error::other(self)) } else { Ok(()) }
    }
}
