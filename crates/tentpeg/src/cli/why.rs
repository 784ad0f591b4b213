//! `tentpeg why`: joins the server's reasons to the nodes' own. Either half is enough.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, ensure};
use api::client::{Client, routes};
use api::{AllocChain, AllocWhy, NodeStart, SearchRequest, Why};

use super::format::{self, Detail};
use super::options::{Connection, Style};
use super::{Outcome, lookup, output, placement, plugin};

const JOB: &str = "job";
const ALLOCATION: &str = "allocation";
const NODE: &str = "node";
const VOLUME: &str = "volume";
const HOST_VOLUME: &str = "host volume";
const PLUGIN: &str = "plugin";

/// Each kind, and what a search calls it.
const KINDS: [(&str, &str); 6] = [
    (JOB, "jobs"),
    (ALLOCATION, "allocs"),
    (NODE, "nodes"),
    (VOLUME, "volumes"),
    (HOST_VOLUME, "host_volumes"),
    (PLUGIN, "plugins"),
];

/// A server answers from memory. An agent takes far longer to give up on one that has hung.
const SERVER_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(
    after_help = "With no server in reach, point -address at the node's own agent.\n\nExamples:\n  tentpeg why web\n  tentpeg why 641d5492\n  tentpeg why -json 23cf7b64"
)]
pub struct Args {
    /// The ID of an allocation, a job, a node, a volume or a plugin, or a prefix of one
    id: String,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        ensure!(!self.id.is_empty(), "the name or ID is empty");
        let client = self.connection.client()?;
        let own = ask_own_node(&client)?;
        let matches = search(&client, &self.id, own.as_ref())?;
        let inquiry = Inquiry { client, own, matches };
        let why = inquiry.explain(&self.id)?;
        if self.style.is_for_programs() {
            self.style.print(&why)
        } else {
            let mut page = format::Page::new(page(&why, self.detail));
            if self.detail.verbose {
                inquiry.add_details(&why, &mut page);
            }
            output::done(page)
        }
    }
}

/// `None` if the agent has no node, or the token may not ask whether it has.
fn ask_own_node(client: &Client) -> Result<Option<Why>> {
    let ask = |_| Ok(client.get(&routes::why_on_node())?);
    let own = lookup::own_node(client).and_then(|node| node.map(ask).transpose());
    match own {
        Err(error) if error.downcast_ref().is_some_and(api::client::Error::is_denied) => Ok(None),
        own => own,
    }
}

/// The ids that the server has, by kind.
type Matches = BTreeMap<String, Vec<String>>;

/// `None` if no server answers, and the agent has a node to ask instead.
fn search(client: &Client, prefix: &str, own: Option<&Why>) -> Result<Option<Matches>> {
    let request = SearchRequest { prefix: prefix.to_owned(), context: "all".to_owned() };
    let client = client.clone();
    let ask = move || client.put(&routes::search(), &request).map(|found| found.matches);
    match own {
        None => return Ok(Some(ask()?)),
        Some(own) if own.no_server => return Ok(None),
        Some(_) => {}
    }
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || sender.send(ask()));
    match answer.recv_timeout(SERVER_PATIENCE) {
        Ok(Err(error)) if error.is_unavailable() => Ok(None),
        answer => Ok(answer.ok().transpose()?),
    }
}

struct Inquiry {
    client: Client,
    /// What the agent's own node says, if it has one.
    own: Option<Why>,
    matches: Option<Matches>,
}

impl Inquiry {
    fn explain(&self, prefix: &str) -> Result<Why> {
        let no_server = self.matches.is_none();
        let ids = |key| self.matches.as_ref().and_then(|matches| matches.get(key));
        let of = |kind, key| ids(key).into_iter().flatten().map(move |id| (kind, &**id));
        let at_server: BTreeSet<_> =
            KINDS.into_iter().flat_map(|(kind, key)| of(kind, key)).collect();
        let found = at_server.union(&self.names_on_own_node()).copied().collect();
        let kinds = match no_server {
            true => "server in reach, and on this agent's node no job or allocation",
            false => "job, allocation, node, volume or plugin",
        };
        let (kind, id) = lookup::one_of(kinds, prefix, found)?;

        let mut why = if at_server.contains(&(kind, id)) {
            self.ask_server(kind, id)?
        } else {
            Why { kind: kind.into(), id: id.into(), no_server, ..Why::default() }
        };
        self.ask_nodes(&mut why);
        Ok(why)
    }

    /// What cannot be had is left out: the reasons already say who is out of reach.
    fn add_details(&self, why: &Why, page: &mut format::Page) {
        if why.kind == ALLOCATION && !why.no_server {
            let chain = self.client.get(&routes::chain(&why.id));
            page.section("Holds", chain.map(chain_table).unwrap_or_default());
        } else if why.kind == NODE {
            let start = self.client.get(&routes::node_start().with("node_id", &why.id));
            page.section("Last Start", start.map(start_table).unwrap_or_default());
        }
    }

    fn names_on_own_node(&self) -> BTreeSet<(&str, &str)> {
        let Some(own) = &self.own else { return BTreeSet::new() };
        let allocations = own.allocations.iter().map(|it| (ALLOCATION, it.id.as_str()));
        let in_namespace = own.allocations.iter().filter(|it| self.is_in_namespace(it));
        let jobs = in_namespace.map(|it| (JOB, it.job_id.as_str()));
        allocations.chain(jobs).chain([(NODE, own.id.as_str())]).collect()
    }

    fn is_in_namespace(&self, allocation: &AllocWhy) -> bool {
        let namespace = self.client.namespace().unwrap_or("default");
        namespace == "*" || namespace == allocation.namespace
    }

    fn ask_server(&self, kind: &str, id: &str) -> Result<Why> {
        Ok(match kind {
            JOB => lookup::job(&self.client, id)?.1.get(&routes::why_job(id))?,
            ALLOCATION => self.client.get(&routes::why_allocation(id))?,
            VOLUME => lookup::csi_volume(&self.client, id)?.1.get(&routes::why_csi_volume(id))?,
            HOST_VOLUME => {
                lookup::host_volume_id(&self.client, id)?.1.get(&routes::why_host_volume(id))?
            }
            PLUGIN => {
                let reasons = plugin::reasons(&self.client.get(&routes::plugin(id))?);
                Why { kind: kind.into(), id: id.into(), reasons, ..Why::default() }
            }
            _ => self.client.get(&routes::why_node(id))?,
        })
    }

    /// Asks each node that is concerned, once.
    fn ask_nodes(&self, why: &mut Why) {
        let reachable = why.allocations.iter().filter(|it| it.node_status == "ready");
        let mut nodes: BTreeSet<_> = reachable.map(|it| it.node_id.clone()).collect();
        if why.kind == NODE && why.allocations.is_empty() {
            nodes.insert(why.id.clone());
        }
        if let Some(own) = &self.own {
            nodes.remove(&own.id);
            self.merge(why, own);
        }
        for node in nodes {
            match self.client.get(&routes::why_on_node().with("node_id", &node)) {
                Ok(account) => self.merge(why, &account),
                Err(error) => {
                    let error = error.to_string();
                    let (node, cause) = (format::short_id(&node), error.lines().next());
                    why.reasons.push(format!("cannot ask node {node}: {}", cause.unwrap_or("")));
                }
            }
        }
    }

    fn merge(&self, why: &mut Why, node: &Why) {
        let mut own_words: BTreeMap<_, _> =
            node.allocations.iter().map(|it| (it.id.as_str(), it)).collect();
        let is_subject = why.kind == NODE && why.id == node.id;
        let server_listed_none = why.allocations.is_empty() && why.reasons.is_empty();
        for allocation in &mut why.allocations {
            if let Some(account) = own_words.remove(allocation.id.as_str()) {
                allocation.standing = account.standing.clone();
                allocation.tasks.extend(account.tasks.clone());
                allocation.volumes.clone_from(&account.volumes);
            }
        }
        let unlisted = own_words.into_values().filter(|it| match why.kind.as_str() {
            ALLOCATION => it.id == why.id,
            JOB => server_listed_none && it.job_id == why.id && self.is_in_namespace(it),
            _ => is_subject,
        });
        why.allocations.extend(unlisted.cloned().collect::<Vec<_>>());
        if is_subject || why.allocations.iter().any(|it| it.node_id == node.id) {
            let short = format::short_id(&node.id);
            why.reasons.extend(node.reasons.iter().map(|it| format!("node {short}: {it}")));
        }
    }
}

fn page(why: &Why, detail: Detail) -> String {
    let mut head = match why.kind.as_str() {
        JOB => vec![format!("Job {:?}", why.id)],
        NODE => vec![format!("Node {}", detail.id(&why.id))],
        VOLUME => vec![format!("Volume {:?}", why.id)],
        PLUGIN => vec![format!("Plugin {:?}", why.id)],
        _ => Vec::new(),
    };
    let margin = if head.is_empty() { "" } else { "  " };
    head.extend(why.reasons.iter().map(|reason| format!("{margin}{}", output::harmless(reason))));
    let mut parts = vec![head.join("\n"), placement::failures(&why.failed_tg_allocs)];
    parts.extend(why.allocations.iter().map(|allocation| paragraph(allocation, detail)));
    if why.no_server {
        parts.push(
            "This agent has no server in reach, so this is only what its own node knows."
                .to_owned(),
        );
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

fn chain_table(chain: AllocChain) -> String {
    let links = chain.links.into_iter();
    let rows = links.map(|it| vec![it.task, it.kind, it.name, it.state, it.detail, it.wait]);
    format::table_if_any("Task|Kind|Name|State|Detail|Waiting For", rows)
}

fn start_table(start: NodeStart) -> String {
    let lists = [
        ("waiting", start.waiting),
        ("released", start.released),
        ("ended", start.ended),
        ("adopted", start.adopted),
    ];
    let rows = lists.into_iter().flat_map(|(fate, list)| {
        list.entries.into_iter().map(move |it| {
            let alloc = format::short_id(&it.alloc_id).to_owned();
            vec![fate.to_owned(), it.kind, alloc, it.job_id, it.name, it.detail]
        })
    });
    let table = format::table_if_any("Fate|Kind|Alloc|Job|Name|Detail", rows);
    let summary = format!("{}: {}", format::time(start.started_at), start.summary);
    format!("{}\n{table}", output::harmless(&summary)).trim_end().to_owned()
}

fn paragraph(allocation: &AllocWhy, detail: Detail) -> String {
    let AllocWhy { id, name, node_name, client_status, reasons, standing, tasks, .. } = allocation;
    let mut heading = format!("Allocation {}", detail.id(id));
    if !name.is_empty() {
        heading += &format!(" ({name})");
    }
    if !client_status.is_empty() {
        heading += &format!(" on {node_name}: {client_status}");
    }
    let mut lines = vec![heading];
    lines.extend(reasons.iter().map(|reason| format!("  Server: {reason}")));
    lines.extend((!standing.is_empty()).then(|| format!("  Node: {standing}")));
    lines.extend(tasks.iter().map(|(task, reason)| format!("  Task {task:?}: {reason}")));
    lines.extend(allocation.volumes.iter().map(|(label, it)| format!("  Volume {label:?}: {it}")));
    lines.iter().map(|line| output::harmless(line)).collect::<Vec<_>>().join("\n")
}
