//! `tentpeg job`.

mod children;
mod diff;
mod eval;
pub mod file;
mod history;
pub mod init;
pub mod inspect;
mod launch;
pub mod plan;
mod restart;
pub mod run;
mod scale;
pub mod status;
pub mod stop;
mod target;
pub mod validate;
mod versions;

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
    /// Go back to an earlier version of a job
    Revert(versions::RevertArgs),
    /// Name a job's versions
    #[command(subcommand)]
    Tag(versions::TagCommand),
    /// Change the count of a job's group
    Scale(scale::Args),
    /// List the changes of count that a job has had
    ScalingEvents(scale::EventsArgs),
    /// Restart or replace a job's allocations, a batch at a time
    Restart(restart::Args),
    /// Have the scheduler look at a job again
    Eval(eval::Args),
    /// Launch an instance of a parameterized job
    Dispatch(launch::DispatchArgs),
    /// Work with periodic jobs
    #[command(subcommand)]
    Periodic(launch::PeriodicCommand),
    /// Start a job that was stopped
    Start(versions::StartArgs),
    /// List a job's deployments
    Deployments(super::deployment::of_job::ListArgs),
    /// Promote the canaries of a job's latest deployment
    Promote(super::deployment::of_job::PromoteArgs),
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
            Self::Revert(args) => args.run(),
            Self::Tag(command) => command.run(),
            Self::Scale(args) => args.run(),
            Self::ScalingEvents(args) => args.run(),
            Self::Restart(args) => args.run(),
            Self::Eval(args) => args.run(),
            Self::Dispatch(args) => args.run(),
            Self::Periodic(launch::PeriodicCommand::Force(args)) => args.run(),
            Self::Start(args) => args.run(),
            Self::Deployments(args) => args.run(),
            Self::Promote(args) => args.run(),
            Self::Stop(args) => args.run(),
        }
    }
}
