//! What Tentpeg needs of the kernel: cgroups, pidfds, processes, users and clocks. This is the only
//! crate with `unsafe` code. It needs Linux 5.6 or later.
//!
//! Everything here is synchronous. A function is one idempotent effect or one observation, and an
//! observation that fails is an error, never "absent".

#![allow(unsafe_code)]

mod alarm;
mod apart;
mod byte_lock;
pub mod cgroup;
mod clock;
mod error;
pub mod file_system;
pub mod files;
mod freeze;
mod ioctl;
mod lease;
mod loop_device;
mod loop_numbers;
pub mod mount;
mod mount_watch;
mod mountinfo;
mod open_files;
mod other_namespace;
mod pidfd;
pub mod process;
pub mod reception;
mod shared_words;
mod signal;
mod stat;
mod tree;
mod user;
pub mod vault;

pub use alarm::Alarm;
pub use apart::apart;
pub use byte_lock::ByteLock;
pub use clock::{boot_id, is_clock_synchronised, now, uptime};
pub use error::{Context, Error, Result};
pub use freeze::{Freeze, Thawed, thaw_file_system};
pub use lease::{Lease, Term};
pub use loop_device::LoopDevice;
pub use loop_numbers::LoopNumber;
pub use mount_watch::MountWatch;
pub use open_files::{original_open_files_limit, raise_open_files_limit};
pub use other_namespace::path_from_here;
pub use pidfd::PidFd;
pub use shared_words::SharedWords;
pub use signal::kernel_signal;
pub use stat::{has_executed, parent_of};
pub use tree::{RemoveTreeError, remove_tree};
pub use user::{Credentials, User, UserError, is_root, lookup_user};
