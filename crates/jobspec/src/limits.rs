//! The bounds on what is read, since the server reads files from anyone who can reach it.

/// The largest file. Four times what the store accepts as one job, which leaves room for comments.
pub const MAX_FILE_BYTES: usize = 4 << 20;

/// How deep blocks, expressions and values nest. Real files stay under 15; this many levels fit a
/// 2 MiB stack in a debug build.
pub const MAX_NESTING: usize = 64;

/// The most errors shown at once. More would scroll the first one away.
pub(crate) const MAX_DIAGNOSTICS: usize = 20;
