//! `tentpeg job run`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use super::file::FileArgs;
use crate::cli::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// Print the job as JSON instead of submitting it
    #[arg(long, required = true)]
    output: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        output::say_json(&BTreeMap::from([("Job", self.file.load()?.job)]))?;
        Ok(ExitCode::SUCCESS)
    }
}
