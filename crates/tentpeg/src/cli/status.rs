//! `tentpeg status`: the status of whatever an ID names.

use api::SearchRequest;
use api::client::routes;

use super::options::Connection;
use super::{Outcome, alloc, deployment, eval, job, lookup, namespace, node, plugin, volume};

/// The kinds that a search finds and that have a status. The first wins a tie of exact names.
const KINDS: [&str; 9] = [
    "jobs",
    "deployment",
    "allocs",
    "evals",
    "nodes",
    "namespaces",
    "volumes",
    "host_volumes",
    "plugins",
];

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
        let of_kind = |kind| matches.get(kind).into_iter().flatten().map(move |id| (kind, &**id));
        let found = KINDS.into_iter().flat_map(of_kind).collect();
        let kinds = "job, allocation, evaluation, node, volume, plugin or namespace";
        let (kind, id) = lookup::one_of(kinds, &prefix, found)?;
        let job::status::View { short, detail, .. } = self.view;
        match kind {
            "jobs" => self.view.show(&client, id),
            "allocs" => alloc::status::View { short, stats: false, detail, style: self.view.style }
                .show(&client, id),
            "deployment" => deployment::show(&client, id, &self.view.style, detail),
            "evals" => eval::show(&client, id, &self.view.style, detail),
            "nodes" => node::page::View { short, stats: false, detail, style: self.view.style }
                .show(&client, id),
            "volumes" | "host_volumes" => {
                volume::status::View { short, detail, style: self.view.style }.show(&client, id)
            }
            "plugins" => plugin::View { short, detail, style: self.view.style }.show(&client, id),
            _ => namespace::show(&client, id, &self.view.style),
        }
    }
}
