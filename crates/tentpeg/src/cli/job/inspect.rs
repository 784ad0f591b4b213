//! `tentpeg job inspect`.

use anyhow::{Context, Result};
use api::client::{Client, routes};
use serde_json::{Value, json};

use crate::cli::format::shell_word;
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, lookup, output};

const HELP: &str = "\
Prints the job as JSON, inside an object that \"job run -json\" accepts. With -json, the job alone.

Examples:
  tentpeg job inspect web
  tentpeg job inspect -hcl -version 2 web";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// The job's ID, or a prefix of it
    #[arg(required_unless_present_any = ["json", "template"])]
    job: Option<String>,
    /// Print this version instead of the current one
    #[arg(long)]
    version: Option<u64>,
    /// Print the file that the job was submitted as
    #[arg(long, conflicts_with = "json")]
    hcl: bool,
    /// With -hcl, print its variables too, on standard error
    #[arg(long, requires = "hcl")]
    with_vars: bool,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        let Some(prefix) = &self.job else {
            return self.style.print(&client.get(&routes::jobs().untyped())?);
        };
        let (found, client) = lookup::job(&client, prefix)?;
        let job = self.fetch(&client, &found.id)?;
        if self.hcl {
            self.print_source(&client, &found.id, &job["Version"])
        } else if self.style.is_for_programs() {
            self.style.print(&job)
        } else {
            output::json(&json!({ "Job": job }))
        }
    }

    fn fetch(&self, client: &Client, id: &str) -> Result<Value> {
        let Some(version) = self.version else {
            return Ok(client.get(&routes::job(id).untyped())?);
        };
        let answer = client.get(&routes::job_versions(id).untyped())?;
        let job = answer["Versions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|job| job["Version"] == version);
        job.cloned().with_context(|| format!("job {id:?} has no version {version}"))
    }

    fn print_source(&self, client: &Client, id: &str, version: &Value) -> Outcome {
        let submission = client.get(&routes::job_submission(id).with("version", version))?;
        if self.with_vars {
            for (name, value) in &submission.variable_flags {
                output::warn(shell_word(format!("-var={name}={value}")));
            }
            submission.variables.lines().for_each(output::warn);
        }
        output::done_with_document(&submission.source)
    }
}
