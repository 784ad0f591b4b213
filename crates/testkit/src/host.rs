//! The processes, mounts and cgroups in view. Inside [`crate::isolated`] all are the test's own.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// Empty for a moment while the process execs or exits.
    pub argv: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub source: String,
    pub path: PathBuf,
    pub file_system: String,
    pub options: Vec<String>,
}

/// A unique argument to find a process by. `sleep` reads it as a fraction of a second.
pub fn marker() -> String {
    format!("0.{:015}", uuid::Uuid::new_v4().as_u64_pair().1 % 10u64.pow(15))
}

/// Every live process but init and the caller, by pid. Zombies are not alive.
pub fn processes() -> Vec<Process> {
    let entries = fs::read_dir("/proc").expect("/proc is mounted");
    let mut found: Vec<Process> = entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&pid| pid != 1 && pid != std::process::id())
        .filter_map(live_process)
        .collect();
    found.sort_by_key(|process| process.pid);
    found
}

/// The live processes that have `marker` as one whole argument.
pub fn pids_with(marker: &str) -> Vec<u32> {
    let marked = |process: &Process| process.argv.iter().any(|argument| argument == marker);
    processes().into_iter().filter(marked).map(|process| process.pid).collect()
}

pub fn is_alive(pid: u32) -> bool {
    live_process(pid).is_some()
}

fn live_process(pid: u32) -> Option<Process> {
    let read = |name| {
        let bytes = fs::read(format!("/proc/{pid}/{name}")).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let stat = read("stat")?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    if matches!(fields.next()?, "Z" | "X") {
        return None;
    }
    let parent = fields.next()?.parse().ok()?;
    let argv = read("cmdline")?.split_terminator('\0').map(String::from).collect();
    Some(Process { pid, parent, argv })
}

/// The mount table, in the kernel's order.
pub fn mounts() -> Vec<Mount> {
    let table = fs::read("/proc/thread-self/mounts").expect("/proc is mounted");
    let parse = |line: &str| {
        let mut fields = line.split(' ').map(unescape);
        Some(Mount {
            source: fields.next()?,
            path: fields.next()?.into(),
            file_system: fields.next()?,
            options: fields.next()?.split(',').map(String::from).collect(),
        })
    };
    String::from_utf8_lossy(&table).lines().filter_map(parse).collect()
}

fn unescape(field: &str) -> String {
    field.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\")
}

/// The mounted cgroup hierarchies of both versions.
pub fn cgroup_mounts() -> Vec<Mount> {
    let mut mounts = mounts();
    mounts.retain(|mount| matches!(mount.file_system.as_str(), "cgroup" | "cgroup2"));
    mounts
}

/// The directory of every cgroup in every hierarchy, sorted. Compare it with an earlier listing.
pub fn cgroups() -> Vec<PathBuf> {
    let mut all: Vec<_> = cgroup_mounts().iter().flat_map(|mount| subtree(&mount.path)).collect();
    all.sort();
    all
}

/// `root` and the directories below it, parents first.
pub(crate) fn subtree(root: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(root) else { return Vec::new() };
    let children = entries
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .flat_map(|entry| subtree(&entry.path()));
    std::iter::once(root.to_owned()).chain(children).collect()
}
