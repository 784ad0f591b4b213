//! The built-in CSI plugin, `local`. A volume is an image file on a loop device, so that its size is
//! enforced. `docs/reference/local-disk.md` has the layout of a disk, and the limits.
//!
//! The process holds nothing that a volume needs. What exists, and which node has it, is in the
//! manifests. What is mounted is in the kernel. So it can be killed at any instant, and every call
//! goes on from whatever it finds.
//!
//! | Lock | Held by | Keeps apart |
//! |---|---|---|
//! | A name's byte in the disk's lock file | A call | Calls on one volume, in any process |
//! | The first byte of that file | A call, briefly | Reservations of space |
//! | `flock` on an image | Its loop device, or a program. A guard can let go of it | Users of the data |

mod authority;
mod config;
mod controller;
mod device;
mod disk;
mod error;
mod guard;
mod id;
mod item;
mod manifest;
mod mount_flags;
mod node;
mod patience;
mod pause;
mod plugin;
mod programs;
mod request;
mod serve;
mod service;
mod stored;

pub use config::{BadDisk, Config, DiskConfig};
pub use guard::run_guard;
pub use programs::missing_programs;
pub use serve::{ServeError, serve};
pub use volume::guard::GUARD_ARG;
