//! `tentpeg job scale` and `tentpeg job scaling-events`.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail};
use api::ScalingRequest;
use api::client::{Client, routes};

use super::target::{Target, follow};
use crate::cli::format::{self, Detail, Table, row};
use crate::cli::monitor::Monitoring;
use crate::cli::{Outcome, output};

#[derive(clap::Args)]
#[command(
    override_usage = "tentpeg job scale [OPTIONS] <JOB> [GROUP] <COUNT>",
    after_help = "Examples:\n  tentpeg job scale web 5\n  tentpeg job scale shop cache 2"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The group, unless the job has only one, and then its new count
    #[arg(required = true, num_args = 1..=2, value_name = "GROUP, COUNT")]
    words: Vec<String>,
    /// Scale only if this is still the job's modify index
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    #[command(flatten)]
    monitoring: Monitoring,
}

impl Args {
    pub fn run(mut self) -> Outcome {
        let count = self.words.pop().unwrap_or_default();
        let count: u32 = count.parse().with_context(|| format!("{count:?} is not a count"))?;
        let (id, client) = self.target.find()?;
        let group = self.words.pop().map_or_else(|| only_group(&client, &id), Ok)?;
        let job_modify_index = self.check_index.unwrap_or(0);
        let request = ScalingRequest {
            count: Some(count.into()),
            target: [("Job".into(), id.clone()), ("Group".into(), group)].into(),
            message: "submitted using the Tentpeg CLI".into(),
            enforce_index: job_modify_index > 0,
            job_modify_index,
            ..Default::default()
        };
        let answer = client.put(&routes::scale_job(&id), &request)?;
        follow(&client, &answer, &self.monitoring, "Job scaled")
    }
}

fn only_group(client: &Client, id: &str) -> Result<String> {
    let groups = client.get(&routes::job_scale_status(id))?.task_groups;
    match &Vec::from_iter(groups.into_keys())[..] {
        [only] => Ok(only.clone()),
        several => bail!("name one of the groups of job {id:?}: {}", several.join(", ")),
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg job scaling-events -verbose web")]
pub struct EventsArgs {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    detail: Detail,
}

impl EventsArgs {
    pub fn run(self) -> Outcome {
        let (id, client) = self.target.find()?;
        let groups = client.get(&routes::job_scale_status(&id))?.task_groups;
        let mut events: Vec<_> = groups
            .iter()
            .flat_map(|(name, group)| group.events.iter().map(move |event| (name, event)))
            .collect();
        if events.is_empty() {
            return output::done("No events found");
        }
        events.sort_by_key(|(_, event)| Reverse(event.create_index));
        let rows = events.into_iter().map(|(group, event)| {
            row![
                group,
                event.count.map(|count| count.to_string()).unwrap_or_default(),
                event.previous_count,
                event.error,
                event.message,
                event.eval_id.as_deref().unwrap_or_default(),
                format::unix_time(event.time),
            ]
        });
        let table = Table::new("Task Group|Count|PrevCount|Error|Message|Eval ID|Date", rows);
        output::done(table.show_if(self.detail.verbose, "Error|Message|Eval ID").render())
    }
}
