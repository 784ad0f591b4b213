//! The node's I/O: everything between the `reconcile` planner and the real host.
//!
//! | Runs as | What | Talks through |
//! |---|---|---|
//! | one task | the loop, in `planner` | takes events and the server's link; hands out steps and writes |
//! | the threads of `lanes` | each step, in `host` | answers with an event |
//! | a task for each step of a volume or plugin | the call, in `storage` | answers with an event |
//! | a task for each run of a check | the check, in `checks` | answers with an event |
//! | one thread | the ledger's writes | answers with an event |
//! | a task for each keeper, and one for all directories | waiting for an end | sends a hint to look again |
//! | a task for each call | logs, files, exec and the like, in `calls` | asks the planner, then the host |
//!
//! The loop does no I/O, so nothing on the host can hold up a heartbeat.
//!
//! From the top down, the modules are:
//!
//! | Modules | For |
//! |---|---|
//! | `lifetime`, `reload`, `probes` | Starting, changing and ending a node, and judging a host for one |
//! | `planner`, `executor`, `calls`, `checks`, `chronicle` | The loop, what it sets going, and its log |
//! | `host`, with `templates`, `task_api` and `task_files` | The steps of attempts |
//! | `storage`, `leases`, `images`, `networks`, `secrets`, `ephemeral`, `task_dirs` | Each kind of thing that a task is given |
//! | `config`, `fingerprint`, `records`, `environment` | What the node and its tasks are told, and what it remembers |
//! | `layout`, `files`, `lanes`, and the other small ones | What those all use |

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
mod files;
mod fingerprint;
mod host;
mod images;
mod lanes;
mod layout;
mod leases;
mod lifetime;
mod networks;
mod planner;
mod polled;
pub mod probes;
mod procfs;
mod programs;
mod records;
mod reload;
mod secrets;
mod sighting;
mod storage;
mod task_api;
mod task_dirs;
mod task_files;
mod templates;

use std::sync::{Mutex, MutexGuard, PoisonError};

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
pub use records::unattended::{Unattended, has_agent};
pub use reload::Reload;
pub use task_api::TaskConnection;

/// The crate's locks guard tables that are whole after any one change, so a panic elsewhere spoils none.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
