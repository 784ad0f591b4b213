//! Stories that drive the real `tentpeg` binary on the real kernel, each in namespaces of its own.
//!
//! Begin with `basics`, and with `harness`, which all the others are told with.

#![allow(clippy::unwrap_used, reason = "the harness fails a test by panicking")]

mod agents;
mod basics;
mod benchmarks;
mod clients;
mod cluster;
mod containers;
mod crash_matrix;
mod harness;
mod host_contract;
mod install;
mod jobs;
mod manual;
mod pools;
mod power_cuts;
mod recovery;
mod soak;
mod storage;
mod tasks;
mod ui;
mod upgrades;

testplugin::entry_point!();
