//! The series that every agent has, and those of a server whether or not it leads.

use std::fs;

use super::seconds;
use super::sheet::{Sheet, label};
use crate::{Agent, Cluster};

/// The unit of times in `/proc`, on every architecture that Tentpeg runs on.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn add(sheet: &mut Sheet, agent: &Agent) {
    let metrics = &agent.metrics;
    sheet.row([label("version", model::VERSION), label("name", &agent.about.name)]).gauge(
        "tentpeg.agent.info",
        "Always 1.",
        true,
    );
    sheet.row([]).gauge(
        "process.start_time_seconds",
        "When the agent started.",
        seconds(metrics.started_at),
    );
    add_process(sheet);
    if let Some(expires_at) = metrics.tls.expires_at() {
        let help = "When the certificate in use runs out.";
        sheet.row([]).gauge("tentpeg.agent.certificate_expiry_timestamp_seconds", help, expires_at);
    }
    let has_leader = match &agent.cluster {
        Cluster::Remote(client) => client.is_connected(),
        Cluster::Local(server) => {
            add_server(sheet, server);
            server.standing().is_none_or(|standing| standing.leader.is_some())
        }
    };
    sheet.row([]).gauge(
        "tentpeg.agent.has_leader",
        "1 if it is in touch with a leader.",
        has_leader,
    );
}

fn add_server(sheet: &mut Sheet, server: &server::Handle) {
    let (state, commits) = (server.state(), server.commits());
    let members = server.standing().map_or(1, |standing| standing.members.len());
    let time_saving = commits.time_saving.as_secs_f64();
    let is_watch_failing = server.profile_watch().is_some_and(|watch| watch.error.is_some());
    sheet
        .row([])
        .gauge("tentpeg.server.leader", "1 if this server leads.", server.leads())
        .gauge("tentpeg.server.members", "Servers that are alive.", members)
        .gauge("tentpeg.server.epoch", "Rises with each new leader.", state.epoch().0)
        .gauge("tentpeg.server.index", "The last commit that it has.", state.index().0)
        .gauge(
            "tentpeg.server.profile_watch_failing",
            "1 if its profiles' URI fails.",
            is_watch_failing,
        )
        .counter("tentpeg.server.commits_total", "Syncs of the store.", commits.saved)
        .counter("tentpeg.server.commit_seconds_total", "The time that they took.", time_saving)
        .counter("tentpeg.server.commit_failures_total", "Syncs that failed.", commits.failed);
}

/// Under the names that Prometheus's own libraries use.
fn add_process(sheet: &mut Sheet) {
    if let Some(seconds) = cpu_seconds() {
        sheet.row([]).counter("process.cpu_seconds_total", "The agent's CPU time.", seconds);
    }
    if let Some(bytes) = resident_bytes() {
        sheet.row([]).gauge("process.resident_memory_bytes", "The agent's memory.", bytes);
    }
    if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
        sheet.row([]).gauge("process.open_fds", "The agent's open files.", descriptors.count());
    }
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: Option<f64> = user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
