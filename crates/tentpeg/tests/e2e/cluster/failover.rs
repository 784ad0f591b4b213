//! The loss of a leader, or of etcd.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use testkit::{Etcd, wait_for_ok, wait_until};

use super::servers::{self, leader_of, put_namespace, rpc_address};
use crate::harness::{Agent, Job, QUICK_HEARTBEATS, host};

#[test]
fn a_killed_leader_loses_no_write_and_restarts_no_task() {
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let mut servers = servers::start(&etcd, 2);
        let elsewhere = r#"client { node_pool = "other" }"#;
        servers
            .push(Agent::both().port(4666).config(&servers::on(&etcd)).config(elsewhere).start());
        let leader = leader_of(&servers);
        let follower = (leader + 1) % 2;
        // It is told only of the server that will die.
        let node = Agent::client_of(&servers[leader]).start();
        let probe = servers[follower].launch(&Job::probe("steady"));
        servers[follower].wait_for_stdout(&probe.alloc, "main", "");

        let addresses: Vec<_> = servers.iter().map(rpc_address).collect();
        assert_eq!(node.get("status/peers"), json!(addresses));
        let table = servers[follower].cli(&["server", "members"]).succeeds();
        assert_eq!((table.matches("alive").count(), table.matches("true").count()), (3, 1));

        let leader_pid = servers[leader].process.pid();
        let acknowledged = write_around(&servers[follower], || host::kill(leader_pid));
        assert_ne!(leader_of(&servers), leader);
        servers[leader].restart();
        for agent in servers.iter().chain([&node]) {
            let all = agent.get("namespaces");
            let has = |name: &String| all.as_array().unwrap().iter().any(|it| it["Name"] == *name);
            assert!(acknowledged.iter().all(has));
            wait_for_ok("it is healthy", || agent.try_get("agent/health"));
        }

        node.launch(&Job::probe("later"));
        node.launch(&Job::probe("beside-a-server").with(json!({ "NodePool": "other" })));
        probe.assert_undisturbed();
    });
}

/// Writes before, during and after a fault, and returns the namespaces that were acknowledged.
fn write_around(server: &Agent, fault: impl FnOnce() + Send) -> Vec<String> {
    const EACH_SIDE: usize = 20;
    let (mut acknowledged, count) = (Vec::new(), AtomicUsize::new(0));
    thread::scope(|scope| {
        let striking = scope.spawn(|| {
            wait_until("writes are flowing", || count.load(Ordering::Relaxed) >= EACH_SIDE);
            fault();
        });
        let (mut since, mut refusals) = (0, 0);
        while since < EACH_SIDE {
            let name = format!("write-{}-{refusals}", acknowledged.len());
            match put_namespace(server, &name) {
                Ok(()) => {
                    acknowledged.push(name);
                    count.fetch_add(1, Ordering::Relaxed);
                    since += usize::from(striking.is_finished());
                }
                Err(error) => {
                    refusals += 1;
                    assert!(error.starts_with("503") && refusals < 10, "{error}");
                }
            }
        }
    });
    acknowledged
}

#[test]
fn a_paused_leader_is_left_and_wakes_with_no_say() {
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let mut servers = servers::start(&etcd, 2);
        let paused = servers.remove(leader_of(&servers));
        let node = Agent::client_of(&paused).start();
        let probe = paused.launch(&Job::probe("steady"));
        put_namespace(&paused, "doomed").unwrap();

        host::stop(paused.process.pid());
        let successor = &servers[leader_of(&servers)];
        successor.delete("namespace/doomed");
        let later = successor.launch(&Job::probe("later"));

        // Both would succeed in the state that the old leader holds.
        let ghost = Job::probe("ghost").with(json!({ "Namespace": "doomed" }));
        let write = send(&paused, "PUT /v1/jobs", &json!({ "Job": ghost.0 }).to_string());
        let read = send(&paused, "GET /v1/namespace/doomed", "");
        host::signal(paused.process.pid(), Signal::CONT);
        let (write, read) = (status_of(write), status_of(read));
        assert!(matches!((write, read), (400 | 503, 404)), "{write} {read}");

        wait_for_ok("the old leader follows", || paused.try_get("job/later?stale"));
        wait_until("it names the new one", || {
            paused.get("status/leader") == rpc_address(successor)
        });
        assert_eq!(node.get("jobs?namespace=*").as_array().unwrap().len(), 2);
        assert_eq!(node.get("allocations?namespace=*").as_array().unwrap().len(), 2);
        probe.assert_undisturbed();
        later.assert_undisturbed();
    });
}

/// The request waits in the socket of a server that is paused.
fn send(server: &Agent, line: &str, body: &str) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let length = body.len();
    write!(socket, "{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n{body}")
        .unwrap();
    socket
}

fn status_of(mut socket: TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    socket.set_read_timeout(Some(testkit::PATIENCE)).unwrap();
    socket.read_exact(&mut start).unwrap();
    str::from_utf8(&start[start.len() - 3..]).unwrap().parse().unwrap()
}

#[test]
fn without_etcd_writes_fail_clearly_and_tasks_and_nodes_are_left_alone() {
    testkit::isolated(|| {
        let Some(mut etcd) = Etcd::start(1) else { return };
        let server = Agent::server().config(&servers::on(&etcd)).config(QUICK_HEARTBEATS).start();
        let node = Agent::client_of(&server).start();
        let probe = server.launch(&Job::probe("steady"));
        let events =
            || server.try_get(&format!("node/{}", node.node_id())).map(|it| it["Events"].clone());
        let before = events().unwrap();

        etcd.kill(0);
        wait_until("there is no leader", || server.get("status/leader") == "");
        // This waits for an election, and so for longer than a node may be silent.
        let refusal = put_namespace(&server, "refused").unwrap_err();
        assert!(refusal.starts_with("503") && refusal.contains("No cluster leader"), "{refusal}");
        assert!(refusal.contains("etcd"), "{refusal}");
        assert!(server.try_get("agent/health").unwrap_err().contains("No cluster leader"));
        let stale = server.request(Method::GET, "job/steady?stale").send().unwrap();
        assert_eq!(stale.status(), 200);
        assert_eq!(stale.headers()["x-nomad-knownleader"], "false");
        assert_ne!(stale.headers()["x-nomad-lastcontact"], "0");

        etcd.restart(0);
        wait_for_ok("writes resume", || put_namespace(&node, "saved"));
        server.launch(&Job::probe("later"));
        assert!(server.try_get("namespace/refused").is_err());
        assert_eq!(events().unwrap(), before);
        probe.assert_undisturbed();
    });
}

#[test]
fn a_leader_that_has_lost_etcd_keeps_no_watcher_waiting_and_refuses_nothing_from_memory() {
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let server = Agent::server().config(&servers::on(&etcd)).start();
        let index = server.index_of("jobs");
        let watcher = send(&server, &format!("GET /v1/jobs?index={index}&wait=10m"), "");
        put_namespace(&server, "meanwhile").unwrap();

        etcd.pause(0);
        // Another leader may have made it by now.
        let unknown = send(&server, "DELETE /v1/volume/csi/data/delete", "");
        assert_eq!(status_of(unknown), 503);
        // It is 503 if the query had yet to begin its wait.
        assert!(matches!(status_of(watcher), 200 | 503));
    });
}
