//! The bodies of requests and answers, apart from the job itself.
//!
//! They hold the fields that mean something here, and those that Nomad's clients cannot do without.
//! A time is Unix nanoseconds where it is an `i64`, and RFC 3339 where it is a [`Time`].

#[macro_use]
mod declare;

mod acl;
mod allocation;
mod catalog;
mod cluster;
pub(crate) mod codec;
mod deployment;
mod evaluation;
mod events;
mod host_volume;
mod insight;
mod jobs;
mod maintenance;
mod metrics;
mod node;
mod plan;
mod plugin;
mod stats;
mod storage;
mod streams;
mod variable;
mod versions;
mod volume;
mod why;

pub use acl::*;
pub use allocation::*;
pub use catalog::*;
pub use cluster::*;
pub use deployment::*;
pub use evaluation::*;
pub use events::*;
pub use host_volume::*;
pub use insight::*;
pub use jobs::*;
pub use maintenance::*;
pub use metrics::*;
pub use node::*;
pub use plan::*;
pub use plugin::*;
pub use stats::*;
pub use storage::*;
pub use streams::*;
pub use variable::*;
pub use versions::*;
pub use volume::*;
pub use why::*;

/// Carries secrets where a request has no body, as `key=value,key=value`.
pub const SECRETS_HEADER: &str = "X-Nomad-CSI-Secrets";

/// What an answer has in place of a secret, such as a volume's mount flags.
pub const REDACTED: &str = "[REDACTED]";

/// Unset is null: Nomad's CLI cannot read an empty string as a time.
pub type Time = Option<jiff::Timestamp>;
