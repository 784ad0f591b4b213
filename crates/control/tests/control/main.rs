//! The core's rules, each shown through its public API on a small cluster.

#![allow(clippy::unwrap_used, reason = "clippy does not count a test's helpers as tests")]

mod cluster;
mod collection;
mod fixtures;
mod invariants;
mod jobs;
mod nodes;
mod placement;
mod random;
mod rescheduling;
mod storage;
