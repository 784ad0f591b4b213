//! What a container costs, beside the runtime and the CNI plugins alone.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use testimage::{Image, Registry};
use testkit::{isolated, marker, pids_with, scratch};

use super::{SAMPLES, keepers, report, time};
use crate::harness::{Agent, Job, Program, Task, wait_until_no_task_is_left};

const CONTAINERS: u32 = 100;
/// Long enough for the agent's idle threads to end.
const REST: Duration = Duration::from_secs(15);
const CNI_PATH: &str = "/usr/lib/cni";

#[test]
#[ignore = "a benchmark"]
fn a_container_starts_about_as_fast_as_its_runtime_and_its_network() {
    isolated(|| {
        let (Some(registry), Some(image)) = (Registry::start(), Image::busybox()) else { return };
        let name = registry.push(&image, "busybox:1");
        let agent = Agent::both().registry(&registry).start();
        let bare = Bare::new(&image);
        let round = || {
            [
                start(&agent, |marker| published(&name, marker)),
                bare.start(true),
                bare.start(false),
                start(&agent, |marker| Job::service(marker, sleeper("exec", marker))),
            ]
        };
        // The first round pulls the image, and makes the bridges. Taking turns evens out drift.
        let rounds: Vec<_> = (0..=SAMPLES).map(|_| round()).collect();
        let names = [
            "from a submit to a container's process, with a published port",
            "CNI and runc alone, with the same seccomp profile",
            "CNI and runc alone, with no seccomp profile",
            "from a submit to an exec task's process",
        ];
        for (index, name) in names.into_iter().enumerate() {
            report(name, rounds[1..].iter().map(|round| round[index]));
        }
    });
}

#[test]
#[ignore = "a benchmark"]
fn a_container_costs_little_memory() {
    isolated(|| {
        let (Some(registry), Some(image)) = (Registry::start(), Image::busybox()) else { return };
        let name = registry.push(&image, "busybox:1");
        let agent = Agent::both().registry(&registry).start();
        start(&agent, |marker| published(&name, marker));
        let before = kibibytes_of_tentpeg();
        let id = marker();
        agent.submit(&published(&name, &id).count(CONTAINERS));
        agent.wait_for_allocs(&id, "running", CONTAINERS as usize);
        let each = (kibibytes_of_tentpeg() - before) / CONTAINERS;
        let keeper = keepers().into_iter().map(kibibytes).sum::<u32>() / CONTAINERS;
        println!("PSS for each of {CONTAINERS} containers: {each} KiB; a keeper has {keeper} KiB");
        agent.stop_job(&id);
        agent.wait_for_allocs(&id, "complete", CONTAINERS as usize);
    });
}

fn sleeper(driver: &str, marker: &str) -> Task {
    Task::sleeper(marker).with(json!({ "Driver": driver }))
}

fn published(image: &str, marker: &str) -> Job {
    let config = json!({ "Config": { "image": image, "ports": ["web"] } });
    let network = json!({ "DynamicPorts": [{ "Label": "web", "To": 80 }] });
    let job = Job::service(marker, sleeper("docker", marker).with(config));
    job.with_group(json!({ "Networks": [network] }))
}

/// Times a job whose id is its process's marker, and then stops it.
fn start(agent: &Agent, job: impl Fn(&str) -> Job) -> Duration {
    let marker = marker();
    let job = job(&marker);
    let taken = time(|| drop(agent.submit(&job)), || !pids_with(&marker).is_empty());
    agent.wait_for_alloc(&marker, "running");
    agent.stop_job(&marker);
    agent.wait_for_alloc(&marker, "complete");
    wait_until_no_task_is_left();
    taken
}

/// Of the agent and all that it started, but for the tasks, once it is at rest.
fn kibibytes_of_tentpeg() -> u32 {
    std::thread::sleep(REST);
    let mut own = testkit::processes();
    own.retain(|it| it.argv.first().is_some_and(|name| name.contains("tentpeg")));
    own.into_iter().map(|process| kibibytes(process.pid)).sum()
}

fn kibibytes(pid: u32) -> u32 {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let pss = rollup.lines().find_map(|line| line.strip_prefix("Pss:")).unwrap();
    pss.trim_end_matches("kB").trim().parse().unwrap()
}

/// The calls that no orchestrator can do without, on a bridge of their own.
struct Bare {
    bundle: PathBuf,
    specification: Value,
}

impl Bare {
    const NAMESPACE: &str = "/run/netns/bare";

    fn new(image: &Image) -> Self {
        let bundle = scratch().join("bare");
        fs::create_dir(&bundle).unwrap();
        Program::new("runc").run(&["spec", "--bundle", bundle.to_str().unwrap()]).succeeds();
        let text = fs::read_to_string(bundle.join("config.json")).unwrap();
        let mut specification: Value = serde_json::from_str(&text).unwrap();
        specification["root"]["path"] = json!(image.root());
        specification["process"]["terminal"] = json!(false);
        let namespaces = specification["linux"]["namespaces"].as_array_mut().unwrap();
        let network = namespaces.iter_mut().find(|it| it["type"] == "network").unwrap();
        network["path"] = json!(Self::NAMESPACE);
        Self { bundle, specification }
    }

    fn start(&self, has_seccomp: bool) -> Duration {
        let (marker, mut specification) = (marker(), self.specification.clone());
        specification["process"]["args"] = json!(["sleep", "86400", marker]);
        if has_seccomp {
            let profile = oci::bundle::seccomp::default_profile(&model::capability::DEFAULT);
            specification["linux"]["seccomp"] = profile;
        }
        fs::write(self.bundle.join("config.json"), specification.to_string()).unwrap();
        Program::new("ip").run(&["netns", "add", "bare"]).succeeds();

        let mut result = Value::Null;
        let begin = || {
            Self::plugins().into_iter().for_each(|it| result = Self::call("ADD", it, &result));
            let mut runc = Command::new(testkit::program("runc").unwrap());
            runc.args(["run", "--detach", "bare"]).current_dir(&self.bundle).stdin(Stdio::null());
            assert!(runc.status().unwrap().success());
        };
        let taken = time(begin, || !pids_with(&marker).is_empty());

        Program::new("runc").run(&["delete", "--force", "bare"]).succeeds();
        Self::plugins().into_iter().rev().for_each(|it| drop(Self::call("DEL", it, &result)));
        Program::new("ip").run(&["netns", "delete", "bare"]).succeeds();
        taken
    }

    fn plugins() -> [Value; 3] {
        let ipam = json!({
            "type": "host-local",
            "ranges": [[{ "subnet": "172.30.0.0/20" }]],
            "routes": [{ "dst": "0.0.0.0/0" }],
            "dataDir": "/run/bare",
        });
        let ports = ["tcp", "udp"].map(|protocol| {
            json!({ "hostIP": "127.0.0.1", "hostPort": 81, "containerPort": 80, "protocol": protocol })
        });
        [
            json!({ "type": "bridge", "bridge": "bare", "isGateway": true, "ipam": ipam }),
            json!({ "type": "firewall", "backend": "iptables" }),
            json!({ "type": "portmap", "snat": true, "runtimeConfig": { "portMappings": ports } }),
        ]
    }

    fn call(command: &str, mut config: Value, result: &Value) -> Value {
        (config["cniVersion"], config["name"]) = (json!("0.4.0"), json!("bare"));
        if !result.is_null() {
            config["prevResult"] = result.clone();
        }
        let mut plugin = Command::new(format!("{CNI_PATH}/{}", config["type"].as_str().unwrap()));
        plugin.envs([
            ("CNI_COMMAND", command),
            ("CNI_CONTAINERID", "bare"),
            ("CNI_NETNS", Self::NAMESPACE),
            ("CNI_IFNAME", "eth0"),
            ("CNI_PATH", CNI_PATH),
        ]);
        let mut plugin = plugin.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        plugin.stdin.take().unwrap().write_all(config.to_string().as_bytes()).unwrap();
        let output = plugin.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }
}
