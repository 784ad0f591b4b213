//! What must come to hold once the faults are over.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{Process, scratch, wait_for_ok};

use super::cast::{Cluster, rpc_address};
use super::client::BUSY;
use super::network::COUNT;
use super::writer;
use crate::harness::{self, Agent, Job, Task, Volume, volume};

/// Waits until the servers agree, every node is back, and each job runs once. Returns the jobs.
#[track_caller]
pub fn wait_for_convergence(cluster: &Cluster) -> Vec<Value> {
    wait_for_ok("the cluster converges", || {
        cluster.assert_all_are_alive();
        let leader = cluster.leader().ok_or("no server leads")?;
        for server in &cluster.servers {
            if server.try_get("status/leader")? != rpc_address(leader) {
                return Err(format!("{} does not follow {leader}", server.address()));
            }
        }
        let nodes = agreed(cluster, "nodes?")?;
        if nodes.len() != COUNT || nodes.iter().any(|node| node["Status"] != "ready") {
            return Err(format!("not every node is ready: {}", json!(nodes)));
        }
        let jobs = agreed(cluster, "jobs?")?;
        check_each_runs_once(&jobs, &agreed(cluster, "allocations?")?, sleepers())?;
        agreed(cluster, "evaluations?")?;
        agreed(cluster, "volumes?type=csi&")?;
        Ok(jobs)
    })
}

/// A list, if each server's own copy of it is what a fresh read gives.
fn agreed(cluster: &Cluster, query: &str) -> Result<Vec<Value>, String> {
    let fresh = list(&cluster.servers[0], query)?;
    for server in &cluster.servers {
        let own = list(server, &format!("{query}stale"))?;
        if own != fresh {
            let pair = own.iter().zip(&fresh).find(|(own, fresh)| own != fresh);
            return Err(format!("{} differs in {query}: {}", server.address(), json!(pair)));
        }
    }
    Ok(fresh)
}

fn list(server: &Agent, path: &str) -> Result<Vec<Value>, String> {
    let mut items: Vec<Value> = serde_json::from_value(server.try_get(path)?).unwrap();
    // This index is only a bound, which a server raises when it loads the state.
    for summary in items.iter_mut().filter_map(|item| item.get_mut("JobSummary")) {
        summary["ModifyIndex"].take();
    }
    Ok(items)
}

/// The job of each process of the clients' tasks.
fn sleepers() -> Vec<String> {
    let job_of = |process: Process| match &process.argv[..] {
        [program, _, marker] if program.ends_with("sleep") => Some(format!("{BUSY}{marker}")),
        _ => None,
    };
    testkit::processes().into_iter().filter_map(job_of).collect()
}

/// Both by the servers' account and by the processes on the hosts.
fn check_each_runs_once(
    jobs: &[Value],
    allocs: &[Value],
    sleepers: Vec<String>,
) -> Result<(), String> {
    let live: Vec<_> = allocs.iter().filter(|alloc| !has_ended(alloc)).collect();
    if let Some(alloc) = live.iter().find(|alloc| alloc["ClientStatus"] != "running") {
        return Err(format!("an allocation is unsettled: {alloc:#}"));
    }
    let wanted = jobs.iter().filter(|job| job["Stop"] == false).map(|job| text(&job["ID"]));
    let wanted = sorted(wanted.filter(|id| id.starts_with(BUSY) || id == writer::JOB));
    let running = sorted(live.iter().map(|alloc| text(&alloc["JobID"])));
    // The writer's own history shows that it runs, and runs alone.
    let processes = sorted(sleepers.into_iter().chain([writer::JOB.to_owned()]));
    if running == wanted && processes == wanted {
        return Ok(());
    }
    Err(format!("wanted {wanted:?}\nallocations {running:?}\nprocesses {processes:?}"))
}

fn has_ended(alloc: &Value) -> bool {
    ["complete", "failed", "lost"].iter().any(|status| alloc["ClientStatus"] == *status)
}

/// Waits until every job with a task is stopped, and the volume is free.
#[track_caller]
pub fn stop_everything(server: &Agent, data: &Volume) {
    wait_for_ok("every allocation has ended", || {
        let allocs = list(server, "allocations")?;
        let live: Vec<_> = allocs.iter().filter(|alloc| !has_ended(alloc)).collect();
        for alloc in live.iter().filter(|alloc| alloc["DesiredStatus"] == "run") {
            let stop = server.request(Method::DELETE, &format!("job/{}", text(&alloc["JobID"])));
            stop.send().map_err(|error| error.to_string())?;
        }
        if live.is_empty() { Ok(()) } else { Err(format!("{:#}", json!(live))) }
    });
    server.wait_for_claims(&data.id, 0);
    volume::wait_until_all_are_released();
}

/// The writer's file, from a fresh mount, which no cache of the writer's can answer for.
#[track_caller]
pub fn read_rows(server: &Agent, data: &Volume) -> String {
    let copy = scratch().join("rows");
    let script = format!("cp data/rows {copy:?}.$$ && mv {copy:?}.$$ {copy:?}");
    super::submit(server, &Job::batch("reader", Task::shell(&script)).mounting(data, "data"));
    let rows = wait_for_ok("the volume is read", || fs::read(&copy));
    String::from_utf8_lossy(&rows).into_owned()
}

/// Takes the cluster down, and holds the host to being empty at each stage.
#[track_caller]
pub fn assert_nothing_leaks(cluster: Cluster) {
    cluster.assert_all_are_alive();
    let Cluster { mut nodes, servers, etcd, .. } = cluster;
    for node in &nodes {
        wait_for_ok("the node collects every allocation, and its audit finds no leak", || {
            node.try_get("client/gc")?;
            let entries = node.data_dir.join("alloc").read_dir().into_iter().flatten().flatten();
            let left: Vec<_> = entries.map(|it| it.path()).filter(|it| it.is_dir()).collect();
            let audit = node.cli(&["node", "audit"]);
            let is_clean = left.is_empty() && audit.status.success();
            if is_clean {
                Ok(())
            } else {
                Err(format!("{left:?}\n{}{}", audit.stdout, audit.stderr))
            }
        });
    }
    drop(etcd);
    harness::wait_until_no_task_is_left();
    drop(servers);
    for node in &mut nodes {
        node.terminate();
        node.clean_up().succeeds();
    }
    harness::wait_until_nothing_is_left();
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn sorted(ids: impl Iterator<Item = String>) -> Vec<String> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort();
    ids
}

#[test]
fn a_job_that_runs_twice_or_not_at_all_or_after_its_stop_has_not_converged() {
    let jobs = [(writer::JOB, false), ("busy-a", false), ("busy-b", true), ("idle-c", false)];
    let jobs = jobs.map(|(id, stop)| json!({ "ID": id, "Stop": stop }));
    let check = |allocs: &[(&str, &str)], sleepers: &[&str]| {
        let allocs = allocs.iter().chain(&[(writer::JOB, "running"), ("busy-b", "complete")]);
        let allocs = allocs.map(|(job, status)| json!({ "JobID": job, "ClientStatus": status }));
        let sleepers = sleepers.iter().map(|&job| job.to_owned()).collect();
        check_each_runs_once(&jobs, &allocs.collect::<Vec<_>>(), sleepers)
    };
    let running = ("busy-a", "running");
    check(&[running, ("busy-a", "lost")], &["busy-a"]).unwrap();
    check(&[], &[]).unwrap_err();
    check(&[running], &[]).unwrap_err();
    check(&[running], &["busy-a", "busy-a"]).unwrap_err();
    check(&[running], &["busy-a", "busy-b"]).unwrap_err();
    check(&[running, running], &["busy-a"]).unwrap_err();
    check(&[running, ("busy-b", "running")], &["busy-a"]).unwrap_err();
    check(&[("busy-a", "unknown")], &["busy-a"]).unwrap_err();
}
