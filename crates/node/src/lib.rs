//! The node's I/O: everything between the `reconcile` planner and the real host.
//!
//! | Runs as | What | Talks through |
//! |---|---|---|
//! | one task | the loop, in `planner` | takes events and the server's link; hands out steps and writes |
//! | worker threads | each step, in `host` | answers with an event |
//! | a task for each step of a volume or plugin | the call, in `storage` | answers with an event |
//! | a task for each run of a check | the check, in `checks` | answers with an event |
//! | one thread | the ledger's writes | answers with an event |
//! | a task for each keeper, and one for all directories | waiting for an end | sends a hint to look again |
//! | a task for each call | logs, files, exec and the like, in `calls` | asks the planner, then the host |
//!
//! The loop does no I/O, so nothing on the host can hold up a heartbeat.

mod abandonment;
#[cfg(feature = "bare-host")]
mod bare_host;
mod calls;
mod checks;
mod chronicle;
mod config;
#[cfg(feature = "crash-points")]
pub mod crash;
mod environment;
mod ephemeral;
mod executor;
mod fingerprint;
mod host;
mod identity;
mod images;
mod lanes;
mod layout;
mod leases;
mod ledger;
mod lifetime;
mod networks;
mod notes;
mod planner;
mod polled;
pub mod probes;
mod procfs;
mod reload;
mod retention;
mod runtime;
mod secrets;
mod storage;
mod task_api;
mod task_dirs;
mod task_files;
mod templates;
mod unattended;

pub use artifact::{Config as ArtifactConfig, FETCHER_ARG, Opening, run_fetcher};
#[cfg(feature = "bare-host")]
pub use bare_host::BareHost;
pub use calls::Handle;
pub use calls::vitals::{AllocVitals, TaskVitals, Vitals};
pub use chronicle::TaskCounts;
pub use config::*;
pub use fingerprint::{HostAddress, host_addresses};
pub use keeper::{SPAWNER_ARG, run_spawner};
pub use lifetime::{Leftovers, Node, StartError};
pub use reload::Reload;
pub use task_api::TaskConnection;
pub use unattended::{Unattended, has_agent};
