//! Measures one node of Tentpeg, and of Nomad, from outside. `docs/performance.md` has the method.
//!
//! A *trial* starts a fresh agent in namespaces of its own, and returns samples. `plan` says which
//! trials to run, and sets their medians against the targets in the tables of a `report`.

mod agent;
mod api;
mod job;
mod machine;
mod plan;
mod processes;
mod report;
mod samples;
mod trials;
mod writer;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use testkit::Isolation;

use crate::plan::Plan;
use crate::trials::Trial;

const LONGEST_TRIAL: Duration = Duration::from_secs(3600);

fn main() -> Result<ExitCode> {
    Isolation::default().deadline(LONGEST_TRIAL).answer(Trial::run);
    if let Ok([_, role, pace]) = <[_; 3]>::try_from(Vec::from_iter(std::env::args_os()))
        && role == writer::ARGUMENT
    {
        writer::run(serde_json::from_slice(pace.as_encoded_bytes())?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let report = Plan::parse().carry_out()?;
    println!("{}", serde_json::to_string_pretty(&report)?);
    Ok(if report.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
