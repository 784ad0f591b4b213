//! Nomad's job JSON, whole and in Nomad's key spelling.
//!
//! A field is an `Option` where Nomad tells "unset" from zero. Every field reads null and absence
//! as its default.

mod connect;
mod group;
mod policy;
mod service;
mod spec;
mod task;

pub use connect::*;
pub use group::*;
pub use policy::*;
pub use service::*;
pub use spec::*;
pub use task::*;

/// A duration on the wire.
pub type Nanoseconds = i64;
