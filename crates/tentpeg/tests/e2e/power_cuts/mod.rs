//! The real binary in a virtual machine: real power cuts, real reboots, and cgroup v2 alone.

mod containers;
mod volumes;

use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Isolation, wait_for_ok, wait_until};

use crate::harness::guest::{Guest, Machine};
use crate::harness::{AWAITS_ASSIGNMENT, Job, Task};

/// For one wait, and for a whole story. Both allow for emulation on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);
const DEADLINE: Duration = Duration::from_secs(1800);

const SERVER: u16 = 4646;
/// The same server, where the node `old` does not look for it.
const HIDDEN_SERVER: u16 = 7646;
const OLD_NODE: u16 = 5646;
const NEW_NODE: u16 = 6646;

fn with_machine(story: impl FnOnce(&Machine)) {
    Isolation::default().deadline(DEADLINE).run(|| {
        testkit::lengthen_waits(PATIENCE);
        if let Some(machine) = Machine::new() {
            story(&machine);
        }
    });
}

/// A service that says, on the witnessed line, where it has started.
fn service(id: &str) -> Job {
    Job::service(id, announcing("exec sleep 86400"))
}

fn announcing(then: &str) -> Task {
    Task::shell(&format!("echo $NOMAD_JOB_NAME on ${{node.unique.name}} >/dev/ttyS2; {then}"))
}

/// Starts an agent whose data is on the disk, and returns its pid.
fn start_agent(guest: &Guest, name: &str, port: u16, flags: &str) -> String {
    let config = json!({
        "ports": { "http": port, "rpc": port + 1 },
        "client": { "network_interface": "lo", "options": { "driver.raw_exec.enable": "1" } },
    });
    guest.run(&format!("echo {} >/tmp/{name}.json", quoted(&config)));
    let place = format!("-node={name} -data-dir=/disk/{name} -config=/tmp/{name}.json");
    guest.run(&format!("tentpeg agent {place} {flags} >/dev/ttyS0 2>&1 & printf $!"))
}

fn start_node(guest: &Guest, name: &str, port: u16, servers: &[u16]) -> String {
    let servers: Vec<_> = servers.iter().map(|port| format!("127.0.0.1:{}", port + 1)).collect();
    start_agent(guest, name, port, &format!("-client -servers={}", servers.join(",")))
}

fn quoted(value: &Value) -> String {
    format!("'{}'", value.to_string().replace('\'', r"'\''"))
}

fn fetch(port: u16, path: &str) -> String {
    format!("wget -qO- 'http://127.0.0.1:{port}/v1/{path}'")
}

fn submission(job: &Job) -> String {
    format!("{} --post-data {}", fetch(SERVER, "jobs"), quoted(&json!({ "Job": job.0 })))
}

/// Polls the API until its answer meets a condition, and returns that answer.
#[track_caller]
fn wait_for_answer(guest: &Guest, port: u16, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for_ok(&format!("the wanted answer from {path}"), || {
        let answer = serde_json::from_str(&guest.try_run(&fetch(port, path))?).unwrap();
        if holds(&answer) { Ok(answer) } else { Err(format!("{answer:#}")) }
    })
}

/// Waits until a job has one allocation on a node, with this client status, and returns it.
#[track_caller]
fn wait_for_alloc(guest: &Guest, port: u16, job: &str, node: &str, status: &str) -> Value {
    let on_node = |allocs: &Value| -> Vec<Value> {
        allocs.as_array().unwrap().iter().filter(|it| it["NodeName"] == node).cloned().collect()
    };
    let holds =
        |allocs: &Value| matches!(&on_node(allocs)[..], [it] if it["ClientStatus"] == status);
    on_node(&wait_for_answer(guest, port, &format!("job/{job}/allocations"), holds)).remove(0)
}

#[track_caller]
fn wait_until_witnessed(machine: &Machine, lines: &[&str]) {
    wait_for_ok(&format!("the starts are {lines:?}"), || {
        let seen = machine.witnessed();
        if seen == lines { Ok(()) } else { Err(format!("{seen:?}")) }
    });
}

/// Submits job after job, and cuts the power upon an acknowledgement. Returns all that had one.
fn cut_power_while_submitting(guest: Guest, prefix: &str) -> Vec<String> {
    const BEFORE_THE_CUT: usize = 5;
    let unplaceable = submission(&service("@").on_node_named("nowhere"));
    let submit = unplaceable.replace('@', &format!("{prefix}-'$n'"));
    guest.run("echo this is never synced >/disk/unsynced");
    guest.begin(&format!("for n in $(seq 100); do {submit} >/dev/null && echo {prefix}-$n; done"));
    let mut acknowledged: Vec<_> = (0..BEFORE_THE_CUT).map(|_| guest.line()).collect();
    acknowledged.extend(guest.cut_power().into_iter().take_while(|line| !line.is_empty()));
    acknowledged
}

#[test]
fn what_was_acknowledged_or_finished_before_a_power_cut_stays_so() {
    with_machine(|machine| {
        let boot = || {
            let guest = machine.boot();
            start_agent(&guest, "old", SERVER, "-server -client");
            wait_for_answer(&guest, SERVER, "nodes", |nodes| nodes[0]["Status"] == "ready");
            guest
        };
        let guest = boot();
        let once_more = json!({ "RestartPolicy": { "Attempts": 1, "Delay": 1_000_000 } });
        guest.run(&submission(&Job::batch("finished", announcing("true"))));
        guest.run(&submission(&service("restarts").no_retries().with_group(once_more)));
        guest.run(&submission(&service("gives-up").no_retries()));
        wait_for_alloc(&guest, SERVER, "finished", "old", "complete");
        wait_for_alloc(&guest, SERVER, "restarts", "old", "running");
        wait_for_alloc(&guest, SERVER, "gives-up", "old", "running");
        let first_starts = ["finished on old", "gives-up on old", "restarts on old"];
        wait_until_witnessed(machine, &first_starts);
        let acknowledged = cut_power_while_submitting(guest, "job");

        let guest = boot();
        assert_eq!(guest.run("cat /disk/unsynced 2>/dev/null; true"), "", "the cut lost nothing");
        let jobs = wait_for_answer(&guest, SERVER, "jobs", |_| true);
        let is_listed = |id: &&String| jobs.as_array().unwrap().iter().any(|job| job["ID"] == **id);
        let lost: Vec<_> = acknowledged.iter().filter(|id| !is_listed(id)).collect();
        assert!(lost.is_empty(), "of {acknowledged:?}, the server lost {lost:?}");

        let has_restarted = |allocs: &Value| {
            let task = &allocs[0]["TaskStates"]["main"];
            task["State"] == "running" && task["Restarts"] == 1
        };
        wait_for_answer(&guest, SERVER, "job/restarts/allocations", has_restarted);
        for (job, status) in [("restarts", "running"), ("gives-up", "failed")] {
            let task = &wait_for_alloc(&guest, SERVER, job, "old", status)["TaskStates"]["main"];
            let mut events = task["Events"].as_array().unwrap().iter();
            let unknown = "Outcome unknown: the node rebooted";
            assert!(events.any(|event| event["DisplayMessage"] == unknown), "{task:#}");
        }
        wait_for_alloc(&guest, SERVER, "finished", "old", "complete");
        wait_until_witnessed(machine, &[&first_starts[..], &["restarts on old"]].concat());
    });
}

#[test]
fn the_eager_reboot_starts_nothing_that_was_stopped_or_moved() {
    with_machine(|machine| {
        let guest = machine.boot();
        start_agent(&guest, "server", SERVER, "-server");
        start_node(&guest, "old", OLD_NODE, &[SERVER]);
        wait_for_answer(&guest, SERVER, "nodes", |nodes| nodes[0]["Status"] == "ready");
        let at_once = json!({ "RestartPolicy": { "Attempts": 5, "Delay": 1_000_000 } });
        for job in [service("kept").on_node_named("old"), service("moved"), service("stopped")] {
            guest.run(&submission(&job.with_group(at_once.clone())));
        }
        let jobs = ["kept", "moved", "stopped"];
        let before = jobs.map(|job| wait_for_alloc(&guest, SERVER, job, "old", "running"));
        wait_until_witnessed(machine, &["kept on old", "moved on old", "stopped on old"]);
        guest.cut_power();

        let guest = machine.boot();
        start_node(&guest, "old", OLD_NODE, &[SERVER]);
        let all_wait = || {
            let why = guest.try_run(&fetch(OLD_NODE, "client/why")).unwrap_or_default();
            why.matches(AWAITS_ASSIGNMENT).count() == jobs.len()
        };
        wait_until("the node's planner waits for its assignment", all_wait);

        let hidden = start_agent(&guest, "server", HIDDEN_SERVER, "-server");
        wait_for_answer(&guest, HIDDEN_SERVER, "nodes", |_| true);
        let address = format!("-address=http://127.0.0.1:{HIDDEN_SERVER}");
        guest.run(&format!("tentpeg job stop -detach {address} stopped"));
        start_node(&guest, "new", NEW_NODE, &[HIDDEN_SERVER, SERVER]);
        wait_for_alloc(&guest, HIDDEN_SERVER, "moved", "new", "running");
        let mut starts = vec!["kept on old", "moved on new", "moved on old", "stopped on old"];
        wait_until_witnessed(machine, &starts);
        assert!(all_wait());

        guest.run(&format!("kill {hidden}; while [ -e /proc/{hidden} ]; do sleep 0.1; done"));
        start_agent(&guest, "server", SERVER, "-server");
        starts.insert(0, "kept on old");
        assert_eq!(wait_for_alloc(&guest, SERVER, "kept", "old", "running")["ID"], before[0]["ID"]);
        wait_for_alloc(&guest, SERVER, "moved", "old", "complete");
        wait_for_alloc(&guest, SERVER, "stopped", "old", "complete");
        wait_until_witnessed(machine, &starts);
        guest.run(&format!("tentpeg node audit -address=http://127.0.0.1:{OLD_NODE}"));
    });
}

/// A test that needs cgroup v1 has `v1` in its name. Any other that is skipped is a failure.
/// Runs one module of this very binary in the guest.
fn passes_on_cgroup_v2_alone(module: &str, cpus: u32) {
    with_machine(|machine| {
        machine.add_program(&std::env::current_exe().unwrap(), "bin/e2e");
        let guest = machine.boot_with_cpus(cpus);
        assert_eq!(guest.run("grep cgroup /proc/mounts | cut -d' ' -f3").trim(), "cgroup2");
        let options = "--skip v1 --test-threads 1 --color never";
        let output =
            guest.run(&format!("CI=true TENTPEG_TEST_DISK=/disk e2e {module}:: {options}"));
        println!("{output}");
        let passed = |line: &str| line.starts_with("test ") && line.ends_with(" ... ok");
        assert!(output.lines().any(passed), "the guest ran no test of {module}");
    });
}

#[test]
fn lifecycles_work_on_cgroup_v2_alone() {
    passes_on_cgroup_v2_alone("tasks::lifecycle", 1);
}

#[test]
fn limits_hold_on_cgroup_v2_alone() {
    // One core to reserve, and one for the other tasks.
    passes_on_cgroup_v2_alone("tasks::limits", 2);
}

#[test]
fn kills_finish_on_cgroup_v2_alone() {
    passes_on_cgroup_v2_alone("recovery::kills_finish", 1);
}
