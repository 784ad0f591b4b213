//! `tentpeg job`.

pub mod file;
pub mod run;

use super::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a new job or update an existing one
    Run(run::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Run(args) => args.run(),
        }
    }
}
