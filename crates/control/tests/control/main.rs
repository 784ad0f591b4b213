//! The core's rules, each shown through its public API on a small cluster.

#![allow(clippy::unwrap_used, reason = "clippy does not count a test's helpers as tests")]

mod acl;
mod canaries;
mod catalog;
mod claims;
mod cluster;
mod collection;
mod deploying;
mod deployments;
mod dialects;
mod disconnect;
mod drains;
mod fixtures;
mod heritage;
mod holds;
mod invariants;
mod jobs;
mod launches;
mod maintenance;
mod networks;
mod nodes;
mod operations;
mod placement;
mod plugins;
mod pool_jobs;
mod preemption;
mod profiles;
mod random;
mod random_deployments;
mod random_maintenance;
mod random_pools;
mod random_volumes;
mod rejoins;
mod rescheduling;
mod reservations;
mod restores;
mod rounds;
mod site;
mod storage;
mod strays;
mod ties;
mod turns;
mod variables;
mod versions;
mod volumes;
