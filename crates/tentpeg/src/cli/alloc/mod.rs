//! `tentpeg alloc`.

mod checks;
mod control;
pub mod exec;
pub mod fs;
pub mod hold;
pub mod logs;
pub mod status;
mod tail;
mod target;
mod terminal;
mod volumes;

use super::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show an allocation, with its tasks' resources and events
    Status(status::Args),
    /// Show the latest result of each of an allocation's checks
    Checks(checks::Args),
    /// Print a task's output
    Logs(logs::Args),
    /// List or print an allocation's files
    Fs(fs::Args),
    /// Run a command inside a task
    Exec(exec::Args),
    /// Send a signal to an allocation's tasks
    Signal(control::SignalArgs),
    /// Restart an allocation's tasks where they are
    Restart(control::RestartArgs),
    /// Stop an allocation, which the scheduler then replaces
    Stop(control::StopArgs),
    /// Stop an allocation, and keep its instance down and its volumes for it
    Hold(hold::HoldArgs),
    /// Let an instance that is on hold run again
    Release(hold::ReleaseArgs),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Status(args) => args.run(),
            Self::Checks(args) => args.run(),
            Self::Logs(args) => args.run(),
            Self::Fs(args) => args.run(),
            Self::Exec(args) => args.run(),
            Self::Signal(args) => args.run(),
            Self::Restart(args) => args.run(),
            Self::Stop(args) => args.run(),
            Self::Hold(args) => args.run(),
            Self::Release(args) => args.run(),
        }
    }
}
