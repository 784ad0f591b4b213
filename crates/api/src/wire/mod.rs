//! The bodies of requests and answers, apart from the job itself.
//!
//! They hold the fields that mean something here, and those that Nomad's clients cannot do without.
//! A time is Unix nanoseconds where it is an `i64`, and RFC 3339 where it is a [`Time`].

#[macro_use]
pub(crate) mod declare;

mod allocation;
mod cluster;
mod evaluation;
mod jobs;
mod node;
mod plan;
mod stats;
mod streams;
mod why;

pub use allocation::*;
pub use cluster::*;
pub use evaluation::*;
pub use jobs::*;
pub use node::*;
pub use plan::*;
pub use stats::*;
pub use streams::*;
pub use why::*;

/// Unset is null: Nomad's CLI cannot read an empty string as a time.
pub type Time = Option<jiff::Timestamp>;
