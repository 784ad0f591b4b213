//! `tentpeg server`, `tentpeg system` and `tentpeg version`.

use std::process::ExitCode;

use api::AgentMember;
use api::client::routes;

use super::format::{Detail, Table, row};
use super::options::{Connection, Style};
use super::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum ServerCommand {
    /// List the servers, and say which one leads
    Members {
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
}

impl ServerCommand {
    pub fn run(self) -> Outcome {
        let Self::Members { detail, style, connection } = self;
        let client = connection.client()?;
        if style.is_for_programs() {
            return style.print(&client.get(&routes::members().untyped())?["Members"]);
        }
        let members = client.get(&routes::members())?.members;
        let leader = client.get(&routes::leader())?;
        let rows = members.iter().map(|member| member_row(member, &leader));
        let header = "Name|Address|Port|Status|Leader|Raft Version|Build|Datacenter|Region|Tags";
        output::done(Table::new(header, rows).show_if(detail.verbose, "Tags").render())
    }
}

fn member_row(member: &AgentMember, leader: &str) -> Vec<String> {
    let tag = |name| member.tags.get(name).map_or("", String::as_str);
    let leads = leader.replace(['[', ']'], "") == format!("{}:{}", member.addr, tag("port"));
    let tags: Vec<_> = member.tags.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let AgentMember { name, addr, port, status, .. } = member;
    row![
        name,
        addr,
        port,
        status,
        leads,
        tag("raft_vsn"),
        tag("build"),
        tag("dc"),
        tag("region"),
        tags.join(",")
    ]
}

#[derive(clap::Subcommand)]
pub enum SystemCommand {
    /// Forget now the jobs, evaluations, allocations and nodes that have ended
    Gc(Connection),
}

impl SystemCommand {
    pub fn run(self) -> Outcome {
        let Self::Gc(connection) = self;
        connection.client()?.put(&routes::collect_garbage(), &())?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn version(style: &Style) -> Outcome {
    let version = env!("CARGO_PKG_VERSION");
    if style.is_for_programs() {
        return style.print(&serde_json::json!({ "Version": version }));
    }
    output::done(format!("Tentpeg v{version}"))
}
