//! `tentpeg node drain` and `tentpeg node eligibility`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, ensure};
use api::client::{Client, routes};
use api::{DrainSpec, NodeDrainRequest, NodeEligibilityRequest, duration};

use super::drain_monitor::monitor;
use crate::cli::confirm::confirm;
use crate::cli::flags::assignment;
use crate::cli::options::Connection;
use crate::cli::{Outcome, lookup, output};

const DEFAULT_DEADLINE: Duration = Duration::from_hours(1);

const DRAIN_HELP: &str = "\
Services move as their migrate blocks allow, and batch jobs run until the deadline. System jobs go
after them, and storage plugins last. An instance whose data cannot move runs until the deadline,
and starts again when its node is eligible. Ending the command does not cancel the drain.

Examples:
  tentpeg node drain -enable -deadline 10m -m \"new kernel\" 23cf7b64
  tentpeg node drain -disable -self";

#[derive(clap::Args)]
struct Target {
    /// The node's ID, or a prefix of it
    #[arg(required_unless_present = "own")]
    node: Option<String>,
    /// Use the node of the agent that is asked
    #[arg(long = "self", conflicts_with = "node")]
    own: bool,
    /// Do not ask for confirmation, which a drain by a prefix asks for on a terminal
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Target {
    fn find(&self) -> Result<(Client, String)> {
        let client = self.connection.client()?;
        let id = match &self.node {
            Some(prefix) => lookup::node_id(&client, prefix)?,
            None => lookup::required_own_node(&client)?,
        };
        Ok((client, id))
    }

    fn is_confirmed(&self, id: &str) -> Result<bool> {
        if self.yes || self.node.as_ref().is_none_or(|it| it == id) || !io::stdin().is_terminal() {
            return Ok(true);
        }
        confirm(&format!("Drain node {id}?"), "nothing was drained, as there was no answer")
    }
}

#[derive(clap::Args)]
#[command(after_help = DRAIN_HELP)]
pub struct DrainArgs {
    /// Begin a drain, or change the terms of one
    #[arg(long, conflicts_with_all = ["disable", "monitor", "keep_ineligible"])]
    enable: bool,
    /// Cancel the drain, and make the node eligible
    #[arg(long, conflicts_with_all = ["monitor", "deadline", "no_deadline", "force", "ignore_system"])]
    disable: bool,
    /// Follow a drain, and change nothing
    #[arg(long, conflicts_with = "detach")]
    monitor: bool,
    /// Stop whatever is left after this long. The default is 1h
    #[arg(long, value_name = "DURATION", value_parser = deadline, conflicts_with_all = ["no_deadline", "force"])]
    deadline: Option<Duration>,
    /// Wait for as long as it takes
    #[arg(long, conflicts_with = "force")]
    no_deadline: bool,
    /// Stop everything now. Storage plugins still leave last
    #[arg(long)]
    force: bool,
    /// Leave system jobs running
    #[arg(long)]
    ignore_system: bool,
    /// With -disable, leave the node ineligible
    #[arg(long)]
    keep_ineligible: bool,
    /// Return at once, instead of following the drain
    #[arg(long)]
    detach: bool,
    /// A message for the drain's record
    #[arg(long = "m")]
    message: Option<String>,
    /// An entry for the drain's record. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    meta: Vec<(String, String)>,
    #[command(flatten)]
    target: Target,
}

fn deadline(text: &str) -> Result<Duration, &'static str> {
    let deadline = duration::parse_unsigned(text).filter(|deadline| !deadline.is_zero());
    deadline.ok_or("expected a duration above zero, such as 10m")
}

impl DrainArgs {
    pub fn run(self) -> Outcome {
        ensure!(self.enable || self.disable || self.monitor, "give -enable, -disable or -monitor");
        let (client, id) = self.target.find()?;
        if self.monitor {
            return monitor(&client, &id);
        } else if self.enable && !self.target.is_confirmed(&id)? {
            return output::done("Cancelling node drain");
        }
        let request = NodeDrainRequest {
            node_id: id.clone(),
            drain_spec: self.enable.then(|| self.spec()),
            mark_eligible: self.disable && !self.keep_ineligible,
            meta: self.meta(&client, &id)?,
        };
        client.put(&routes::drain_node(&id), &request)?;
        if self.disable {
            return output::done(format!("Node {id:?} drain strategy unset"));
        }
        let done = output::done(format!("Node {id:?} drain strategy set"))?;
        if self.detach { Ok(done) } else { monitor(&client, &id) }
    }

    fn spec(&self) -> DrainSpec {
        let deadline = match (self.force, self.no_deadline) {
            (true, _) => -1,
            (_, true) => 0,
            _ => duration::nanoseconds(self.deadline.unwrap_or(DEFAULT_DEADLINE)),
        };
        DrainSpec { deadline, ignore_system_jobs: self.ignore_system }
    }

    /// The server replaces a drain's metadata whole, so what a drain under way has is sent again.
    fn meta(&self, client: &Client, id: &str) -> Result<BTreeMap<String, String>> {
        let last = client.get(&routes::node(id))?.last_drain;
        let mut meta = last.filter(|it| it.status == "draining").unwrap_or_default().meta;
        let key = if self.enable { "message" } else { "cancel_message" };
        meta.extend(self.message.clone().map(|message| (key.to_owned(), message)));
        meta.extend(self.meta.iter().cloned());
        Ok(meta)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg node eligibility -disable 23cf7b64")]
pub struct EligibilityArgs {
    /// Let the node be given new allocations
    #[arg(long, conflicts_with = "disable")]
    enable: bool,
    /// Give it no new allocations. Those that it has run on
    #[arg(long)]
    disable: bool,
    #[command(flatten)]
    target: Target,
}

impl EligibilityArgs {
    pub fn run(self) -> Outcome {
        ensure!(self.enable || self.disable, "give -enable or -disable");
        let (client, id) = self.target.find()?;
        let word = if self.enable { "eligible" } else { "ineligible" };
        let request = NodeEligibilityRequest { node_id: id.clone(), eligibility: word.into() };
        client.put(&routes::node_eligibility(&id), &request)?;
        output::done(format!("Node {id:?} scheduling eligibility set: {word} for scheduling"))
    }
}
