//! `tentpeg storage`.

mod operation;
mod pool;
mod pool_tables;
mod profile;

use super::Outcome;
use super::format::Detail;
use super::options::Style;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Name the kinds of storage that jobs may ask for
    #[command(subcommand)]
    Profile(profile::Command),
    /// Look at free space, reserve it, and import volumes that exist
    #[command(subcommand)]
    Pool(pool::Command),
    /// Look at the work that plugins' controllers are asked to do
    #[command(subcommand)]
    Operation(operation::Command),
}

#[derive(clap::Args)]
pub struct View {
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    style: Style,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Profile(command) => command.run(),
            Self::Pool(command) => command.run(),
            Self::Operation(command) => command.run(),
        }
    }
}
