//! A changed configuration, by SIGHUP or by a restart, and the tasks that run through it.

use std::fs;
use std::io::Write;
use std::net::UdpSocket;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;
use serde_json::{Value, json};
use testimage::{Image, Registry};
use testkit::{PATIENCE, isolated, scratch, wait_for_ok};

use crate::containers::networks;
use crate::storage::cast::*;

/// Replaces the file that [`Agent::both`] and its like were given by their first `config`.
fn reconfigure(agent: &Agent, text: &str) {
    write_file(&format!("agent-{}/1.hcl", agent.port), text);
}

#[track_caller]
fn reload(agent: &mut Agent, text: &str, wanted: &str) {
    reconfigure(agent, text);
    agent.process.signal(Signal::HUP).wait_for_output(wanted);
}

#[track_caller]
fn wait_for_rack(server: &Agent, node: &str, rack: &str) -> Value {
    wait_for_ok(&format!("the node is in rack {rack}"), || {
        let node = server.try_get(&format!("node/{node}"))?;
        if node["Meta"]["rack"] == rack { Ok(node) } else { Err(node.to_string()) }
    })
}

/// A system job for rack `a`, with a template of what it knows of its node.
fn in_rack_a(name: &str) -> Job {
    let template = json!({
        "EmbeddedTmpl": r#"{{ env "meta.rack" }} {{ env "node.class" }} {{ env "NOMAD_DC" }}
            {{- if not (env "PATH") }} without PATH{{ end }}
            {{ with nomadVar "nomad/jobs" }}{{ .round }}{{ end }}"#,
        "DestPath": "local/node",
        "ChangeMode": "noop",
        "Wait": { "Min": 0, "Max": 0 },
    });
    Job::service(name, Task::probe(name).with(json!({ "Templates": [template] })))
        .with(json!({ "Type": "system", "Datacenters": ["dc1"] }))
        .constrained("${meta.rack}", "a")
}

/// Has the template rendered anew, and returns its first line.
#[track_caller]
fn render(server: &Agent, node: &Agent, probe: &Probe, round: &str) -> String {
    server.cli(&["var", "put", "-force", "nomad/jobs", &format!("round={round}")]).succeeds();
    let path = node.data_dir.join("alloc").join(&probe.alloc).join("main/local/node");
    wait_for_ok("the template is rendered", || match fs::read_to_string(&path).unwrap() {
        text if text.ends_with(round) => Ok(text.lines().next().unwrap().to_owned()),
        text => Err(text),
    })
}

#[test]
fn a_reload_is_applied_whole_or_not_at_all_and_says_what_it_cannot_apply() {
    isolated(|| {
        let first = r#"client { meta { rack = "a" }, node_class = "old" }"#;
        let moved = r#"client { servers = ["127.0.0.1:7647"] }"#;
        let unused = Agent::server().start();
        let node = Agent::client_of(&unused).config(first);
        drop(unused);
        let (mut node, server) = (node.spawn(), Agent::server().port(7646).start());
        node.process.wait_for_output("cannot reach a server");
        reload(&mut node, &[first, moved].join("\n"), "applied client.servers");
        node.wait_ready();
        assert_eq!(node.get("agent/servers")[1], "127.0.0.1:7647");
        server.cli(&["var", "put", "nomad/jobs", "round=0"]).succeeds();
        let (id, probe) = (node.node_id(), server.launch(&in_rack_a("logs")));

        let rack_b = r#"client { meta { rack = "b" } }"#;
        reload(&mut node, &format!("{rack_b}\nconsol {{ token = \"hunter2\" }}"), "1.hcl:2:1");
        let greedy = format!("{rack_b}\nclient {{ reserved {{ memory = 200000 }} }}");
        reload(&mut node, &greedy, "keeping the old configuration: client.reserved");
        assert_eq!(server.get(&format!("node/{id}"))["Meta"]["rack"], "a");

        let last = format!(
            r#"{rack_b}
            datacenter = "dc2"
            client {{ host_volume "certs" {{ path = "/etc" }} }}
            client {{ options {{ "env.denylist" = "PATH" }} }}
            plugin "raw_exec" {{ config {{ denied_host_uids = "0", enabled = true }} }}"#
        );
        reload(&mut node, &last, "client.meta.rack, client.node_class");
        let log = node.process.output();
        assert!(log.contains(r#""datacenter" has changed, and needs a restart"#), "{log}");
        assert!(!log.contains("hunter2"), "{log}");
        let described = wait_for_rack(&server, &id, "b");
        assert_eq!(described["Datacenter"], "dc1");
        assert_eq!(described["HostVolumes"]["certs"]["Path"], "/etc");
        server.submit(&Job::batch("late", Task::shell("true")).no_retries());
        server.wait_for_message(&server.wait_for_alloc("late", "failed"), "denies tasks the uid 0");
        assert_eq!(render(&server, &node, &probe, "1"), "a old dc1");
        probe.assert_undisturbed();

        let why = server.cli(&["why", "logs"]).stdout;
        assert!(why.contains("no longer suits its job (${meta.rack} = a)"), "{why}");
        server.cli(&["job", "eval", "-detach", "logs"]).succeeds();
        server.wait_for_alloc("logs", "complete");
    });
}

#[test]
fn every_reload_is_answered_although_the_log_holds_repeats_back() {
    isolated(|| {
        let mut agent = Agent::server().config("").start();
        for number in 1..=3 {
            reload(&mut agent, "nonsense = 1", &format!(" reload={number}\n"));
        }
        assert_eq!(agent.process.output().matches("keeping the old configuration").count(), 3);
    });
}

#[test]
fn a_task_that_starts_again_loses_a_variable_that_has_been_denied() {
    isolated(|| {
        let mut agent = Agent::both().config("").start();
        agent.terminate();
        agent.set_env("OF_AGENT", "secret");
        agent.restart();
        let task = Task::shell("echo \"seen=$OF_AGENT.\" >> ../alloc/seen; exec sleep 999");
        agent.submit(&Job::service("web", task));
        let alloc = agent.wait_for_alloc("web", "running");
        let path = agent.data_dir.join("alloc").join(&alloc).join("alloc/seen");
        let wait_until_seen = |wanted: &str| {
            wait_for_ok("the task has written", || match fs::read_to_string(&path) {
                Ok(text) if text == wanted => Ok(()),
                other => Err(format!("{other:?}")),
            })
        };
        wait_until_seen("seen=secret.\n");
        let denial = r#"client { options { "env.denylist" = "OF_*" } }"#;
        reload(&mut agent, denial, "applied client.options");
        agent.cli(&["alloc", "restart", &alloc]).succeeds();
        wait_until_seen("seen=secret.\nseen=.\n");
    });
}

#[test]
fn sighup_does_not_end_an_agent_that_is_still_reading_its_configuration() {
    isolated(|| {
        let fifo = scratch().join("slow.hcl");
        mkfifoat(CWD, &fifo, Mode::RWXU).unwrap();
        let mut agent = Program::tentpeg().start(&["agent", "-server", "-config=slow.hcl"]);
        let text = format!("data_dir = {:?}", scratch().join("data"));
        let mut writer = fs::File::options().write(true).open(&fifo).unwrap();
        agent.signal(Signal::HUP);
        fs::rename(write_file("quick.hcl", &text), &fifo).unwrap();
        writer.write_all(text.as_bytes()).unwrap();
        drop(writer);
        agent.wait_for_output("reloaded the configuration");
    });
}

#[test]
fn a_reload_gives_a_node_its_registrys_authority_and_login() {
    isolated(|| {
        let (Some(registry), Some(image)) = (Registry::start(), Image::busybox()) else { return };
        let mut agent = Agent::both().registry(&registry).start();
        let trusting = fs::read_to_string(scratch().join("agent-4646/1.hcl")).unwrap();
        agent.terminate();
        reconfigure(&agent, "");
        agent.restart();
        reload(&mut agent, &trusting, "applied plugin.docker.config.auth.config");
        let task = Task::docker(&registry.push(&image, "box:1"), "true");
        let task = task.with(json!({ "Config": { "network_mode": "host" } }));
        agent.submit(&Job::batch("pulled", task).no_retries());
        agent.wait_for_alloc("pulled", "complete");
    });
}

#[test]
fn a_plugin_that_leaves_the_configuration_is_kept_until_its_volumes_are_released() {
    isolated(|| {
        let mut cluster = Cluster::start();
        let db = cluster.launch_writer("db");
        cluster.node.terminate();
        reconfigure(&cluster.node, "");
        cluster.node.restart();
        cluster.node.wait_until_adopted(&db.alloc);
        db.assert_undisturbed();
        cluster.server.stop_job("db");
        cluster.wait_until_released("db");

        cluster.node.terminate();
        cluster.node.restart();
        cluster.node.process.wait_for_output("agent started");
        assert!(!cluster.node.process.output().contains("keeping the CSI plugin"));
    });
}

/// Whether a process gets an answer from the DNS listener at `gateway`.
fn has_dns(pid: u32, gateway: &str) -> bool {
    host::in_network_of(pid, || {
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.connect((gateway, 53)).unwrap();
        socket.send(b"\0\x01\0\0\0\x01\0\0\0\0\0\0\x01a\0\0\x01\0\x01").unwrap();
        socket.recv(&mut [0; 512]).is_ok()
    })
}

#[test]
fn a_restart_with_everything_changed_harms_no_task_and_still_releases_all() {
    networks::story(|_| {
        let place = |name: &str| scratch().join(name).display().to_string();
        let (fast, certs) = (place("fast"), place("certs"));
        fs::create_dir(&certs).unwrap();
        let before = format!(
            r#"client {{
              meta {{ rack = "a" }}
              node_class = "old"
              bridge_network_subnet = "10.8.0.0/24"
              dns {{ enabled = true }}
              disk "fast" {{ path = {fast:?} }}
              host_volume "certs" {{ path = {certs:?} }}
            }}"#
        );
        let mut agent = Agent::both().config(&before).start();
        agent.cli(&["var", "put", "nomad/jobs", "round=0"]).succeeds();
        let data = Volume::local("data").with(r#"parameters { disk = "fast" }"#);
        agent.create_volume(&data);
        let bridged = json!({ "Networks": [{ "Mode": "bridge" }] });
        let db = Job::writer("db", &data).mounting(&Volume::host("certs"), "certs");
        let [db, logs] = [db.with_group(bridged), in_rack_a("logs")].map(|job| agent.launch(&job));
        let id = agent.node_id();

        agent.terminate();
        let after = r#"datacenter = "dc2"
            client {
              meta { rack = "b" }
              node_class = "new"
              node_pool = "other"
              memory_total_mb = 10
              cpu_total_compute = 5
              gc_max_allocs = 1
              cni_path = "/run/none"
              options { "env.denylist" = "PATH" }
              bridge_network_name = "other"
              bridge_network_subnet = "10.9.0.0/24"
              dns { enabled = true }
            }
            plugin "raw_exec" {}"#;
        reconfigure(&agent, after);
        // The second start must keep what the first one kept.
        for round in ["1", "2"] {
            agent.restart();
            wait_for_rack(&agent, &id, "b");
            [&db, &logs].iter().for_each(|probe| agent.wait_until_adopted(&probe.alloc));
            assert_eq!(render(&agent, &agent, &logs, round), "a old dc1");
            assert!(has_dns(db.pid, "10.8.0.1"));
            agent.process.wait_for_output(&format!("keeping the disk at {fast}"));
            agent.terminate();
        }

        let (home, moved) = (agent.data_dir.clone(), place("moved"));
        reconfigure(&agent, &format!("data_dir = {moved:?}"));
        fs::rename(&home, &moved).unwrap();
        agent.respawn();
        let refusal = agent.process.wait().exits_with(1).stderr;
        assert!(refusal.contains("data_dir has been moved under its tasks"), "{refusal}");
        fs::rename(&moved, &home).unwrap();
        let unattended = "no agent looks after the tasks of 2 allocations";
        for data_dir in [home.display().to_string(), place("fresh")] {
            let mut other = Program::tentpeg().start(&["agent", "-server", "-data-dir", &data_dir]);
            other.wait_for_output(unattended);
            other.wait_for_output("agent started");
            other.signal(Signal::TERM).wait().succeeds();
        }
        assert!(
            Program::tentpeg().run(&["doctor", "-config=agent-4646"]).stdout.contains(unattended)
        );

        reconfigure(&agent, after);
        agent.restart();
        assert!(
            !Program::tentpeg().run(&["doctor", "-config=agent-4646"]).stdout.contains(unattended)
        );
        for (name, probe) in [("db", &db), ("logs", &logs)] {
            probe.assert_undisturbed();
            assert_eq!(agent.get(&format!("allocation/{}", probe.alloc))["DesiredStatus"], "run");
            agent.stop_job(name);
            agent.wait_for_alloc(name, "complete");
        }
        agent.wait_for_claims("data", 0);
        wait_for_ok("the volume is detached, and can be deleted", || {
            let said = agent.cli(&["volume", "delete", "data"]);
            if said.status.success() { Ok(()) } else { Err(said.stderr) }
        });
        agent.terminate();
        agent.clean_up().succeeds();
        wait_until_nothing_is_left();
    });
}
