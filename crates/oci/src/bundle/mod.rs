//! What a runtime is told about a container. Only [`root_files`] does I/O.

mod defaults;
pub mod names;
pub mod process;
pub mod root_files;
pub mod seccomp;
mod spec;

pub use defaults::{SYSTEM_MOUNT_POINTS, system_mounts};
pub use spec::*;
