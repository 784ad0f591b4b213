//! Answers DNS queries from the service catalog.
//!
//! `wire`, `name` and `zone` are pure. `cache` keeps the catalog's findings, `recursion` passes other
//! names on, and `listener` has a task for each socket, query and connection, all bounded.

mod cache;
mod config;
mod listener;
mod name;
mod recursion;
mod resolver;
mod wire;
mod zone;

pub use self::cache::{Findings, Follow};
pub use self::config::{Config, STANDARD_PORT};
pub use self::listener::{BindError, Listener};
pub use self::resolver::Resolver;
pub use self::wire::Transport;

/// Unpredictable, as the id of a query that is passed on must be.
fn random() -> u64 {
    // The low bits of a UUID's second half hold neither its version nor its variant.
    uuid::Uuid::new_v4().as_u64_pair().1
}
