//! Nomad's wire types, and an HTTP client.

pub mod job;

pub use job::Job;
