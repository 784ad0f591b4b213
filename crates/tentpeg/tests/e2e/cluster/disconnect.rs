//! What becomes of a silent node's work: the `disconnect` block, and `node fence`.

use rustix::process::Signal;
use serde_json::{Value, json};
use testkit::{is_alive, isolated, wait_for};

use super::leases::leased;
use crate::harness::*;

fn probe(name: &str, disconnect: &Value) -> Job {
    Job::probe(name).with_group(json!({ "Disconnect": disconnect }))
}

#[track_caller]
fn replacement_of(server: &Agent, alloc: &str) -> String {
    wait_for(&format!("{alloc} is replaced"), || {
        let next = server.try_get(&format!("allocation/{alloc}")).ok()?["NextAllocation"].take();
        next.as_str().filter(|id| !id.is_empty()).map(str::to_owned)
    })
}

#[test]
fn each_field_of_the_block_decides_which_copy_is_left_when_a_node_returns() {
    isolated(|| {
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let first = Agent::client_of(&server).start();
        let within_an_hour = |rule| json!({ "LostAfter": 3600 * SECOND, "Reconcile": rule });
        let [original, longest, replacement, lost, unreplaced] = [
            probe("original", &within_an_hour("keep_original")),
            probe("longest", &within_an_hour("longest_running")),
            probe("replacement", &within_an_hour("keep_replacement")),
            probe("lost", &json!({ "LostAfter": SECOND, "Reconcile": "keep_original" })),
            probe("unreplaced", &json!({ "Replace": false })),
        ]
        .map(|job| server.launch(&job));
        let (id, _second) = (first.node_id(), Agent::client_of(&server).port(6646).start());

        host::stop(first.process.pid());
        server.wait_for_node(&id, "disconnected");
        for it in [&original, &longest, &replacement, &lost] {
            it.journal.wait_for_start(2);
            server.wait_for_alloc(&it.journal.0, "running");
        }
        assert_eq!(server.wait_for_alloc("original", "unknown"), original.alloc);
        server.wait_for_why(&original.alloc, &["by its lost_after"]);
        assert_eq!(server.wait_for_alloc("lost", "lost"), lost.alloc);
        server.wait_for_why(&unreplaced.alloc, &["replace = false", "tentpeg alloc stop"]);

        host::signal(first.process.pid(), Signal::CONT);
        for (it, is_kept) in
            [(original, true), (longest, true), (replacement, false), (lost, false)]
        {
            let (name, pids) = (&it.journal.0, it.journal.starts());
            assert_eq!(server.wait_for_alloc(name, "complete") != it.alloc, is_kept, "{name}");
            assert_eq!(server.wait_for_alloc(name, "running") == it.alloc, is_kept, "{name}");
            assert_eq!(Vec::from_iter(pids.into_iter().map(is_alive)), [is_kept, !is_kept]);
        }
        assert_eq!(server.wait_for_alloc("unreplaced", "running"), unreplaced.alloc);
        unreplaced.assert_undisturbed();
    });
}

/// MESOS-10018.
#[test]
fn taking_a_silent_node_out_of_service_does_not_count_as_its_tasks_having_stopped() {
    isolated(|| {
        let (disk, data) = volume::shared_disk();
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let node = |port| Agent::client_of(&server).port(port).config(&disk).start();
        let first = node(5646);
        server.create_volume(&data);
        let jobs = [Job::writer("db", &data), leased(Job::probe("leased"), 3600)];
        let [db, leased] = jobs.each_ref().map(|job| server.launch(job));
        let (id, _second) = (first.node_id(), node(6646));
        server.wait_for_plugin("local", 2);

        host::stop(first.process.pid());
        server.wait_for_node(&id, "down");
        server.wait_for_why(&db.alloc, &["stays with the node", "no lease", "tentpeg node fence"]);
        server.cli(&["alloc", "stop", "-detach", &leased.alloc]).succeeds();
        let held_back = replacement_of(&server, &leased.alloc);
        server.wait_for_why(&held_back, &["for its lease to run out"]);

        for job in &jobs {
            server.delete(&format!("job/{}?purge=true", job.0["ID"].as_str().unwrap()));
        }
        server.collect_garbage();
        let purge = server.request(reqwest::Method::PUT, &format!("node/{id}/purge")).send();
        assert!(purge.unwrap().text().unwrap().contains("tentpeg node fence"));
        jobs.iter().for_each(|job| drop(server.submit(job)));
        server.wait_for_why("db", &["which is down", "tentpeg node fence"]);
        server.wait_for_why("leased", &["for its lease to run out"]);
        db.assert_undisturbed();
        assert_eq!(leased.journal.lines().len(), 1);

        host::signal(first.process.pid(), Signal::CONT);
        for it in [db, leased] {
            it.journal.wait_for_start(2);
            assert_eq!(it.journal.lines()[1], "INT");
        }
    });
}

#[test]
fn a_fenced_node_that_returns_clears_its_old_work_away_before_it_starts_anything() {
    isolated(|| {
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let mut node = Agent::client_of(&server).start();
        let data = server.made(Volume::local("data"));
        let poststop = json!({ "Lifecycle": { "Hook": "poststop" } });
        let job =
            Job::slow_to_stop("db", &data).task(Task::probe("late").named("late").with(poststop));
        let (db, id) = (server.launch(&job), node.node_id());
        node.kill();
        server.wait_for_node(&id, "down");
        // So that the fence finds it already told to stop.
        server.stop_job("db");
        server.wait_for_alloc("db", "lost");
        server.cli(&["node", "fence", &id]).succeeds();

        let target = volume::target_of(&db.alloc);
        let count = format!("grep -cF {} /proc/mounts; echo end; sleep 86400", target.display());
        server.submit(&Job::service("next", Task::shell(&count)));
        node.restart();
        db.journal.wait_for_signal("TERM");
        let next = server.wait_for_alloc("next", "pending");
        node.wait_for_why(&next, &["which was taken from this node, to be cleared away"]);
        script::open_gate("db");
        assert_eq!(server.wait_for_stdout(&next, "main", "end"), "0\nend\n");
        server.wait_for_alloc("db", "complete");
        assert!(Journal("late".into()).lines().is_empty());
    });
}

#[test]
fn a_lease_that_may_not_outlast_a_failover_draws_a_warning() {
    isolated(|| {
        let server = Agent::server().start();
        for (period, is_short) in [("5s", true), ("15s", false)] {
            let text = format!(
                r#"job "db" {{
                  group "db" {{
                    disconnect {{ stop_on_client_after = "{period}" }}
                    task "db" {{
                      driver = "raw_exec"
                      config {{ command = "/bin/true" }}
                    }}
                  }}
                }}"#
            );
            let file = write_file("db.nomad.hcl", &text);
            let run = server.cli(&["job", "run", "-detach", file.to_str().unwrap()]).exits_with(0);
            let warning = "stop_on_client_after of 5s may not outlast a server's failover";
            assert_eq!(run.stderr.contains(warning), is_short, "{}", run.stderr);
        }
    });
}
