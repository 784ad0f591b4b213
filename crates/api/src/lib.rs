//! Nomad's wire types, and an HTTP client.
//!
//! Nomad's shapes, with their nulls and legacy fields, stop here: admission turns a submitted job
//! into the model's, and views turn the model back into answers.

#[macro_use]
mod wire;

pub mod decode;
pub mod duration;
pub mod job;
mod suggest;

pub use job::Job;
pub use wire::*;
