//! What Tentpeg needs of the kernel. This is the only crate with `unsafe` code, and has it only for
//! what rustix does not wrap, or cannot make safe. It needs Linux 5.6 or later.
//!
//! Everything here is synchronous. A function is one idempotent effect or one observation, and an
//! observation that fails is an error, never "absent".
//!
//! | For | See |
//! |---|---|
//! | Limiting, watching and killing a task | [`cgroup`] |
//! | Starting and supervising processes | [`process`], [`PidFd`], [`reception`], [`lookup_user`] |
//! | Volumes | [`mount`], [`LoopDevice`], [`file_system`], [`Freeze`] |
//! | Tasks' secrets | [`vault`] |
//! | Files that a task has had, or that may hang | [`remove_tree`], [`apart()`], [`files`] |
//! | Files that must outlast a power cut | [`durable`] |
//! | Files of certificates and keys | [`pem`] |
//! | Time, and what runs out | [`uptime`], [`Alarm`], [`Lease`] |

#![allow(unsafe_code)]

mod alarm;
mod apart;
mod byte_lock;
pub mod cgroup;
mod clock;
pub mod durable;
mod error;
pub mod file_system;
pub mod files;
mod freeze;
mod host_name;
mod ioctl;
mod lease;
mod lock;
mod loop_device;
pub mod mount;
pub mod pem;
pub mod process;
pub mod reception;
mod shared_words;
mod tree;
mod user;
pub mod vault;

pub use alarm::Alarm;
pub use apart::apart;
pub use byte_lock::ByteLock;
pub use clock::{boot_id, is_clock_synchronised, now, uptime};
pub use error::{Context, Error, Result};
pub use freeze::{Freeze, Thawed, thaw_file_system};
pub use host_name::host_name;
pub use lease::{Lease, Term};
pub use lock::{lock_patiently, lock_within};
pub use loop_device::{LoopDevice, LoopNumber};
pub use mount::{MountWatch, path_from_here};
pub use process::open_files::{original_open_files_limit, raise_open_files_limit};
pub use process::pidfd::PidFd;
pub use process::signal::kernel_signal;
pub use process::stat::{has_executed, parent_of};
pub use shared_words::SharedWords;
pub use tree::{RemoveTreeError, remove_tree};
pub use user::{Credentials, User, UserError, is_root, lookup_user};
