//! The node's I/O: inventory, executor and drivers.

pub mod calls;
mod config;
pub mod environment;
pub mod fingerprint;
mod procfs;
pub mod task_dirs;

pub use config::{CapacityOverrides, Config, RawExecConfig};
