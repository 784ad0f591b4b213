//! The limit on open files: high for Tentpeg, and as it was found for tasks, since programs that
//! use `select` break on large descriptors.

use std::io;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises this process's soft limit to its hard limit, and returns that.
pub fn raise_open_files_limit() -> io::Result<u64> {
    original_open_files_limit();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    Ok(maximum.unwrap_or(u64::MAX))
}

/// The soft limit from before [`raise_open_files_limit`].
pub fn original_open_files_limit() -> u64 {
    static ORIGINAL: OnceLock<u64> = OnceLock::new();
    *ORIGINAL.get_or_init(|| getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX))
}
