//! What `tentpeg why` and `tentpeg node audit` tell an operator.

use std::fs;

use serde_json::{Value, json};
use testkit::isolated;

use crate::harness::*;

fn json_of(output: &str) -> Value {
    serde_json::from_str(output).unwrap()
}

#[test]
fn why_gives_each_cause_that_keeps_a_job_unplaced() {
    isolated(|| {
        let agent = Agent::both().start();
        let large = Task::probe("large").with(json!({ "Resources": { "MemoryMB": 60_000 } }));
        let large = agent.launch(&Job::service("large", large).count(3));
        agent.submit(&Job::probe("picky").constrained("${node.class}", "gpu"));

        let unplaced =
            ["failed to place 2 allocations", "Dimension \"memory\" exhausted on 1 node"];
        let answer = agent.wait_for_why("lar", &unplaced);
        assert!(answer.contains(&format!("Allocation {} (large.group[", &large.alloc[..8])));
        agent.wait_for_why("picky", &["${node.class} = gpu", "1 node excluded"]);

        let error = agent.cli(&["why", "nothing"]).exits_with(1).stderr;
        assert!(
            error.contains(
                "No job, allocation, node, volume or plugin with prefix or ID \"nothing\""
            ),
            "{error}"
        );
    });
}

#[test]
fn why_tells_of_waits_ends_reschedules_and_replacements() {
    isolated(|| {
        let agent = Agent::both().start();
        let prestart = json!({ "Lifecycle": { "Hook": "prestart" } });
        let first = Task::probe("ordered").named("migrate").with(prestart);
        agent.submit(&Job::service("ordered", Task::probe("main")).task(first));
        agent.wait_for_why("ordered", &["Task \"main\": waiting for task \"migrate\""]);

        let later = json!({ "ReschedulePolicy": { "Delay": 1800 * SECOND, "Unlimited": true } });
        let failing = agent.launch(&Job::probe("failing").restarts(0, 0).with_group(later));
        failing.exit_with_42();
        agent.wait_for_why("failing", &["will be rescheduled at 2", "failed: Exit Code: 42"]);

        let db = agent.launch(&Job::probe("db"));
        agent.cli(&["alloc", "stop", "-detach", &db.alloc]).succeeds();
        db.journal.wait_for_start(2);
        let next = agent.wait_for_alloc("db", "running");
        let replaced = format!("replaced by allocation {}", &next[..8]);
        agent.wait_for_why(&db.alloc[..8], &["an operator stopped it", &replaced, "Node: ended"]);

        let why = json_of(&agent.cli(&["why", "-json", "db"]).succeeds());
        let allocations = why["Allocations"].as_array().unwrap();
        assert_eq!((&why["Kind"], allocations.len()), (&json!("job"), 1), "{why:#}");
        assert_eq!(allocations[0]["ID"], next);
        assert_eq!(allocations[0]["Tasks"], json!({ "main": "running" }));
    });
}

#[test]
fn why_says_what_the_server_knows_when_the_node_is_out_of_reach() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let (db, id) = (server.launch(&Job::probe("db")), node.node_id());
        server.wait_for_why(&id[..8], &["ready since 2", &db.alloc[..8], "Node: wanted"]);

        node.kill();
        server.stop_job("db");
        let known = ["cannot ask node", "its job was stopped", "running, when last reported"];
        server.wait_for_why(&db.alloc, &known);
    });
}

#[test]
fn why_says_what_the_node_knows_when_the_server_hangs() {
    isolated(|| {
        let (mut server, node) = Agent::apart();
        let db = server.launch(&Job::probe("db"));
        server.process.signal(rustix::process::Signal::STOP);
        let answer = node.cli(&["why", &db.alloc[..8]]).succeeds();
        assert!(answer.contains("Task \"main\": running\n") && answer.contains("no server"));
    });
}

#[test]
fn an_audit_lists_all_that_a_task_holds_and_needs_no_server() {
    isolated(|| {
        let (mut server, node) = Agent::apart();
        let db = server.launch(&Job::probe("db"));
        let holdings = json_of(&server.cli(&["node", "audit", "-json"]).succeeds());
        let names_of = |kind: &str| -> Vec<String> {
            let ours = holdings.as_array().unwrap().iter().filter(|it| it["AllocID"] == db.alloc);
            let of_kind = ours.filter(|it| it["Kind"] == kind && it["Standing"] == "wanted");
            of_kind.map(|it| it["Name"].as_str().unwrap().to_owned()).collect()
        };
        let mut cgroups: Vec<_> =
            host::cgroups_of(&db.alloc).iter().map(|it| it.display().to_string()).collect();
        cgroups.sort();
        assert_eq!(names_of("cgroup"), cgroups);
        assert_eq!(names_of("keeper"), [host::parent_of(db.pid).to_string()]);
        assert!(names_of("process").contains(&db.pid.to_string()));
        let directories = [host::run_dir().join("attempts"), node.data_dir.join("alloc")];
        let directories = directories.map(|parent| parent.join(&db.alloc).display().to_string());
        let listed = names_of("directory");
        assert!(
            listed.len() == 2 && directories.iter().all(|it| listed.contains(it)),
            "{listed:?}"
        );

        server.kill();
        node.wait_for_why("db", &["no server in reach"]);
        let rows = |args: &[&str]| node.cli(args).succeeds().matches(" cgroup ").count();
        assert_eq!(rows(&["node", "audit"]), 1);
        assert_eq!(rows(&["node", "audit", "-verbose", &node.node_id()[..8]]), cgroups.len());
    });
}

#[test]
fn an_audit_fails_on_a_leak_and_the_next_start_releases_it() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let db = agent.launch(&Job::probe("db"));
        let cgroup = host::cgroups_of(&db.alloc).remove(0);
        let leak = cgroup.with_file_name("0badc0de-0000-4000-8000-000000000000.lost.1");
        fs::create_dir(&leak).unwrap();

        let report = agent.cli(&["node", "audit"]).exits_with(2).stdout;
        let leaked: Vec<_> = report.lines().filter(|line| line.contains("LEAKED")).collect();
        assert!(matches!(leaked[..], [line] if line.ends_with(leak.to_str().unwrap())), "{report}");
        assert!(report.ends_with("Found 1 leak.\n") && leak.exists());

        agent.kill();
        agent.restart();
        testkit::wait_until("the leak is released", || !leak.exists());
        assert!(agent.cli(&["node", "audit"]).succeeds().ends_with("Nothing has leaked.\n"));
        db.assert_undisturbed();
    });
}
