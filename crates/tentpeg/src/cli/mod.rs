//! The commands that talk to an agent, and what they share.

pub mod acl;
pub mod alloc;
pub mod cluster;
pub mod completion;
mod confirm;
pub mod deployment;
pub mod eval;
pub mod flags;
pub mod format;
pub mod job;
mod lookup;
pub mod man;
mod metrics;
mod monitor;
pub mod namespace;
pub mod node;
pub mod operator;
pub mod options;
pub mod output;
pub mod placement;
pub mod plugin;
pub mod scaling;
mod scheduler;
pub mod service;
mod specification;
pub mod status;
pub mod storage;
mod tables;
mod template;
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
