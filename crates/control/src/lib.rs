//! Pure: the cluster's state machine.
//!
//! A [`Core`] is fed commands, node messages and the time. It answers with an [`Output`]. Its shell
//! commits the output's batches, in order, and only then publishes the [`State`], sends the
//! messages and answers the commands. The core runs ahead meanwhile, so a shell that fails to
//! commit must drop it and start again from the store.

mod acl_command;
mod admit;
mod admit_profile;
mod admit_volume;
mod command;
mod config;
mod core;
mod job_command;
mod journal;
mod limits;
mod maintenance_command;
mod plan;
mod state;
mod stored;
mod variable_command;

pub use acl_command::*;
pub use command::*;
pub use config::*;
pub use job_command::*;
pub use maintenance_command::*;
pub use plan::*;
pub use state::{
    About, Cause, Concern, GroupSummary, InstanceView, JobStatus, JobView, Kind, PluginView,
    PoolView, ProviderView, Release, ReservationView, Severity, State, Subject,
};
pub use stored::{
    Batch, LoadError, Loader, MAX_BATCH_BYTES, MAX_BATCH_KEYS, Replica, SEAL_BYTES,
    may_hold_secrets,
};
pub use variable_command::*;

pub use self::core::{Core, Output};
