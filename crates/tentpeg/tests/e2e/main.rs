//! Stories that drive the real `tentpeg` binary on the real kernel, each in namespaces of its own.

#![allow(clippy::unwrap_used, reason = "the harness fails a test by panicking")]

mod agent;
mod agent_config;
mod basics;
mod cli;
mod crash_matrix;
mod dev;
mod harness;
mod http_api;
mod http_calls;
mod lifecycle;
mod limits;
mod nomad_cli;
mod python_nomad;
mod scheduling;
mod task_environment;
