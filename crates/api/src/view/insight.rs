//! An allocation's chain and a node's last start.

use model::chain::Link;
use model::{Find, Finds, Startup};

use super::{id, time};
use crate::{ChainLink, NodeStart, StartEntry, StartList};

pub fn chain_link(link: Link) -> ChainLink {
    ChainLink {
        kind: link.kind.name().into(),
        task: id(link.task),
        name: link.name,
        detail: link.detail,
        state: link.state.name().into(),
        wait: link.wait.unwrap_or_default(),
        is_stuck: link.is_stuck,
    }
}

pub fn node_start(startup: &Startup) -> NodeStart {
    let list = |finds: &Finds| StartList {
        total: finds.total(),
        entries: finds.listed.iter().map(start_entry).collect(),
    };
    NodeStart {
        node_id: startup.node.to_string(),
        started_at: time(startup.started_at),
        settled_at: startup.settled_at.and_then(time),
        has_rebooted: startup.has_rebooted,
        has_lost_ledger: startup.has_lost_ledger,
        summary: startup.to_string(),
        troubles: startup.troubles.clone(),
        adopted: list(&startup.adopted),
        released: list(&startup.released),
        ended: list(&startup.ended),
        waiting: list(&startup.waiting),
    }
}

fn start_entry(find: &Find) -> StartEntry {
    StartEntry {
        kind: find.kind.name().into(),
        alloc_id: id(find.alloc),
        namespace: id(find.namespace.as_ref()),
        job_id: id(find.job.as_ref()),
        name: find.name.clone(),
        detail: find.detail.clone(),
    }
}
