//! A drain, a hold and a schedule, through the loss of a leader.

use std::collections::BTreeSet;

use serde_json::json;
use testkit::{Etcd, isolated, marker, wait_for_ok};

use super::servers::{self, leader_of};
use crate::harness::*;

#[test]
fn a_drain_a_hold_and_a_schedule_outlast_their_leader() {
    isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let mut servers = servers::start(&etcd, 2);
        let mut leader = servers.remove(leader_of(&servers));
        let (server, leaving) = (&servers[0], Agent::client_of(&leader).start());
        let db = server.launch(&Job::probe("db"));
        server.cli(&["alloc", "hold", &db.alloc]).succeeds();

        // A replacement stays pending until the gate opens.
        let home = leaving.node_name.clone().unwrap();
        let wait = format!("[ $1 = {home} ] || {{ {}; }}", script::at_gate("web"));
        let gate = Task::command("/bin/sh", &["-c", &wait, "sh", "${node.unique.name}"])
            .named("gate")
            .with(json!({ "Lifecycle": { "Hook": "prestart" } }));
        let migrate = json!({ "Migrate": { "MinHealthyTime": SECOND / 5 } });
        let web = Job::service("web", Task::sleeper(&marker())).task(gate).count(2);
        server.submit(&web.with(migrate));
        let first = server.wait_for_allocs("web", "running", 2);
        let _other = Agent::client_of(server).port(6646).start();
        let id = leaving.node_id();
        let mut monitor =
            server.client(&Program::tentpeg()).start(&["node", "drain", "-enable", &id]);
        monitor.wait_for_output("waits for its turn");
        let moved = server.wait_for_alloc("web", "complete");

        let every_second = json!({ "Periodic": { "Specs": ["* * * * * * *"] } });
        let tick = Job::batch("tick", Task::shell(&diary::note("$NOMAD_JOB_ID")));
        server.submit(&tick.with(every_second));
        diary::wait_for_lines(1);
        leader.kill();
        leader_of(&servers);
        let launched = || server.get("jobs?prefix=tick/").as_array().unwrap().len();
        diary::wait_for_lines(launched() + 1);
        server.stop_job("tick");

        let last = first.iter().find(|alloc| **alloc != moved).unwrap();
        server.wait_for_why(last, &["waits for its turn"]);
        script::open_gate("web");
        assert!(monitor.wait().succeeds().contains("Drain complete"));
        server.wait_for_allocs("web", "running", 2);
        assert_eq!(server.get("job/web/allocations").as_array().unwrap().len(), 4);

        assert_eq!(db.journal.starts().len(), 1);
        server.cli(&["alloc", "release", &db.alloc]).succeeds();
        db.journal.wait_for_start(2);

        wait_for_ok("every child has ended", || {
            let counts = server.get("job/tick/summary")["Children"].take();
            if counts["Dead"] == launched() { Ok(()) } else { Err(counts.to_string()) }
        });
        let lines = diary::lines();
        assert_eq!([lines.len(), BTreeSet::from_iter(lines).len()], [launched(); 2]);
    });
}
