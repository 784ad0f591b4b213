//! The command line.
//!
//! A command declares its flags as a clap type, asks an agent through `api::client`, and prints by
//! way of `output`.

// What commands share.
mod confirm;
pub mod flags;
pub mod format;
mod input;
mod lookup;
mod monitor;
pub mod options;
pub mod output;
pub mod placement;
mod specification;
mod tables;
mod template;

// The commands, by their first word. `cluster` has `server`, `system` and `version`.
pub mod acl;
pub mod alloc;
pub mod cluster;
pub mod completion;
pub mod deployment;
pub mod eval;
pub mod job;
pub mod man;
pub mod namespace;
pub mod node;
pub mod operator;
pub mod plugin;
pub mod scaling;
pub mod service;
pub mod status;
pub mod storage;
pub mod tls;
pub mod var;
pub mod volume;
pub mod why;

use std::process::ExitCode;

/// How a command ended. An error is printed, and exits 1.
pub type Outcome = anyhow::Result<ExitCode>;

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_OUTPUT: u8 = 128 + 13;

/// Prints a command's error, if any, and gives the process's exit code.
pub fn finish(outcome: Outcome) -> ExitCode {
    outcome.unwrap_or_else(|error| report(&error, ExitCode::FAILURE))
}

fn report(error: &anyhow::Error, failure: ExitCode) -> ExitCode {
    if error.is::<output::Closed>() {
        return CLOSED_OUTPUT.into();
    }
    output::warn(format!("Error: {error:#}"));
    failure
}
