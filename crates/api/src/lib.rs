//! Nomad's wire types, and an HTTP client.
//!
//! Nomad's shapes, with their nulls and legacy fields, stop here: admission turns a submitted job
//! into the model's, and views turn the model back into answers.

#[macro_use]
mod wire;

mod admit;
mod canonical;
mod canonical_services;
pub mod client;
pub mod decode;
pub mod diff;
pub mod duration;
pub mod filter;
pub mod job;
mod pattern;
#[cfg(test)]
mod samples;
pub mod schema;
pub mod suggest;
pub mod view;

pub use admit::*;
pub use canonical::canonicalize;
pub use job::Job;
pub use wire::*;
