//! Real keepers with real tasks, each test in its own namespaces and cgroups.
#![allow(clippy::unwrap_used)]

mod containers;
mod crashes;
mod endings;
mod leases;
mod logs;
mod networks;
mod node;
mod requests;
mod starts;
mod subpaths;
mod tokens;
mod volume_loss;
mod volume_users;
mod volumes;
