//! `tentpeg scaling`.

use api::ScalingPolicyListStub;
use api::client::routes;

use super::format::{Detail, Fields, Page, row, table};
use super::options::{Connection, Style};
use super::{Outcome, lookup};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Look at the scaling blocks of groups
    #[command(subcommand)]
    Policy(PolicyCommand),
}

#[derive(clap::Subcommand)]
pub enum PolicyCommand {
    /// List scaling policies
    #[command(after_help = "Example:\n  tentpeg scaling policy list -job web")]
    List {
        /// List only those of the job with this ID
        #[arg(long)]
        job: Option<String>,
        /// List only those of this type. All are "horizontal"
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<String>,
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show one scaling policy
    #[command(after_help = "Example:\n  tentpeg scaling policy info 31a53813")]
    Info {
        /// The policy's ID, or a prefix of it
        id: String,
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Policy(PolicyCommand::List { job, kind, detail, style, connection }) => {
                let route =
                    routes::scaling_policies().with_some("job", job).with_some("type", kind);
                style.show(&connection.client()?, &route, |found| Ok(list(&found, detail)))
            }
            Self::Policy(PolicyCommand::Info { id, detail, style, connection }) => {
                info(&id, detail, &style, &connection)
            }
        }
    }
}

fn list(policies: &[ScalingPolicyListStub], detail: Detail) -> String {
    if policies.is_empty() {
        return "No policies found".into();
    }
    let rows = policies.iter().map(|it| row![detail.id(&it.id), it.enabled, it.r#type, target(it)]);
    table("ID|Enabled|Type|Target", rows)
}

fn info(prefix: &str, detail: Detail, style: &Style, connection: &Connection) -> Outcome {
    let client = connection.client()?;
    let found = lookup::by_name(&client, routes::scaling_policies(), prefix)?;
    let in_full = |found: &[_]| list(found, Detail::FULL);
    let stub = lookup::only("scaling policy", prefix, found, |policy| &policy.id, in_full)?;
    style.show(&client, &routes::scaling_policy(&stub.id), |policy| {
        let fields = Fields::default()
            .and("ID", detail.id(&policy.id))
            .and("Enabled", stub.enabled)
            .and("Target", target(&stub))
            .and_some("Min", policy.min)
            .and_some("Max", policy.max);
        let mut page = Page::new(fields.render());
        page.section("Policy", serde_json::to_string_pretty(&policy.policy)?);
        Ok(page)
    })
}

fn target(policy: &ScalingPolicyListStub) -> String {
    let part = |name| policy.target.get(name).map(|value| format!("{name}:{value}"));
    Vec::from_iter(["Namespace", "Job", "Group"].into_iter().filter_map(part)).join(",")
}
