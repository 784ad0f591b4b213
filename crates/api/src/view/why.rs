//! The server's and a node's reasons, in words for people.

use model::call::{self, Explanation};
use model::{
    Allocation, Evaluation, Job, Node, NodeStatus, Phase, TaskState, TaskStatus, Timestamp, Volume,
};

use super::{VolumeUse, by_name, failures, id, time};
use crate::{AllocWhy, CsiPlugin, Holding, Why};

/// `follow_up` is the evaluation that the allocation names.
pub fn why_allocation(
    alloc: &Allocation,
    node: Option<&Node>,
    follow_up: Option<&Evaluation>,
) -> AllocWhy {
    let mut reasons = vec![verdict(alloc, follow_up)];
    reasons.extend(alloc.next.map(|next| format!("replaced by allocation {}", next.short())));
    match node {
        _ if !alloc.holds_resources() => {}
        Some(node) if node.status == NodeStatus::Down => reasons.push(format!(
            "its node has been down since {}, so it may still be running",
            moment(node.status_changed_at)
        )),
        Some(_) if alloc.silent => reasons.push("its node is back, and has yet to report".into()),
        Some(_) if alloc.stop.is_some() => {
            reasons.push("it counts as running until its node has seen it gone".into());
        }
        _ => {}
    }
    AllocWhy {
        id: alloc.id.to_string(),
        name: alloc.slot.to_string(),
        namespace: alloc.slot.job.namespace.to_string(),
        job_id: alloc.slot.job.id.to_string(),
        node_id: alloc.node.to_string(),
        node_name: alloc.node_name.to_string(),
        node_status: id(node.map(|node| node.status.name())),
        client_status: alloc.client_status().name().into(),
        reasons,
        standing: String::new(),
        tasks: by_name(&alloc.status.tasks, last_report),
        volumes: Default::default(),
    }
}

fn verdict(alloc: &Allocation, follow_up: Option<&Evaluation>) -> String {
    let due = follow_up.filter(|eval| !eval.status.has_ended()).and_then(|eval| eval.wait_until);
    match (alloc.stop, alloc.status.phase, due) {
        (Some(stop), ..) => format!("stopped, because {}", stop.reason),
        (None, Phase::Failed, Some(due)) => {
            format!("failed, and will be rescheduled at {}", moment(due))
        }
        (None, Phase::Failed, None) => "failed, and no reschedule is pending".into(),
        (None, Phase::Complete, _) => "complete".into(),
        (None, Phase::Pending | Phase::Running, _) => "wanted".into(),
    }
}

fn last_report(task: &TaskStatus) -> String {
    let state = match task.state {
        TaskState::Pending => "pending",
        TaskState::Running => return "running, when last reported".into(),
        TaskState::Dead if task.failed => "failed",
        TaskState::Dead => "ended",
    };
    let latest = task.events.iter().rev().take(2).rev().map(|event| event.kind.to_string());
    format!("{state}, when last reported: {}", latest.collect::<Vec<_>>().join("; "))
}

/// `blocked` is the evaluation that waits for room for the job.
pub fn why_job(job: &Job, blocked: Option<&Evaluation>, allocations: Vec<AllocWhy>) -> Why {
    let failed_tg_allocs = blocked.map(|eval| failures(&eval.failures)).unwrap_or_default();
    let reason = if job.stopped {
        Some("it was stopped")
    } else if !failed_tg_allocs.is_empty() {
        Some("some of it is unplaced, and waits for a node that suits it and has room")
    } else {
        allocations.is_empty().then_some("it has no allocation")
    };
    Why {
        kind: "job".into(),
        id: job.spec.key.id.to_string(),
        reasons: reason.into_iter().map(str::to_owned).collect(),
        failed_tg_allocs,
        allocations,
        no_server: false,
    }
}

pub fn why_node(node: &Node, allocations: Vec<AllocWhy>) -> Why {
    let status = format!("{} since {}", node.status.name(), moment(node.status_changed_at));
    let unusable = node.info.drivers.iter().filter(|(_, driver)| !driver.usable);
    let drivers = unusable.map(|(name, driver)| format!("driver {name}: {}", driver.description));
    let plugins = node.plugins.iter().filter_map(|(id, plugin)| {
        let trouble =
            plugin.node.iter().chain(&plugin.controller).find_map(|it| it.trouble.as_ref());
        Some(format!("plugin {id:?}: {}", trouble?))
    });
    Why {
        kind: "node".into(),
        id: node.info.id.to_string(),
        reasons: [status].into_iter().chain(standing(node)).chain(drivers).chain(plugins).collect(),
        allocations,
        ..Why::default()
    }
}

fn standing(node: &Node) -> Option<String> {
    let Some(drain) = node.drain else {
        let enable = format!("`tentpeg node eligibility -enable {}`", node.info.id.short());
        return node.is_ineligible.then(|| format!("it takes no new work until {enable}"));
    };
    let deadline = match drain.force_at {
        Some(at) => format!("a deadline of {}", moment(at)),
        None => "no deadline".into(),
    };
    Some(format!("draining since {}, with {deadline}", moment(drain.started_at)))
}

pub fn why_volume(
    volume: &Volume,
    plugin: &CsiPlugin,
    used: &VolumeUse,
    allocations: Vec<AllocWhy>,
) -> Why {
    let with = |what: String, cause: &str| match cause {
        "" => what,
        cause => format!("{what}: {cause}"),
    };
    let standing = match (volume.is_being_deleted, volume.is_ready(), used.claims.len()) {
        (true, ..) => "it is being deleted",
        (_, false, _) => "its plugin has yet to make or confirm it",
        (.., 0) => "it is ready, and nothing claims it",
        _ => "it is ready",
    };
    let mut reasons = vec![standing.to_owned()];
    if volume.host().is_none() && plugin.nodes_healthy == 0 {
        reasons.push(format!("no node has a healthy instance of plugin {:?}", plugin.id));
    }
    if plugin.controller_required && plugin.controllers_healthy == 0 {
        reasons.push(format!("plugin {:?} has no healthy controller", plugin.id));
    }
    reasons.extend(used.claims.iter().map(|claim| {
        let (alloc, node) = (claim.alloc_id.get(..8).unwrap_or_default(), &claim.node_name);
        let holder = format!("allocation {alloc} ({}) on node {node:?}", claim.name);
        with(format!("{holder} claims it to {}, {}", claim.mode, claim.phase), &claim.waiting_for)
    }));
    let detaching = used.attachments.iter().filter(|attachment| attachment.stage == "detaching");
    reasons.extend(detaching.map(|attachment| attachment.waiting_for.clone()));
    reasons.extend(used.operations.iter().map(|operation| {
        let what = format!("operation {} ({}) is pending", operation.id, operation.kind);
        with(what, &operation.status_description)
    }));
    Why {
        kind: "volume".into(),
        id: volume.spec.key.id.to_string(),
        reasons,
        allocations,
        ..Why::default()
    }
}

pub fn why_on_node(explanation: &Explanation, no_server: bool) -> Why {
    let allocations = explanation.allocs.iter().map(|(alloc, it)| AllocWhy {
        id: alloc.to_string(),
        name: id(it.slot.as_ref()),
        namespace: id(it.slot.as_ref().map(|slot| &slot.job.namespace)),
        job_id: id(it.slot.as_ref().map(|slot| &slot.job.id)),
        node_id: explanation.node.to_string(),
        standing: it.standing.clone(),
        tasks: by_name(&it.tasks, String::clone),
        volumes: by_name(&it.volumes, String::clone),
        ..AllocWhy::default()
    });
    Why {
        kind: "node".into(),
        id: explanation.node.to_string(),
        reasons: explanation.troubles.clone(),
        allocations: allocations.collect(),
        no_server,
        ..Why::default()
    }
}

pub fn audit(holdings: &[call::Holding]) -> Vec<Holding> {
    let view = |holding: &call::Holding| Holding {
        kind: holding.kind.name().into(),
        name: holding.name.clone(),
        alloc_id: id(holding.alloc),
        task: id(holding.task.as_ref()),
        attempt: holding.attempt.unwrap_or_default(),
        standing: holding.standing.clone().unwrap_or_default(),
        leaked: holding.standing.is_none(),
    };
    holdings.iter().map(view).collect()
}

fn moment(at: Timestamp) -> String {
    time(at).map(|at| format!("{at:.0}")).unwrap_or_default()
}
