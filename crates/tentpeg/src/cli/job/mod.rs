//! `tentpeg job`.

mod diff;
pub mod file;
mod history;
pub mod init;
pub mod inspect;
pub mod plan;
pub mod run;
pub mod status;
pub mod stop;
pub mod validate;

use super::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write an example job file
    Init(init::Args),
    /// Check a job file for errors
    Validate(validate::Args),
    /// Show what running a job file would change
    Plan(plan::Args),
    /// Run a new job, or update an existing one
    Run(run::Args),
    /// List jobs, or show one with its allocations
    Status(status::Args),
    /// List a job's allocations
    Allocs(status::AllocsArgs),
    /// Print a job as the server has it
    Inspect(inspect::Args),
    /// List a job's versions
    History(history::Args),
    /// Stop jobs
    Stop(stop::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Init(args) => args.run(),
            Self::Validate(args) => args.run(),
            Self::Plan(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Status(args) => args.run(),
            Self::Allocs(args) => args.run(),
            Self::Inspect(args) => args.run(),
            Self::History(args) => args.run(),
            Self::Stop(args) => args.run(),
        }
    }
}
