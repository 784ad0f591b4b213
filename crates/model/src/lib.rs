//! The words that all of Tentpeg's crates share: ids, jobs, allocations, nodes and volumes.
//!
//! These types are also what the store and the RPC carry, as JSON. A field's name is therefore part
//! of a stored format, and a new field needs a default.

pub mod acl;
mod allocation;
mod annals;
mod artifact;
pub mod call;
pub mod capability;
mod catalog;
pub mod chain;
mod claim;
mod container;
pub mod controller;
mod deployment;
mod dialect;
mod disconnect;
pub mod disk;
mod drain;
mod driver;
mod evaluation;
mod fixture;
mod identity;
mod ids;
pub mod inquiry;
mod job;
mod launcher;
mod names;
mod network;
mod node;
mod operation;
mod placement;
mod plugin;
mod policy;
mod pool;
mod probation;
mod profile;
pub mod protocol;
mod rejoin;
mod resources;
mod rollout;
mod scaling;
mod scheduler_config;
mod service;
mod setting;
mod signal;
mod small_map;
mod startup;
mod task_path;
mod task_status;
mod template;
mod tenancy;
mod time;
mod timetable;
mod turn;
mod variable;
pub mod version;
mod volume;
mod volume_request;

pub use allocation::*;
pub use annals::*;
pub use artifact::*;
pub use catalog::*;
pub use claim::*;
pub use container::*;
pub use deployment::*;
pub use dialect::*;
pub use disconnect::*;
pub use drain::*;
pub use driver::*;
pub use evaluation::*;
pub use fixture::*;
pub use identity::*;
pub use ids::*;
pub use job::*;
pub use launcher::*;
pub use names::*;
pub use network::*;
pub use node::*;
pub use operation::*;
pub use placement::*;
pub use plugin::*;
pub use policy::*;
pub use pool::*;
pub use probation::*;
pub use profile::*;
pub use rejoin::*;
pub use resources::*;
pub use rollout::*;
pub use scaling::*;
pub use scheduler_config::*;
pub use service::*;
pub use setting::*;
pub use signal::*;
pub use small_map::SmallMap;
pub use startup::*;
pub use task_path::TaskPath;
pub use task_status::*;
pub use template::*;
pub use tenancy::*;
pub use time::*;
pub use timetable::*;
pub use turn::Turns;
pub use variable::*;
pub use volume::*;
pub use volume_request::*;

/// Tentpeg's own version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The release of Nomad whose job files and API Tentpeg follows.
pub const NOMAD_VERSION: &str = "1.11.3";

/// Keeps what a job does not use out of the stored formats.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
