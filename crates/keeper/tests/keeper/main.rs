//! Real keepers with real tasks, each test in its own namespaces and cgroups.
#![allow(clippy::unwrap_used)]

mod crashes;
mod endings;
mod logs;
mod node;
mod requests;
mod starts;
mod tokens;
mod volume_loss;
mod volume_users;
mod volumes;
