//! `tentpeg job revert`, `start` and `tag`.

use anyhow::ensure;
use api::client::routes;
use api::{Job, JobRegisterRequest, JobRevertRequest, JobTagRequest};

use super::target::{Target, follow};
use crate::cli::monitor::Monitoring;

use crate::cli::{Outcome, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tentpeg job revert web 3\n  tentpeg job revert web golden")]
pub struct RevertArgs {
    #[command(flatten)]
    target: Target,
    /// The number or the tag of the version to go back to
    version: String,
    #[command(flatten)]
    monitoring: Monitoring,
}

impl RevertArgs {
    pub fn run(self) -> Outcome {
        // It would otherwise be read as version 0.
        ensure!(!self.version.is_empty(), "the version is empty");
        let (id, client) = self.target.find()?;
        let mut request = JobRevertRequest { job_id: id.clone(), ..Default::default() };
        match self.version.parse() {
            Ok(number) => request.job_version = number,
            Err(_) => request.tagged_version = self.version,
        }
        let answer = client.put(&routes::revert_job(&id), &request)?;
        follow(&client, &answer, &self.monitoring, "Job reverted")
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg job start web")]
pub struct StartArgs {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    monitoring: Monitoring,
}

impl StartArgs {
    pub fn run(self) -> Outcome {
        let (id, client) = self.target.find()?;
        let job = client.get(&routes::job(&id))?;
        ensure!(job.stop == Some(true), "job {id:?} is not stopped");
        let request = JobRegisterRequest {
            enforce_index: true,
            job_modify_index: job.job_modify_index.unwrap_or(0),
            job: Some(Job { stop: Some(false), ..job }),
            ..Default::default()
        };
        let answer = client.put(&routes::register_job(), &request)?;
        follow(&client, &answer, &self.monitoring, "Job started")
    }
}

#[derive(clap::Subcommand)]
pub enum TagCommand {
    /// Name a version, which keeps it from being collected
    #[command(after_help = "Example:\n  tentpeg job tag apply -name golden -version 3 web")]
    Apply {
        /// The tag, which no other version of the job may have
        #[arg(long)]
        name: String,
        /// What to show beside the tag
        #[arg(long)]
        description: Option<String>,
        /// The version to tag [default: the current one]
        #[arg(long)]
        version: Option<u64>,
        #[command(flatten)]
        target: Target,
    },
    /// Take a tag off its version
    #[command(after_help = "Example:\n  tentpeg job tag unset -name golden web")]
    Unset {
        /// The tag
        #[arg(long)]
        name: String,
        #[command(flatten)]
        target: Target,
    },
}

impl TagCommand {
    pub fn run(self) -> Outcome {
        match self {
            Self::Apply { name, description, version, target } => {
                let (id, client) = target.find()?;
                let description = description.unwrap_or_default();
                client
                    .put(&routes::job_tag(&id, &name), &JobTagRequest { version, description })?;
                output::done(format!("Tag {name:?} applied to job {id:?}"))
            }
            Self::Unset { name, target } => {
                let (id, client) = target.find()?;
                client.delete(&routes::job_tag(&id, &name))?;
                output::done(format!("Tag {name:?} removed from job {id:?}"))
            }
        }
    }
}
