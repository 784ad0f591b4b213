//! `tentpeg status`: the status of whatever an ID names.

use anyhow::bail;
use api::SearchRequest;
use api::client::routes;

use super::format::{self, row};
use super::options::Connection;
use super::{Outcome, alloc, eval, job, namespace, node};

/// The kinds that a search finds and that have a status. The first wins a tie of exact names.
const KINDS: [&str; 5] = ["jobs", "allocs", "evals", "nodes", "namespaces"];

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tentpeg status\n  tentpeg status web\n  tentpeg status 641d5492"
)]
pub struct Args {
    /// An ID, or a prefix of one. Without it, jobs are listed
    id: Option<String>,
    #[command(flatten)]
    view: job::status::View,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        let Some(prefix) = self.id else { return self.view.list(&client) };
        let request = SearchRequest { prefix: prefix.clone(), context: "all".to_owned() };
        let matches = client.put(&routes::search(), &request)?.matches;
        let of_kind = |kind| matches.get(kind).into_iter().flatten().map(move |id| (kind, id));
        let found: Vec<_> =
            KINDS.into_iter().flat_map(of_kind).filter(|(_, id)| id.starts_with(&prefix)).collect();
        let (kind, id) = match (found.iter().find(|(_, id)| **id == prefix), &found[..]) {
            (Some(&one), _) | (None, &[one]) => one,
            (None, []) => bail!(
                "No job, allocation, evaluation, node or namespace with prefix or ID {prefix:?} found"
            ),
            (None, _) => {
                let list = format::table("ID|Kind", found.iter().map(|(kind, id)| row![id, kind]));
                bail!("Prefix {prefix:?} matched multiple objects\n\n{list}")
            }
        };
        let job::status::View { short, detail, .. } = self.view;
        match kind {
            "jobs" => self.view.show(&client, id),
            "allocs" => alloc::status::View { short, stats: false, detail, style: self.view.style }
                .show(&client, id),
            "evals" => eval::show(&client, id, &self.view.style, detail),
            "nodes" => node::page::View { short, stats: false, detail, style: self.view.style }
                .show(&client, id),
            _ => namespace::show(&client, id, &self.view.style),
        }
    }
}
