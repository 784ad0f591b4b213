//! Nomad's wire types, and an HTTP client.
//!
//! Nomad's shapes, with their nulls and legacy fields, stop here: admission turns a submitted job
//! into the model's, and views turn the model back into answers.
//!
//! | Part | Holds |
//! |---|---|
//! | [`job`], `wire` | The types: a job's blocks, and every other body. [`schema`] describes them |
//! | [`decode`], `canonical`, `admit` | The way in: a body's JSON, Nomad's defaults, the checks |
//! | [`view`], [`diff`], [`filter`] | The way out: answers, plans, and what narrows a list |
//! | [`client`] | What the command line asks an agent with |

#[macro_use]
mod wire;

mod admit;
mod canonical;
pub mod client;
pub mod decode;
pub mod diff;
pub mod duration;
pub mod filter;
pub mod job;
#[cfg(test)]
mod samples;
pub mod schema;
pub mod suggest;
pub mod view;

pub use admit::*;
pub use canonical::canonicalize;
pub use job::Job;
pub use wire::*;
