//! Regular expressions and YAML, as Go's programs read them.
//!
//! Job files, templates, filters and constraints all take a [`pattern`], and the first two take
//! [`yaml`]. Each comes from a user, so what it costs is bounded, or is known before it is spent.

pub mod pattern;
pub mod yaml;
