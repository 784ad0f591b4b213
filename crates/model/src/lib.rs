//! The words that all of Tentpeg's crates share: ids, jobs, allocations and nodes.
//!
//! These types are also what the store and the RPC carry, as JSON. A field's name is therefore part
//! of a stored format, and a new field needs a default.

mod allocation;
pub mod call;
mod evaluation;
mod ids;
mod job;
mod names;
mod node;
mod placement;
mod policy;
pub mod protocol;
mod resources;
mod signal;
mod task_status;
mod tenancy;
mod time;
pub mod version;

pub use allocation::*;
pub use evaluation::*;
pub use ids::*;
pub use job::*;
pub use names::*;
pub use node::*;
pub use placement::*;
pub use policy::*;
pub use resources::*;
pub use signal::*;
pub use task_status::*;
pub use tenancy::*;
pub use time::*;

/// Tentpeg's own version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The release of Nomad whose job files and API Tentpeg follows.
pub const NOMAD_VERSION: &str = "1.11.3";
