//! `tentpeg job validate`.

use anyhow::bail;
use api::JobValidateRequest;
use api::client::routes;

use super::file::FileArgs;
use crate::cli::options::Connection;
use crate::cli::{Outcome, output};

const HELP: &str = "\
The agent judges the job. If none is listening, this program does, and says so.

Examples:
  tentpeg job validate web.nomad.hcl
  tentpeg job validate -var-file=production.hcl web.nomad.hcl";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let file = self.file.load()?;
        let request = JobValidateRequest { job: Some(file.job().clone()) };
        let client = file.client_in_any_region(self.connection.settings()?)?;
        match client.put(&routes::validate_job(), &request) {
            Ok(verdict) if verdict.error.is_empty() => output::warnings("Job", &verdict.warnings),
            Ok(verdict) => {
                file.check()?;
                bail!(verdict.error)
            }
            Err(error) if error.is_no_agent() => {
                output::warnings("Job", &file.check()?);
                output::warn("No agent is listening, so the job was checked without one.");
            }
            Err(error) => return Err(error.into()),
        }
        output::done("Job validation successful")
    }
}
