//! The built-in CSI plugin.

mod config;

pub use config::{BadDisk, Config, DiskConfig};
