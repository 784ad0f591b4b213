//! Both clients, against the strict plugins and the real rclone, on the real kernel.

#![allow(clippy::unwrap_used, reason = "the harness fails a test by panicking")]

mod csi;
mod csi_faults;
mod discovery;
mod docker;
mod harness;
mod rclone;
mod strictness;
mod transports;

testplugin::entry_point!();
