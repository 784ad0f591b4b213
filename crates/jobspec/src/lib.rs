//! Reads HCL into API types, with located errors.
//!
//! [`parse_job`] reads a job file, in HCL2 or JSON. [`hcl1`] reads the older syntax of agent
//! configuration, volume specifications and ACL policies.

mod diagnostic;
pub mod hcl1;
mod hcl2;
mod job;
pub mod limits;
mod scanner;
mod source;

pub use diagnostic::{Diagnostic, Diagnostics};
pub use job::{Format, Options, Parsed, parse_job};
pub use source::{Location, Source};
