//! Reads HCL into API types, with located errors.
//!
//! [`parse_job`] reads a job file, in HCL2 or JSON. [`parse_volume`] reads a volume
//! specification, [`parse_profiles`] a set of storage profiles, and [`parse_policy`] an ACL policy.
//! [`hcl1`] reads the older syntax, which agent configuration is in too.
//!
//! `source` turns any file's bytes into text, and `scanner` is what the parsers share. `hcl2` is the
//! language of jobs, and `job` is their schema. [`limits`] bounds them all.

mod diagnostic;
pub mod hcl1;
mod hcl2;
mod job;
pub mod limits;
mod policy;
mod profiles;
mod scanner;
mod size;
mod source;
mod variable;
mod volume;

pub use diagnostic::{Diagnostic, Diagnostics};
pub use job::{Format, Options, Parsed, parse_job};
pub use policy::parse_policy;
pub use profiles::{ParsedProfiles, parse_profiles};
pub use size::parse_size;
pub use source::{Location, Source};
pub use variable::parse_variable;
pub use volume::{Volume, parse_volume};
