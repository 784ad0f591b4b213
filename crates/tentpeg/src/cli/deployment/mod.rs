//! `tentpeg deployment`.

pub mod follow;
pub mod of_job;
pub mod page;

use std::process::ExitCode;

use anyhow::Result;
use api::client::{Client, routes};
use api::{Deployment, DeploymentPauseRequest, DeploymentPromoteRequest};

use super::format::Detail;
use super::monitor::Monitoring;
use super::options::{Connection, Paging, Style};
use super::{Outcome, lookup, output, tables};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List deployments, the newest first
    List {
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show how far a deployment has come
    #[command(after_help = "Example:\n  tentpeg deployment status -monitor 0b23b149")]
    Status {
        #[command(flatten)]
        target: Target,
        /// Follow the deployment to its end. Exits 1 unless it succeeds
        #[arg(long, conflicts_with = "json")]
        monitor: bool,
        // Scripts written for Nomad pass this. Changes are shown as they happen.
        #[arg(long = "wait", hide = true)]
        _wait: Option<String>,
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        style: Style,
    },
    /// Let healthy canaries take their instances' places, and update the rest
    #[command(after_help = "Example:\n  tentpeg deployment promote -group web 0b23b149")]
    Promote {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        promotion: Promotion,
    },
    /// End a deployment as failed. With auto_revert, its job goes back to the last stable version
    Fail {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        monitoring: Monitoring,
    },
    /// Replace no more instances until the deployment is resumed
    Pause {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        detail: Detail,
    },
    /// Go on with a paused deployment
    Resume {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        monitoring: Monitoring,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The deployment's ID, or a prefix of it
    deployment: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Promotion {
    /// Promote only this group. It may be repeated [default: all]
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
    #[command(flatten)]
    monitoring: Monitoring,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::List { paging, detail, style, connection } => {
                let route = paging.apply(routes::deployments().with("reverse", true));
                style.show(&connection.client()?, &route, |found| {
                    Ok(tables::deployments(&found, detail))
                })
            }
            Self::Status { target, monitor: true, detail, .. } => {
                let (found, client) = target.find()?;
                follow::follow(&client, &found.id, detail)
            }
            Self::Status { target, detail, style, .. } => {
                show(&target.connection.client()?, &target.deployment, &style, detail)
            }
            Self::Promote { target, promotion } => {
                let (found, client) = target.find()?;
                promotion.promote(&client, found)
            }
            Self::Fail { target, monitoring } => target.fail(&monitoring),
            Self::Pause { target, .. } => {
                target.set_paused(true, "paused")?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Resume { target, monitoring } => {
                let (eval_id, client) = target.set_paused(false, "resumed")?;
                monitoring.follow(&client, &eval_id)
            }
        }
    }
}

impl Target {
    fn find(&self) -> Result<(Deployment, Client)> {
        lookup::deployment(&self.connection.client()?, &self.deployment)
    }

    fn fail(&self, monitoring: &Monitoring) -> Outcome {
        let (Deployment { id, .. }, client) = self.find()?;
        let answer = client.put(&routes::fail_deployment(&id), &())?;
        output::say(match answer.reverted_job_version {
            Some(version) => {
                format!("Deployment {id:?} failed. Auto-reverted to job version {version}.")
            }
            None => format!("Deployment {id:?} failed"),
        })?;
        monitoring.follow(&client, &answer.eval_id)
    }

    /// Returns the evaluation's id.
    fn set_paused(&self, pause: bool, done: &str) -> Result<(String, Client)> {
        let (Deployment { id, .. }, client) = self.find()?;
        let request = DeploymentPauseRequest { deployment_id: id.clone(), pause };
        let answer = client.put(&routes::pause_deployment(&id), &request)?;
        output::say(format!("Deployment {id:?} {done}"))?;
        Ok((answer.eval_id, client))
    }
}

impl Promotion {
    fn promote(self, client: &Client, deployment: Deployment) -> Outcome {
        let route = routes::promote_deployment(&deployment.id);
        let all = self.groups.is_empty();
        let request =
            DeploymentPromoteRequest { deployment_id: deployment.id, all, groups: self.groups };
        self.monitoring.follow(client, &client.put(&route, &request)?.eval_id)
    }
}

pub fn show(client: &Client, prefix: &str, style: &Style, detail: Detail) -> Outcome {
    let (found, client) = lookup::deployment(client, prefix)?;
    style.show(&client, &routes::deployment(&found.id), |deployment| {
        let mut page = page::page(&deployment, detail);
        if detail.verbose {
            let members = client.get(&routes::deployment_allocations(&deployment.id))?;
            page.section("Allocations", tables::allocations(&members, detail));
        }
        Ok(page)
    })
}
