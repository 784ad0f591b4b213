//! Bridges, CNI networks and ports, and that none of them leaks.

use std::fs::{self};
use std::io::Write;
use std::net::{IpAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testimage::{Image, Registry};
use testkit::{isolated, scratch, wait_for, wait_until};

use crate::harness::script::{at_gate, open_gate};
use crate::harness::*;

const PLUGIN_PLACES: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

/// Runs a story with the directory of the real plugins, if the host has what it takes.
pub fn story(body: impl FnOnce(&Path)) {
    isolated(|| {
        let mut places = PLUGIN_PLACES.iter().map(Path::new);
        let Some(plugins) = places.find(|place| place.join("bridge").exists()) else {
            return testkit::skip("needs the standard CNI plugins");
        };
        if ["iptables", "ip"].iter().all(|name| testkit::program(name).is_some()) {
            body(plugins);
        }
    });
}

#[track_caller]
fn shell(script: &str) -> String {
    Program::new("sh").run(&["-ec", script]).succeeds()
}

/// Each rule, lease and veth on the host that is some one namespace's.
fn holdings() -> Vec<String> {
    let all =
        shell("iptables-save; ls /run/cni/nomad || true; ip -o link show type veth | cut -d@ -f1");
    let signs = ["CNI-DN-", "-A CNI-FORWARD -s", "-A CNI-FORWARD -d", ": veth"];
    let is_held = |line: &&str| {
        signs.iter().any(|sign| line.contains(sign)) || line.parse::<IpAddr>().is_ok()
    };
    all.lines().filter(is_held).map(str::to_owned).collect()
}

/// Puts a script in the scratch directory's `bin`.
fn plugin(name: &str, script: &str) {
    let path =
        write_file(&format!("bin/{name}"), &format!("#!/bin/sh\ncd {:?}\n{script}\n", scratch()));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Has an agent take plugins from `bin` before the `real` ones, and networks from `net.d`.
fn own_places(real: &Path) -> String {
    let (scratch, real) = (scratch().display().to_string(), real.display());
    format!(r#"client {{ cni_path = "{scratch}/bin:{real}", cni_config_dir = "{scratch}/net.d" }}"#)
}

fn on_network(job: Job, network: Value) -> Job {
    job.with_group(json!({ "Networks": [network] }))
}

/// The host's port 8080 leads to port 80.
fn bridged(job: Job) -> Job {
    let port = json!({ "Label": "http", "Value": 8080, "To": 80 });
    on_network(job, json!({ "Mode": "bridge", "ReservedPorts": [port] }))
}

fn namespace_of(pid: u32) -> PathBuf {
    fs::read_link(format!("/proc/{pid}/ns/net")).unwrap()
}

/// Listens in the network namespace of `pid`, and tells each caller `name`.
fn serve(pid: u32, port: u16, name: &'static str) {
    let listener = host::in_network_of(pid, || TcpListener::bind(("0.0.0.0", port)).unwrap());
    std::thread::spawn(move || {
        listener.incoming().flatten().try_for_each(|mut caller| caller.write_all(name.as_bytes()))
    });
}

/// `None` if the connection is refused.
fn ask(address: &str) -> Option<String> {
    let stream = TcpStream::connect_timeout(&address.parse().unwrap(), testkit::PATIENCE);
    Some(std::io::read_to_string(stream.ok()?).unwrap())
}

fn pin_of(alloc: &str) -> PathBuf {
    let mut mounts = testkit::mounts().into_iter().map(|mount| mount.path);
    mounts.find(|path| path.ends_with(format!("networks/{alloc}/namespace"))).unwrap()
}

#[test]
fn a_groups_network_outlasts_restarts_and_a_wipe_and_then_leaves_nothing() {
    story(|_| {
        let (server, mut node) = Agent::apart();
        let web =
            server.launch(&bridged(Job::probe("web").task(Task::probe("side").named("side"))));
        let side = Journal("side".into());
        let namespace = namespace_of(web.pid);
        assert_ne!(namespace, namespace_of(std::process::id()));
        assert_eq!(namespace_of(side.wait_for_start(1)), namespace);
        serve(web.pid, 80, "web");
        let held = holdings();

        node.kill_and_wipe();
        fs::remove_dir_all(host::run_dir()).unwrap();
        node.restart();
        server.wait_until_adopted(&web.alloc);
        let audit = node.cli(&["node", "audit"]).succeeds();
        assert!(audit.contains(&format!("networks/{}", web.alloc)), "{audit}");
        let network = || {
            let link = server.get(&format!("allocation/{}/chain", web.alloc))["Links"][0].take();
            assert_eq!(link["Kind"], "network", "{link}");
            link["State"].clone()
        };
        assert_eq!(network(), "held");

        // A task that restarts rejoins its neighbour, even if a stranger has unpinned the namespace.
        linux::mount::detach(&pin_of(&web.alloc)).unwrap();
        host::kill(side.wait_for_start(1));
        assert_eq!(namespace_of(side.wait_for_start(2)), namespace);
        assert_eq!((ask("127.0.0.1:8080").as_deref(), holdings()), (Some("web"), held));
        web.assert_undisturbed();

        server.stop_job("web");
        server.wait_for_alloc("web", "complete");
        assert_eq!(holdings(), [""; 0]);
        assert_eq!(network(), "absent");

        let next = server.launch(&bridged(Job::probe("next")));
        serve(next.pid, 80, "next");
        assert_eq!(ask("127.0.0.1:8080").as_deref(), Some("next"));

        node.kill();
        node.recover("shutdown").wait().succeeds();
        assert_eq!(holdings(), [""; 0]);
        node.restart();
        serve(next.journal.wait_for_start(2), 80, "again");
        assert_eq!(ask("127.0.0.1:8080").as_deref(), Some("again"));

        node.kill();
        fs::remove_dir_all(&node.data_dir).unwrap();
        node.clean_up().succeeds();
        assert_eq!(holdings(), [""; 0]);
        let left = shell("iptables-save; ip link; ls /run");
        assert!(!left.contains("tentpeg") && !left.contains("nomad:"), "{left}");
    });
}

#[test]
fn a_namespace_that_vanishes_leaves_no_rule_to_misroute_its_port() {
    story(|_| {
        let agent = Agent::both().start();
        let web = agent.launch(&bridged(Job::probe("web")));
        linux::mount::detach(&pin_of(&web.alloc)).unwrap();
        web.exit_with_42();
        let restarted = web.journal.wait_for_start(2);
        serve(restarted, 80, "again");
        assert_eq!(ask("127.0.0.1:8080").as_deref(), Some("again"));

        linux::mount::detach(&pin_of(&web.alloc)).unwrap();
        agent.stop_job("web");
        agent.wait_for_alloc("web", "complete");
        // The test's own listener keeps the namespace, and so its veth.
        let rules = Vec::from_iter(holdings().into_iter().filter(|it| !it.contains(": veth")));
        assert_eq!(rules, [""; 0]);
        assert_eq!(ask("127.0.0.1:8080"), None);
    });
}

#[test]
fn a_plugin_that_outlives_its_agent_delays_nobody_and_is_undone_after_it_ends() {
    story(|real| {
        let gate = at_gate("add");
        plugin(
            "portmap",
            &format!(
                "[ $CNI_COMMAND = DEL ] || {{ touch held; {gate}; }}
                 {real:?}/portmap > /dev/null; echo $CNI_COMMAND >> calls"
            ),
        );
        let server = Agent::server().start();
        let mut node = Agent::client_of(&server).config(&own_places(real)).start();
        server.submit(&bridged(Job::probe("late")));
        wait_until("the plugin is called", || scratch().join("held").exists());
        node.kill();
        server.stop_job("late");
        node.restart();

        let alloc = server.get("job/late/allocations")[0]["ID"].as_str().unwrap().to_owned();
        server.wait_for_why(&alloc, &["removing its network"]);
        server.launch(&on_network(Job::probe("other"), json!({ "Mode": "bridge" })));
        server.stop_job("other");
        server.wait_for_alloc("other", "complete");

        open_gate("add");
        server.wait_for_alloc("late", "complete");
        assert_eq!(fs::read_to_string(scratch().join("calls")).unwrap(), "ADD\nDEL\n");
        assert_eq!(holdings(), [""; 0]);
    });
}

#[test]
fn a_network_that_will_not_go_says_why_and_keeps_its_port_until_it_does() {
    story(|real| {
        let refusal = r#"echo '{"code":100,"msg":"out of order"}'; exit 1"#;
        plugin("portmap", &format!("if [ -e stuck ]; then {refusal}; fi; exec {real:?}/portmap"));
        let agent = Agent::both().config(&own_places(real)).start();
        let web = agent.launch(&bridged(Job::probe("web")));
        let stuck = write_file("stuck", "");
        agent.stop_job("web");
        agent.submit(&bridged(Job::probe("next")));

        agent.wait_for_why(&web.alloc, &["removing its network failed", "out of order"]);
        let audit = agent.cli(&["node", "audit"]).succeeds();
        let network = audit.lines().find(|line| line.contains(&format!("networks/{}", web.alloc)));
        assert!(network.is_some_and(|line| line.contains("out of order")), "{audit}");
        assert_eq!(agent.get("job/next/allocations"), json!([]));

        fs::remove_file(stuck).unwrap();
        agent.wait_for_alloc("web", "complete");
        agent.wait_for_alloc("next", "running");
    });
}

#[test]
fn a_lease_on_disk_is_given_back_after_a_reboot_with_no_state_and_no_configuration() {
    story(|real| {
        let leases = scratch().join("leases");
        let ipam = json!({ "type": "host-local", "subnet": "10.9.0.0/24", "dataDir": leases });
        let plugins = json!([{ "type": "ptp", "ipam": ipam }, { "type": "spy" }]);
        let lab = json!({ "cniVersion": "1.0.0", "name": "lab", "plugins": plugins });
        let file = write_file("net.d/lab.conflist", &lab.to_string());
        write_file("net.d/00-torn.conflist", "{");
        plugin("spy", r#"printf %s "$CNI_ARGS" > $CNI_COMMAND"#);
        let server = Agent::server().start();
        let mut node = Agent::client_of(&server).config(&own_places(real)).start();
        node.process.wait_for_output("00-torn.conflist: EOF while parsing");

        let args = json!({ "where": "${node.unique.name} $(id)" });
        let network = json!({ "Mode": "cni/lab", "CNI": { "Args": args } });
        let web = server.launch(&on_network(Job::probe("web"), network));
        let expected = format!(
            "IgnoreUnknown=true;NOMAD_ALLOC_ID={};NOMAD_GROUP_NAME=group;NOMAD_JOB_ID=web;\
             NOMAD_NAMESPACE=default;NOMAD_REGION=global;where=agent-5646 $(id)",
            web.alloc
        );
        assert_eq!(fs::read_to_string(scratch().join("ADD")).unwrap(), expected);
        assert!(leases.join("lab/10.9.0.2").exists());

        host::reboot(&mut node, &[&web.alloc]);
        fs::remove_dir_all(&node.data_dir).unwrap();
        fs::remove_file(file).unwrap();
        node.clean_up().succeeds();
        assert_eq!(fs::read_to_string(scratch().join("DEL")).unwrap(), expected);
        assert!(!leases.join("lab/10.9.0.2").exists());
        assert!(!node.data_dir.with_file_name("data-networks").exists());
    });
}

#[test]
fn what_keeps_a_network_from_being_made_is_named() {
    story(|real| {
        let server = Agent::server().start();
        let bare = Agent::client_of(&server).config(r#"client { cni_path = "/nowhere" }"#).start();
        let attributes = server.get(&format!("node/{}", bare.node_id()))["Attributes"].take();
        let reason = attributes["tentpeg.bridge.unavailable"].as_str().unwrap();
        assert!(reason.contains("install the containernetworking-plugins package"), "{reason}");
        let alone = server.launch(&on_network(Job::probe("alone"), json!({ "Mode": "none" })));
        let interfaces = fs::read_to_string(format!("/proc/{}/net/dev", alone.pid)).unwrap();
        assert!(interfaces.contains("lo:") && !interfaces.contains("eth0"), "{interfaces}");
        assert_ne!(namespace_of(alone.pid), namespace_of(std::process::id()));

        // This subnet has one address to give.
        let tiny = r#"client { bridge_network_subnet = "10.8.0.0/30" }"#;
        let _node =
            Agent::client_of(&server).port(6646).config(&own_places(real)).config(tiny).start();
        server.launch(&bridged(Job::probe("first")));
        let held = holdings();
        server.submit(&on_network(Job::probe("second").no_retries(), json!({ "Mode": "bridge" })));
        let second = server.wait_for_alloc("second", "failed");
        server.wait_for_message(&second, "no IP addresses available");
        assert_eq!(holdings(), held);
    });
}

#[test]
fn ports_are_published_on_their_own_host_networks() {
    story(|_| {
        let (Some(image), Some(registry)) = (Image::busybox(), Registry::start()) else { return };
        let image = registry.push(&image, "busybox:1");
        shell("ip address add 10.7.0.1/24 dev lo");
        let lan = r#"client { host_network "lan" { cidr = "10.7.0.0/16" } }"#;
        let agent = Agent::both().registry(&registry).config(lan).start();

        let port = json!({ "Label": "http", "Value": 8080, "To": 80, "HostNetwork": "lan" });
        let network = json!({ "Mode": "bridge", "ReservedPorts": [port] });
        serve(agent.launch(&on_network(Job::probe("group"), network)).pid, 80, "group");

        let marker = testkit::marker();
        let container = Task::docker(&image, &format!("exec sleep 86400 {marker}"))
            .with(json!({ "Config": { "ports": ["http", "lan"], "port_map": [{ "old": 81 }] } }));
        let ports = json!([
            { "Label": "http", "Value": 8080, "To": 80 },
            { "Label": "old", "Value": 8081 },
            { "Label": "lan", "Value": 8083, "To": 80, "HostNetwork": "lan" },
            { "Label": "unlisted", "Value": 8082, "To": 80 },
        ]);
        agent
            .submit(&on_network(Job::service("own", container), json!({ "ReservedPorts": ports })));
        agent.wait_for_alloc("own", "running");
        let pid = wait_for("the container runs", || testkit::pids_with(&marker).pop());
        serve(pid, 80, "http");
        serve(pid, 81, "old");

        assert_eq!(ask("10.7.0.1:8080").as_deref(), Some("group"));
        assert_eq!(ask("127.0.0.1:8080").as_deref(), Some("http"));
        assert_eq!(ask("127.0.0.1:8081").as_deref(), Some("old"));
        assert_eq!([ask("127.0.0.1:8082"), ask("10.7.0.1:8081")], [None, None]);
        // As under Docker, a container reaches the address that it tells others.
        assert_eq!(host::in_network_of(pid, || ask("10.7.0.1:8083")).as_deref(), Some("http"));

        for job in ["group", "own"] {
            agent.stop_job(job);
            agent.wait_for_alloc(job, "complete");
        }
        assert_eq!(holdings(), [""; 0]);
    });
}
