//! `tentpeg acl policy`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use api::client::{Route, routes};
use api::{AclPolicy, JobAcl};

use crate::cli::format::{self, Fields, Page, row};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, input, output};

const APPLY_HELP: &str = r#"Example:
  tentpeg acl policy apply -description "Runs jobs in qa" qa qa.hcl

A policy:
  namespace "qa" {
    policy = "write"
  }
  node {
    policy = "read"
  }"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or replace a policy
    #[command(after_help = APPLY_HELP)]
    Apply {
        /// The policy's name. The one named "anonymous" is for requests with no token
        name: String,
        /// Its rules in HCL or JSON, or "-" for standard input
        file: PathBuf,
        /// What the policy is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        #[command(flatten)]
        tasks: Tasks,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show a policy
    Info {
        /// The policy's whole name
        name: String,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// List policies
    List(ListArgs),
    /// List the policies of the token in use
    #[command(name = "self")]
    Own(ListArgs),
    /// Delete a policy
    Delete {
        /// The policy's whole name
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

/// Whom to attach a policy to. `-namespace` alone attaches it to every task there.
#[derive(clap::Args)]
pub struct Tasks {
    /// Attach it to this job's tasks. It needs -namespace, which alone attaches it to all jobs there
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// Only to this group's
    #[arg(long, value_name = "NAME", requires = "job")]
    group: Option<String>,
    /// Only to this one
    #[arg(long, value_name = "NAME", requires = "group")]
    task: Option<String>,
}

impl Tasks {
    fn in_namespace(self, connection: &Connection) -> Result<Option<JobAcl>> {
        // `NOMAD_NAMESPACE` is set for other reasons, and must not hand a policy to every task.
        if self.job.is_none() && !connection.has_namespace_flag() {
            return Ok(None);
        }
        Ok(Some(JobAcl {
            namespace: connection.settings()?.namespace.context("give -namespace too")?,
            job_id: self.job.unwrap_or_default(),
            group: self.group.unwrap_or_default(),
            task: self.task.unwrap_or_default(),
        }))
    }
}

#[derive(clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Apply { name, file, description, tasks, connection } => {
                let source = input::read(&file)?;
                let rules = Some(source.text()?);
                // The server checks it too, but does not know the file's name.
                jobspec::parse_policy(source)?;
                let description = description.unwrap_or_default();
                let job_acl = tasks.in_namespace(&connection)?;
                let policy =
                    AclPolicy { name, description, rules, job_acl, ..AclPolicy::default() };
                connection.client()?.put(&routes::acl_policy(&policy.name).untyped(), &policy)?;
                output::done(format!("Successfully wrote {:?} ACL policy!", policy.name))
            }
            Self::Info { name, style, connection } => {
                style.show(&connection.client()?, &routes::acl_policy(&name), |it| Ok(page(it)))
            }
            Self::List(args) => args.list(&routes::acl_policies()),
            Self::Own(args) => args.list(&routes::own_acl_policies()),
            Self::Delete { name, connection } => {
                connection.client()?.delete(&routes::acl_policy(&name).untyped())?;
                output::done(format!("Successfully deleted {name} policy!"))
            }
        }
    }
}

impl ListArgs {
    fn list(self, route: &Route<Vec<AclPolicy>>) -> Outcome {
        self.style.show(&self.connection.client()?, route, |found| {
            if found.is_empty() {
                return Ok("No policies found".to_owned());
            }
            Ok(format::table(
                "Name|Description",
                found.iter().map(|it| row![it.name, it.description]),
            ))
        })
    }
}

fn page(policy: AclPolicy) -> Page {
    let head = Fields::default()
        .and("Name", &policy.name)
        .and("Description", &policy.description)
        .and("CreateIndex", policy.create_index)
        .and("ModifyIndex", policy.modify_index);
    let mut page = Page::new(head.render());
    if let Some(JobAcl { namespace, job_id, group, task }) = policy.job_acl {
        let tasks = Fields::default().and("Namespace", namespace).and("JobID", job_id);
        page.section("Associated Workload", tasks.and("Group", group).and("Task", task).render());
    }
    page.section("Rules", policy.rules.unwrap_or_default().trim_end());
    page
}
