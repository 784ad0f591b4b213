//! Pure: the cluster's state machine.
//!
//! A [`Core`] is fed commands, node messages and the time. It answers with an [`Output`]. Its shell
//! commits the output's batches, in order, and only then publishes the [`State`], sends the
//! messages and answers the commands. The core runs ahead meanwhile, so a shell that fails to
//! commit must drop it and start again from the store.
//!
//! | Module | Its job |
//! |---|---|
//! | `command` | What can be asked, and the answers |
//! | `admit`, `limits` | What is refused before anything is stored |
//! | `core` | The decisions, and all that only a leader remembers. Each module is one part of [`Core`]. |
//! | `journal` | The core's only way to write: it changes the state, and fills the batches |
//! | `state` | The records and their indexes, and every read of them |
//! | `stored` | The records' keys and values in a store |
//! | `plan` | A registration tried on a copy of the state |

mod admit;
mod command;
mod config;
mod core;
mod journal;
mod limits;
mod plan;
mod state;
mod stored;

pub use command::*;
pub use config::*;
pub use plan::*;
pub use state::{
    About, Cause, Concern, GroupSummary, InstanceView, JobStatus, JobView, Kind, PluginView,
    PoolView, ProviderView, Release, ReservationView, Severity, State, Subject,
};
pub use stored::{
    Batch, LoadError, Loader, MAX_BATCH_BYTES, MAX_BATCH_KEYS, Replica, SEAL_BYTES,
    may_hold_secrets,
};

pub use self::core::{Core, Output};
