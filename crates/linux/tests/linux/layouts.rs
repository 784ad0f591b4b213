//! Fixture directories stand in for cgroup file systems. Since no kernel fills a new directory with
//! files, each is made beforehand.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linux::cgroup::{Cgroups, Controller, Freezer, Observed, Unavailable, Usage};
use model::{CpuLimit, Limits, MemoryMax};
use tempfile::TempDir;

use crate::{attempt, limits};

struct Host(TempDir);

impl Host {
    /// Each mount is a directory's name, a file system and its options.
    fn with_mounts(mounts: &[(&str, &str, &str)]) -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        let mut table = "1 0 8:1 / / rw - ext4 /dev/root rw\n".to_owned();
        for (id, (name, filesystem, options)) in (2..).zip(mounts) {
            fs::create_dir_all(host.path(name)).unwrap();
            let point = host.path(name).to_str().unwrap().replace(' ', "\\040");
            table +=
                &format!("{id} 1 0:{id} / {point} rw shared:{id} - {filesystem} x {options}\n");
        }
        fs::write(host.path("mountinfo"), table).unwrap();
        host
    }

    fn unified(controllers: &str) -> Self {
        let host = Self::with_mounts(&[("v 2", "cgroup2", "rw,nsdelegate")]);
        for directory in ["v 2", "v 2/tentpeg.t", "v 2/tentpeg.t/shared"] {
            let files = [("cgroup.controllers", controllers), ("cgroup.subtree_control", "")];
            host.fill(directory, &files);
        }
        host
    }

    fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative)
    }

    fn open(&self) -> Result<Cgroups, Unavailable> {
        Cgroups::open_from(&self.path("mountinfo"), "t")
    }

    fn fill(&self, directory: &str, files: &[(&str, &str)]) {
        fs::create_dir_all(self.path(directory)).unwrap();
        for (name, text) in files {
            fs::write(self.path(directory).join(name), text).unwrap();
        }
    }

    fn read(&self, directory: &str, file: &str) -> String {
        fs::read_to_string(self.path(directory).join(file)).unwrap()
    }

    /// Creates the attempt's cgroup, and checks what was written to each file.
    fn assert_created(&self, number: u32, limits: &Limits, parent: &str, files: &[(&str, &str)]) {
        let directory = format!("{parent}/{}", attempt(number));
        self.fill(&directory, &files.iter().map(|(name, _)| (*name, "unset")).collect::<Vec<_>>());
        self.open().unwrap().create(&attempt(number), limits).unwrap();
        for (name, expected) in files {
            assert_eq!(self.read(&directory, name), *expected, "{name}");
        }
    }
}

#[test]
fn v2_hands_controllers_down_and_writes_each_limit() {
    let host = Host::unified("cpuset cpu io memory hugetlb pids\n");
    let cgroups = host.open().unwrap();
    assert!(cgroups.unenforced().is_empty() && cgroups.is_unified());
    for directory in ["v 2", "v 2/tentpeg.t", "v 2/tentpeg.t/shared"] {
        assert_eq!(host.read(directory, "cgroup.subtree_control"), "+cpuset +cpu +memory +pids");
    }
    let files = [
        ("cpu.weight", "19"),
        ("memory.max", "67108864"),
        ("memory.low", "67108864"),
        ("memory.swap.max", "0"),
        ("pids.max", "unset"),
    ];
    host.assert_created(1, &limits(), "v 2/tentpeg.t/shared", &files);

    let cpu = CpuLimit::Cores([2, 3].into());
    let pinned = Limits { cpu, memory_max: MemoryMax::Mb(128), pids: Some(9), ..limits() };
    let files = [
        ("cpuset.cpus", "2,3"),
        ("memory.max", "134217728"),
        ("memory.low", "67108864"),
        ("pids.max", "9"),
    ];
    host.assert_created(2, &pinned, "v 2/tentpeg.t", &files);
    assert_eq!(cgroups.attempts().unwrap(), [attempt(1), attempt(2)].into());

    host.fill("v 2/tentpeg.t", &[("cpuset.cpus.effective", "0-3,8\n")]);
    host.fill("v 2/tentpeg.t/shared", &[("cpuset.cpus", "")]);
    cgroups.set_reserved_cores(&[2, 3].into()).unwrap();
    assert_eq!(host.read("v 2/tentpeg.t/shared", "cpuset.cpus"), "0,1,8");
}

#[test]
fn v2s_parents_are_protected_by_the_sum_of_their_tasks_whatever_agent_made_them() {
    let host = Host::unified("cpuset memory\n");
    let [tree, shared] = ["v 2/tentpeg.t", "v 2/tentpeg.t/shared"];
    let place = |number| format!("{}/{}", if number == 2 { tree } else { shared }, attempt(number));
    let create = |cgroups: &Cgroups, number, memory_mb| {
        host.fill(&place(number), &["memory.low", "memory.max", "cpuset.cpus"].map(|it| (it, "")));
        let cpu = if number == 2 { CpuLimit::Cores([0].into()) } else { limits().cpu };
        cgroups.create(&attempt(number), &Limits { cpu, memory_mb, ..limits() }).unwrap();
    };
    let remove = |cgroups: &Cgroups, number| {
        let _ = fs::remove_dir_all(host.path(place(number)));
        cgroups.release(&attempt(number)).unwrap();
    };
    let sums =
        || [tree, shared].map(|it| host.read(it, "memory.low").parse::<u64>().unwrap() >> 20);
    [tree, shared].iter().for_each(|parent| host.fill(parent, &[("memory.low", "0")]));

    let first = host.open().unwrap();
    for (number, memory_mb) in [(1, 10), (1, 10), (2, 200), (3, 3000)] {
        create(&first, number, memory_mb);
    }
    assert_eq!(sums(), [3210, 3010]);

    // An agent may die between a removal and its release.
    fs::remove_dir_all(host.path(place(3))).unwrap();
    let second = host.open().unwrap();
    create(&second, 4, 4);
    assert_eq!(sums(), [214, 14]);

    // From now on, no other task's file is read.
    host.fill(&place(1), &[("memory.low", "max")]);
    [4, 4, 9].into_iter().for_each(|number| remove(&second, number));
    assert_eq!(sums(), [210, 10]);
    remove(&host.open().unwrap(), 2);
    assert_eq!(sums(), [0, 0]);
}

#[test]
fn v2_is_observed_and_measured() {
    let host = Host::unified("cpuset cpu memory\n");
    let files = [
        ("cgroup.events", "populated 1\nfrozen 0\n"),
        ("cgroup.freeze", "1\n"),
        (
            "cpu.stat",
            "usage_usec 9\nuser_usec 5\nsystem_usec 4\nnr_throttled 2\nthrottled_usec 7\n",
        ),
        ("memory.current", "300\n"),
        ("memory.stat", "anon 100\nfile 200\nanon_thp 1\n"),
        ("memory.events", "oom 5\noom_kill 3\n"),
    ];
    let directory = format!("v 2/tentpeg.t/shared/{}", attempt(1));
    host.fill(&directory, &files);
    let cgroups = host.open().unwrap();
    assert_eq!(cgroups.unenforced(), [Controller::Pids]);
    let cgroup = cgroups.attempt(&attempt(1));
    let freezing = Observed { populated: true, freezer: Freezer::Freezing };
    assert_eq!(cgroup.observe().unwrap(), Some(freezing));
    assert_eq!(cgroup.oom_kills().unwrap(), 3);
    let nested = format!("{directory}/nested");
    host.fill(&nested, &[("memory.events.local", "oom_kill 2\n")]);
    assert_eq!(cgroup.oom_kills().unwrap(), 3, "the top has counted them");
    host.fill(&directory, &[("memory.events.local", "oom_kill 3\n")]);
    assert_eq!(cgroup.oom_kills().unwrap(), 5, "with `memory_localevents` it has not");
    let expected = Usage {
        cpu_total: Duration::from_micros(9),
        cpu_user: Duration::from_micros(5),
        cpu_system: Duration::from_micros(4),
        throttled_periods: 2,
        throttled_time: Duration::from_micros(7),
        memory_bytes: 300,
        rss_bytes: 100,
        cache_bytes: 200,
        ..Usage::default()
    };
    assert_eq!(cgroup.usage().unwrap(), Some(expected));

    host.fill(&directory, &[("cgroup.events", "populated ?\n")]);
    assert!(cgroup.observe().is_err(), "what cannot be read is neither absent nor empty");
}

#[test]
fn a_container_root_is_emptied_before_it_delegates_or_does_not_delegate() {
    let host = Host::unified("cpu memory\n");
    host.fill("v 2", &[("cgroup.type", "domain\n"), ("cgroup.procs", "41\n0\n")]);
    host.fill("v 2/init", &[("cgroup.procs", "")]);
    host.open().unwrap();
    assert_eq!(host.read("v 2/init", "cgroup.procs"), "41");
    assert_eq!(host.read("v 2", "cgroup.subtree_control"), "", "the fixture's root never empties");

    host.fill("v 2", &[("cgroup.procs", "")]);
    host.open().unwrap();
    assert_eq!(host.read("v 2", "cgroup.subtree_control"), "+cpu +memory");
}

#[test]
fn v1_uses_co_mounted_controllers_once_and_reports_missing_ones() {
    let host = Host::with_mounts(&[
        ("cpu,cpuacct", "cgroup", "rw,cpu,cpuacct"),
        ("again", "cgroup", "rw,cpu,cpuacct"),
        ("systemd", "cgroup", "rw,xattr,name=systemd"),
        ("blkio", "cgroup", "rw,blkio"),
        ("pids", "cgroup", "ro,pids"),
        ("cpuset", "cgroup", "rw,cpuset,noprefix"),
    ]);
    host.assert_created(1, &limits(), "cpu,cpuacct/tentpeg.t", &[("cpu.shares", "500")]);
    let cgroups = host.open().unwrap();
    assert_eq!(cgroups.unenforced(), [Controller::Cpuset, Controller::Memory, Controller::Pids]);
    assert_eq!(cgroups.attempt(&attempt(1)).directories().unwrap().len(), 2);
    let keepers = ["cpu,cpuacct", "systemd"].map(|name| host.path(name).join("tentpeg.t/keepers"));
    assert_eq!(cgroups.keepers().directories().unwrap(), keepers);
}

#[test]
fn v1s_tree_calls_no_release_agent_and_gains_a_core_that_came_online() {
    let host = Host::with_mounts(&[("set", "cgroup", "rw,cpuset")]);
    let [tree, shared] = ["set/tentpeg.t", "set/tentpeg.t/shared"];
    host.fill("set", &[("cpuset.cpus", "0-2\n")]);
    host.fill(tree, &[("cpuset.cpus", "0-1\n"), ("notify_on_release", "1\n")]);
    host.fill(shared, &[("cpuset.cpus", "0-1\n")]);
    host.open().unwrap().set_reserved_cores(&[0].into()).unwrap();
    assert_eq!([tree, shared].map(|it| host.read(it, "cpuset.cpus")), ["0,1,2", "1,2"]);
    assert_eq!(host.read(tree, "notify_on_release"), "0");
}

#[test]
fn no_hierarchy_is_told_from_no_answer() {
    let host = Host::with_mounts(&[("systemd", "cgroup", "rw,name=systemd")]);
    assert!(matches!(host.open(), Err(Unavailable::NotMounted)));
    fs::write(host.path("mountinfo"), "garbled\n").unwrap();
    assert!(matches!(host.open(), Err(Unavailable::Failed(_))));
}
