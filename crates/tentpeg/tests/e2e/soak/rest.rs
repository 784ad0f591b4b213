//! What must come to hold after each round, and at the end.

use serde_json::Value;

use super::cast::{Cluster, LASTING_PROFILE, POOL_VOLUME_MIB};
use super::churn::{ROLLING, ROLLING_COUNT};
use super::residents::{LOCAL_VOLUMES, Residents};
use crate::pools::site::{CAPACITY, equal, text};

/// Waits until the server, the nodes and the pools show only the work that outlasts a round.
#[track_caller]
pub fn wait_for_rest(cluster: &Cluster, residents: &Residents) {
    let mut instances = residents.names();
    instances.extend((0..ROLLING_COUNT).map(|_| ROLLING.to_owned()));
    wait_until_only(cluster, &instances, &residents.volumes());
    wait_for_pools(cluster, CAPACITY - LOCAL_VOLUMES * POOL_VOLUME_MIB);
}

/// Stops every job, deletes every volume, and has the command line audit each node.
#[track_caller]
pub fn empty(cluster: &Cluster, residents: &Residents) {
    cluster.server.stop_job(ROLLING);
    residents.stop(cluster);
    cluster.finish_deleting(cluster.start_deleting(&residents.volumes()));
    wait_until_only(cluster, &[], &[]);
    wait_for_pools(cluster, CAPACITY);
    assert_eq!(cluster.plugin.volume_names(), [""; 0]);
    for node in &cluster.nodes {
        cluster.cli(node, &["node", "audit"]).unwrap();
    }
}

/// `instances` has a job's id once for each of its allocations.
#[track_caller]
fn wait_until_only(cluster: &Cluster, instances: &[String], volumes: &[String]) {
    let allocs = cluster.wait("the server has collected all that has ended", || {
        cluster.server.put("system/gc", &Value::Null);
        let allocs = cluster.list("allocations")?;
        if let Some(alloc) = allocs.iter().find(|alloc| alloc["ClientStatus"] != "running") {
            return Err(format!("{alloc:#}"));
        }
        equal(sorted(each(&allocs, "JobID")), sorted(instances.to_vec()))?;
        let mut jobs = sorted(instances.to_vec());
        jobs.dedup();
        equal(sorted(each(&cluster.list("jobs")?, "ID")), jobs)?;
        equal(sorted(cluster.volume_ids()?), sorted(volumes.to_vec()))?;
        equal(cluster.list("storage/operations?status=pending")?, vec![])?;
        Ok(each(&allocs, "ID"))
    });
    for node in &cluster.nodes {
        cluster.wait("a node holds nothing but for running allocations", || {
            // What the server collected while a node was away stays there, up to `gc_max_allocs`.
            node.try_get("client/gc")?;
            let audit = node.try_get("client/audit")?;
            let is_stray = |held: &&Value| {
                let owner = held["AllocID"].as_str().filter(|id| !id.is_empty());
                held["Leaked"] == true || owner.is_some_and(|id| !allocs.iter().any(|it| it == id))
            };
            equal(audit.as_array().into_iter().flatten().filter(is_stray).collect(), vec![])
        });
    }
}

#[track_caller]
fn wait_for_pools(cluster: &Cluster, free_mib: u64) {
    cluster.wait("each disk offers all its free space", || {
        let pools = cluster.list("storage/pools")?;
        let lasting = pools.iter().filter(|pool| pool["Profile"] == LASTING_PROFILE);
        let free = lasting.map(|pool| pool["FreeBytes"].as_u64().unwrap());
        equal(free.collect(), vec![free_mib << 20; cluster.nodes.len()])
    });
}

fn each(items: &[Value], field: &str) -> Vec<String> {
    items.iter().map(|item| text(&item[field])).collect()
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}
