//! The node's I/O: inventory, executor and drivers.

mod config;

pub use config::{CapacityOverrides, Config, RawExecConfig};
