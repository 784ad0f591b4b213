//! Drains, holds and preemption, on nodes that have data.

use model::PluginRole::Monolith;
use serde_json::{Value, json};
use testkit::{isolated, marker};

use super::cast::*;

#[track_caller]
fn says(output: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(output.contains(phrase), "{phrase:?} is not in:\n{output}");
    }
}

/// nomad #22192: a forced drain stopped the plugin along with its user.
#[test]
fn nomads_forced_drain_moves_a_volume_before_its_plugin_leaves() {
    isolated(|| {
        let Some(program) = Program::nomad() else { return };
        let (mut server, mut node) = Agent::apart();
        let (nomad, id) = (CommandLine(server.client(&program)), node.node_id());
        let plugin = Plugin::csi(STRICT);
        server.submit(&Job::plugin(&plugin, Monolith, ""));
        let leaving = server.wait_for_alloc("monolith", "running");
        let data = server.made(Volume::of_plugin(STRICT, "data"));
        let db = server.launch(&Job::slow_to_stop("db", &data));
        let _other = Agent::client_of(&server).port(6646).start();
        server.wait_for_plugin(STRICT, 2);

        nomad.says(&format!("node drain -enable -force -detach -m kernel {id}"), &["strategy set"]);
        db.journal.wait_for_signal("TERM");
        node.kill_and_wipe();
        server.kill();
        server.restart();
        node.restart();
        server.wait_for_why(&leaving, &["leaves last"]);
        nomad
            .says(&format!("node status {id}"), &["true; force drain", "Eligibility = ineligible"]);
        nomad.exits_saying(1, &format!("node eligibility -enable {id}"), &["while it is draining"]);
        let mut monitor = nomad.0.start(&["node", "drain", "-monitor", &id]);
        monitor.wait_for_output("Monitoring node");

        script::open_gate("db");
        says(&monitor.wait().succeeds(), &["Drain complete"]);
        assert_eq!(server.wait_for_alloc("monolith", "complete"), leaving);
        db.journal.wait_for_start(2);
        assert_eq!(rows(&plugin, "data"), "db\nlast\ndb\n");
        assert_eq!(steps(&plugin, "data"), [&MOUNTED[..], &RELEASED, &MOUNTED[1..]].concat());
        let last = server.get(&format!("node/{id}"))["LastDrain"].take();
        assert_eq!(
            (&last["Status"], &last["Meta"]),
            (&json!("complete"), &json!({"message": "kernel"}))
        );

        nomad.says(&format!("node eligibility -enable {id}"), &["eligible for scheduling"]);
        server.wait_for_allocs("monolith", "running", 2);
        nomad.says("operator scheduler set-config -preempt-batch-scheduler=true", &["updated"]);
        nomad.says("operator scheduler get-config", &["Preemption Batch Scheduler = true"]);
    });
}

#[test]
fn data_that_cannot_move_is_reported_waited_for_and_held() {
    isolated(|| {
        let server = Agent::both().start();
        let id = server.node_id();
        let db = server.launch(&Job::writer("db", &server.made(Volume::local("data"))));
        let migrate = json!({ "Migrate": { "MinHealthyTime": SECOND / 5 } });
        server.submit(&Job::service("web", Task::sleeper(&marker())).count(2).with(migrate));
        server.wait_for_allocs("web", "running", 2);
        let other = Agent::client_of(&server).start();

        let mut monitor =
            server.client(&Program::tentpeg()).start(&["node", "drain", "-enable", "-self"]);
        monitor.wait_for_output(r#"cannot move, as no other node can have volume "data""#);
        server.wait_for_allocs("web", "complete", 2);
        let moved = server.wait_for_allocs("web", "running", 2);
        assert!(moved.iter().all(|alloc| server.node_name_of(alloc) == other.node_name));
        let made_at =
            |alloc: &String| server.get(&format!("allocation/{alloc}"))["CreateTime"].as_i64();
        assert!(made_at(&moved[0]).unwrap().abs_diff(made_at(&moved[1]).unwrap()) >= 200_000_000);
        db.assert_undisturbed();

        server.cli(&["node", "drain", "-enable", "-deadline", "100ms", "-detach", &id]).succeeds();
        says(&monitor.wait().succeeds(), &["Drain complete"]);
        volume::wait_until_all_are_released();
        server.wait_for_why("db", &["its data cannot move", "to be eligible"]);
        let status = server.cli(&["node", "status", &id]).succeeds();
        says(&status, &["ineligible", &format!("whose data is here: {}", &db.alloc[..8])]);

        server.cli(&["alloc", "hold", "-m", "checking", &db.alloc]).succeeds();
        server.cli(&["node", "eligibility", "-enable", &id]).succeeds();
        server.collect_garbage();
        says(&server.cli(&["job", "status", "db"]).succeeds(), &["On Hold", "checking"]);
        says(&server.cli(&["alloc", "status", &db.alloc]).succeeds(), &["On Hold"]);
        server.wait_for_why("db", &["tentpeg alloc release"]);
        says(&server.cli(&["volume", "delete", "data"]).exits_with(1).stderr, &["on hold"]);
        assert_eq!(db.journal.starts().len(), 1);

        server.cli(&["alloc", "release", &db.alloc]).succeeds();
        db.journal.wait_for_start(2);
        assert_eq!(rows_of(&server.wait_for_alloc("db", "running")), "db\ndb\n");
    });
}

#[test]
fn a_winner_starts_once_its_victim_has_ended() {
    isolated(|| {
        let config = "server { default_scheduler_config { preemption_config { \
                      service_scheduler_enabled = true } } }";
        let agent = Agent::both().config(config).start();
        let large = |mut job: Job, priority: u32| {
            job.task_mut()["Resources"]["MemoryMB"] = json!(60_000);
            job.with(json!({ "Priority": priority }))
        };
        let slow = format!("{}; exit 0", script::at_gate("low"));
        let task = Task::probe_that("low", &slow, ":").killed_by("SIGTERM", 600);
        let low = agent.launch(&large(Job::service("low", task), 40));
        let high = large(Job::service("high", Task::sleeper(&marker())), 50);
        let file = write_file("high.json", &json!({ "Job": high.0 }).to_string());
        for program in Program::nomad().into_iter().chain([Program::tentpeg()]) {
            let plan =
                agent.client(&program).run(&["job", "plan", "-json", &file.display().to_string()]);
            says(&plan.exits_with(1).stdout, &["Preemptions:", &low.alloc]);
        }

        agent.submit(&high);
        low.journal.wait_for_signal("TERM");
        agent.wait_for_why("high", &["which it preempted"]);
        let winner = agent.wait_for_alloc("high", "pending");
        script::open_gate("low");
        agent.wait_for_alloc("high", "running");
        // Nomad shows a preemption in these three fields.
        let read = |alloc: &str, field: &str| -> Value {
            agent.get(&format!("allocation/{alloc}"))[field].take()
        };
        assert_eq!(read(&low.alloc, "DesiredStatus"), "evict");
        assert_eq!(read(&low.alloc, "PreemptedByAllocation"), json!(winner));
        assert_eq!(read(&winner, "PreemptedAllocations"), json!([low.alloc]));

        // Nomad answers a stale `cas` with 200, too.
        assert_eq!(
            agent.put("operator/scheduler/configuration?cas=999", &json!({}))["Updated"],
            false
        );
        agent
            .cli(&["operator", "scheduler", "set-config", "-preempt-service-scheduler=false"])
            .succeeds();
        let settings = agent.get("operator/scheduler/configuration")["SchedulerConfig"].take();
        assert_eq!(settings["PreemptionConfig"]["ServiceSchedulerEnabled"], false);
        agent.stop_job("high");
        low.journal.wait_for_start(2);
    });
}
