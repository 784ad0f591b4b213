//! The bounds on what is read, since the server reads files from anyone who can reach it.

use std::time::Duration;

/// The largest file. Twice what the store accepts as one job, which leaves room for comments.
pub const MAX_FILE_BYTES: usize = 2 << 20;

/// The largest ACL policy: about a thousand rules. Each request looks through its token's rules.
pub const MAX_POLICY_BYTES: usize = 64 << 10;

/// How deep blocks, expressions and values nest. Real files stay under 15; this many levels fit a
/// 2 MiB stack in a debug build.
pub const MAX_NESTING: usize = 64;

/// The objects, lists and items of lists in a file of JSON or HCL1, as in a request's body. Three
/// bytes can stand for a task of over a kilobyte, so a limit on bytes alone does not bound memory.
pub(crate) const MAX_PARTS: usize = 100_000;

/// The memory that one value may take, counting shared parts each time that they appear. It holds
/// several of the largest files.
pub(crate) const MAX_VALUE_BYTES: usize = 16 << 20;

/// The memory that the finished job may take: some thousands of tasks.
pub(crate) const MAX_JOB_BYTES: usize = 32 << 20;

/// The bytes that evaluation may read and make in all, which also bounds its memory.
pub(crate) const MAX_WORK_BYTES: usize = 128 << 20;

/// What evaluating one expression counts as, so a job gets about two million.
pub(crate) const STEP_BYTES: usize = 64;

/// Stops work whose cost cannot be told beforehand, such as a pathological regular expression.
/// Other work runs out of bytes long before.
pub(crate) const MAX_TIME: Duration = Duration::from_secs(10);

/// The most errors shown at once. More would scroll the first one away.
pub(crate) const MAX_DIAGNOSTICS: usize = 20;
