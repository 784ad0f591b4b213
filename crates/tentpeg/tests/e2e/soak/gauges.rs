//! What is sampled after each round. It is read from the host, and never asked of Tentpeg.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::cast::{Cluster, Node, is_keeper, keepers_of, local_plugin_of, spawner_of};
use super::residents::ELDEST;
use crate::harness::{Program, volume};
use crate::pools::site::disk_path;

/// Heaps and databases take their space in steps, and give little back.
const SLACK_KIB: u64 = 1024;
/// SQLite lets its log reach 1,000 pages before it begins again, which a short run may not see.
const WAL_SLACK_KIB: u64 = 4096 + SLACK_KIB;
/// For idle threads of a pool, and for the residents' brief children.
const SLACK_TASKS: u64 = 4;
/// For the files that come and go beside a database, and for marks of a node's identity.
const SLACK_FILES: u64 = 4;

pub struct Reading {
    pub gauge: String,
    pub value: u64,
    /// By how much it may rise, and still count as flat.
    pub slack: u64,
}

pub fn read(cluster: &Cluster) -> Vec<Reading> {
    let mut readings = Readings(Vec::new());
    let steady = cluster.node(Node::Steady);
    for (name, pid) in [
        ("server", Some(cluster.server.process.pid())),
        ("steady", Some(steady.process.pid())),
        ("steady's spawner", spawner_of(steady)),
        ("steady's local plugin", local_plugin_of(steady)),
        ("steady's eldest keeper", keepers_of(ELDEST).pop()),
    ] {
        readings.of_process(name, pid.unwrap_or_else(|| panic!("{name} has exited unasked")));
    }
    for (name, agent) in cluster.agents() {
        readings.of_data_dir(name, &agent.data_dir);
    }
    for node in Node::BOTH {
        let disk = Usage::of(&disk_path(node.port(), "default"));
        readings.add(node.name(), "files on its disk", disk.files, 0);
    }
    readings.of_host();
    readings.0
}

struct Readings(Vec<Reading>);

impl Readings {
    fn add(&mut self, subject: &str, quantity: &str, value: u64, slack: u64) {
        self.0.push(Reading { gauge: format!("{subject}: {quantity}"), value, slack });
    }

    fn of_process(&mut self, name: &str, pid: u32) {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let field = |key: &str| -> u64 {
            let rest = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
            rest.split_whitespace().next().unwrap().parse().unwrap()
        };
        self.add(name, "memory, KiB", field("RssAnon:") + field("VmSwap:"), SLACK_KIB);
        self.add(name, "descriptors", count(fs::read_dir(format!("/proc/{pid}/fd")).unwrap()), 0);
        self.add(name, "threads", field("Threads:"), SLACK_TASKS);
    }

    fn of_data_dir(&mut self, name: &str, data_dir: &Path) {
        let usage = Usage::of(data_dir);
        self.add(name, "data_dir, KiB", usage.kib, SLACK_KIB);
        self.add(name, "write-ahead log, KiB", usage.wal_kib, WAL_SLACK_KIB);
        self.add(name, "files in data_dir", usage.files, SLACK_FILES);
    }

    fn of_host(&mut self) {
        let entries = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
        let pids = entries.filter(|name| name.to_string_lossy().parse::<u32>().is_ok());
        let keepers = testkit::processes().into_iter().filter(is_keeper);
        let interfaces = fs::read_to_string("/proc/net/dev").unwrap();
        let rules = Program::new("iptables-save").run(&[]).succeeds();

        self.add("host", "processes and zombies", count(pids), SLACK_TASKS);
        self.add("host", "keepers", count(keepers), 0);
        self.add("host", "mounts", count(testkit::mounts()), 0);
        self.add("host", "cgroups", count(testkit::cgroups()), 0);
        self.add("host", "loop devices", count(volume::loop_files()), 0);
        self.add("host", "interfaces", count(interfaces.lines().filter(|it| it.contains(':'))), 0);
        self.add(
            "host",
            "firewall rules",
            count(rules.lines().filter(|it| it.starts_with("-A"))),
            0,
        );
        self.add("host", "files in /run", Usage::of(Path::new("/run")).files, SLACK_FILES);
    }
}

fn count(items: impl IntoIterator) -> u64 {
    items.into_iter().count() as u64
}

#[derive(Default)]
struct Usage {
    files: u64,
    kib: u64,
    wal_kib: u64,
}

impl Usage {
    fn of(directory: &Path) -> Self {
        let mut usage = Self::default();
        usage.add_all_in(directory);
        usage
    }

    fn add_all_in(&mut self, directory: &Path) {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let is_wal = entry.file_name().to_string_lossy().ends_with("-wal");
            *(if is_wal { &mut self.wal_kib } else { &mut self.kib }) += metadata.blocks() / 2;
            self.files += 1;
            if metadata.is_dir() {
                self.add_all_in(&entry.path());
            }
        }
    }
}
