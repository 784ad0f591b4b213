//! A container's life, from its pull to the removal of its network, and what it has on the host.

use std::io::{Read, Write};
use std::net::{IpAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use testimage::{Image, Registry, add_program};

use super::stage::{Stage, entries};
use super::witness::{Witness, exit_codes};
use crate::harness::volume;

/// So that every case pulls its image, and must leave no layer.
pub const DRIVER_CONFIG: &str = "gc { image_delay = \"1ms\" }\nvolumes { enabled = true }";

pub struct Source {
    pub registry: Registry,
    image: String,
}

impl Source {
    /// Without what a container needs, the test is reported as skipped.
    pub fn start() -> Option<Self> {
        for program in ["runc", "ip", "iptables-save"] {
            testkit::program(program)?;
        }
        let (registry, flock) = (Registry::start()?, testkit::program("flock")?);
        let image = Image::busybox()?.layer(|root| add_program(root, &flock, "bin/flock"));
        Some(Self { image: registry.push(&image, "witness:1"), registry })
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Traces {
    namespaces: Vec<PathBuf>,
    veths: Vec<String>,
    leases: Vec<PathBuf>,
    rules: Vec<String>,
    pins: Vec<PathBuf>,
    /// With those that are half unpacked or half removed.
    layers: Vec<PathBuf>,
}

impl Traces {
    pub fn of(data_dir: &Path) -> Self {
        let within =
            |directories: Vec<PathBuf>| directories.into_iter().flat_map(|it| entries(&it));
        let roots = entries(volume::MOUNT_ROOTS.as_ref()).into_iter();
        let is_address =
            |path: &PathBuf| path.file_name().unwrap().to_string_lossy().parse::<IpAddr>().is_ok();
        let images = data_dir.join("images/v1");
        Self {
            namespaces: within(roots.map(|root| root.join("networks")).collect()).collect(),
            veths: lines_of("ip", &["-oneline", "link", "show", "type", "veth"]),
            leases: within(entries("/run/cni".as_ref())).filter(is_address).collect(),
            rules: rules(),
            pins: entries(&images.join("pins")),
            layers: within(vec![images.join("layers"), images.join("tmp")]).collect(),
        }
    }

    pub fn of_rules_alone() -> Self {
        Self { rules: rules(), ..Self::default() }
    }

    fn maps(&self, port: u64) -> bool {
        self.rules.iter().any(|rule| rule.contains(&format!("--dport {port} ")))
    }

    fn counts(&self) -> [usize; 4] {
        [self.namespaces.len(), self.veths.len(), self.leases.len(), self.pins.len()]
    }
}

/// Chains and rules, without their counters.
fn rules() -> Vec<String> {
    let lines = lines_of("iptables-save", &[]).into_iter().filter(|line| !line.starts_with('#'));
    let mut rules: Vec<_> = lines.map(|line| line.split(" [").next().unwrap().to_owned()).collect();
    rules.sort();
    rules
}

fn lines_of(program: &str, arguments: &[&str]) -> Vec<String> {
    let output = Command::new(testkit::program(program).unwrap()).args(arguments).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

pub fn a_container_is_pulled_reached_and_stopped(
    stage: &mut Stage,
    witness: &Witness,
    order: &str,
) {
    stage.replace_agent(order);
    let task = live(stage, witness, 0);
    assert_eq!((witness.runs(), exit_codes(&task)), (1, vec![3]), "{task:#}");
}

/// Runs a container until it is up after this many restarts, and stops it. Returns its task's state.
pub fn live(stage: &mut Stage, witness: &Witness, restarts: u32) -> Value {
    stage.server.submit(&witness.container(restarts, &stage.source.as_ref().unwrap().image));
    stage.wait_until_up(witness, restarts);
    let alloc = stage.alloc(witness).unwrap()["ID"].take();
    let alloc = stage.server.get(&format!("allocation/{}", alloc.as_str().unwrap()));
    let port = &alloc["AllocatedResources"]["Shared"]["Ports"][0];
    let (address, number) = (port["HostIP"].as_str().unwrap(), port["Value"].as_u64().unwrap());
    assert_eq!(fetch(&format!("{address}:{number}"), "runs").len(), witness.runs());

    // One of each: a second would have leaked, and none would mean that a leak could not be seen.
    let traces = Traces::of(&stage.node.data_dir);
    assert_eq!(traces.counts(), [1; 4], "{traces:#?}");
    assert!(traces.maps(number) && !traces.layers.is_empty(), "{traces:#?}");

    stage.server.stop_job(&witness.id);
    let task = stage.wait_until_complete(witness);
    // Its port may be given away from now on.
    let traces = Traces::of(&stage.node.data_dir);
    assert!(!traces.maps(number) && traces.leases.is_empty(), "{traces:#?}");
    task
}

fn fetch(address: &str, file: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(testkit::PATIENCE)).unwrap();
    stream.write_all(format!("GET /{file} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response.split_once("\r\n\r\n").unwrap().1.to_owned()
}
