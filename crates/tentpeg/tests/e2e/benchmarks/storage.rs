//! What volumes and pools cost.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::{SAMPLES, keepers, report, time};
use crate::harness::{Agent, Job, Task, Volume, host, volume};

const VOLUMES: usize = 200;
/// Long enough for a probe of each plugin.
const IDLE_SPELL: Duration = Duration::from_secs(30);

#[test]
#[ignore = "a benchmark"]
fn mounted_volumes_cost_nothing_while_idle_and_are_released_at_once() {
    testkit::isolated(|| {
        let agent = Agent::both().start();
        agent.wait_for_plugin("local", 1);
        report_idle_cost(&agent, 0);

        let tasks: Vec<_> = (0..VOLUMES).map(|number| start_on_a_volume(&agent, number)).collect();
        report_idle_cost(&agent, VOLUMES);

        let times = tasks.iter().take(SAMPLES).map(|(alloc, pid)| {
            let target = volume::target_of(alloc);
            let kill = || host::signal(*pid, rustix::process::Signal::KILL);
            time(kill, || !linux::mount::is_mount_point(&target).unwrap())
        });
        report("from a task's SIGKILL until its volume is unpublished", times);

        (0..VOLUMES).for_each(|number| agent.stop_job(&format!("v{number}")));
        volume::wait_until_all_are_released();
    });
}

#[test]
#[ignore = "a benchmark"]
fn a_new_profile_shows_in_the_pools_at_once() {
    testkit::isolated(|| {
        let agent = Agent::both().start();
        agent.wait_for_plugin("local", 1);
        let times = (0..SAMPLES).map(|number| {
            let name = format!("profile-{number}");
            let profile = json!({
                "csi_plugin_type_selector": { "plugin_type": "local" },
                "volume_capabilities": {
                    "mount": {},
                    "access_mode": { "mode": "SINGLE_NODE_WRITER" },
                },
            });
            let set = json!({ "profile_matrix": { &name: profile } });
            let is_offered = || {
                let pools = agent.get("storage/pools");
                pools.as_array().unwrap().iter().any(|pool| pool["Profile"] == *name)
            };
            time(|| drop(agent.put("storage/profiles", &set)), is_offered)
        });
        report("from applying a profile until its pool is listed", times);
    });
}

/// Returns the allocation, and its task's pid.
fn start_on_a_volume(agent: &Agent, number: usize) -> (String, u32) {
    let (volume, marker) = (Volume::local(&format!("v{number}")), testkit::marker());
    agent.create_volume(&volume);
    let job = Job::service(&volume.id, Task::sleeper(&marker));
    agent.submit(&job.no_retries().mounting(&volume, "data"));
    (agent.wait_for_alloc(&volume.id, "running"), testkit::pids_with(&marker)[0])
}

fn report_idle_cost(agent: &Agent, volumes: usize) {
    let (pid, plugin) = (agent.process.pid(), agent.local_plugin());
    let groups =
        [("the agent", vec![pid]), ("the plugin", vec![plugin]), ("the keepers", keepers())];
    let before = groups.each_ref().map(|(_, pids)| work_done(pids));
    std::thread::sleep(IDLE_SPELL);
    for ((name, pids), before) in groups.iter().zip(before) {
        let later = work_done(pids).into_iter().map(|(thread, (nanoseconds, wakes))| {
            let (earlier, earlier_wakes) = before.get(&thread).copied().unwrap_or_default();
            (Duration::from_nanos(nanoseconds - earlier), wakes - earlier_wakes)
        });
        let (cpu, wakes): (Vec<_>, Vec<_>) = later.unzip();
        let (cpu, wakes) = (cpu.iter().sum::<Duration>(), wakes.iter().sum::<u64>());
        println!(
            "{volumes} volumes, idle for {IDLE_SPELL:?}: {name} ({} processes) ran {wakes} times, \
             for {cpu:.1?}",
            pids.len()
        );
    }
}

/// For each thread, its nanoseconds on a CPU, and how often it was put on one.
fn work_done(pids: &[u32]) -> BTreeMap<PathBuf, (u64, u64)> {
    let threads = pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).unwrap());
    let work = threads.flatten().filter_map(|thread| {
        let text = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        let fields: Vec<u64> = text.split_whitespace().map(|it| it.parse().unwrap()).collect();
        Some((thread.path(), (fields[0], fields[2])))
    });
    work.collect()
}
