use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use linux::cgroup::{Cgroup, Cgroups, Freezer, Observed, Removal, Unavailable};
use linux::process::{Command, Stdio, View, spawn};
use model::{CpuLimit, Limits, Signal};
use testkit::{Isolation, is_alive, isolated, wait_until};

use crate::{attempt, limits};

/// Starts a shell script that ends by becoming `sleep`, and waits until it has.
fn start(cgroup: &Cgroup, script: &str) -> u32 {
    let null = File::options().read(true).write(true).open("/dev/null").unwrap();
    let command = Command {
        program: "sh",
        tried_first: &[],
        view: View::Inherited,
        network: None,
        args: &["-c".to_owned(), format!("{script}\nexec sleep 1000")],
        env: &BTreeMap::new(),
        cwd: Path::new("/"),
        credentials: None,
        oom_score_adj: 0,
        open_files: 1024,
        cgroup: Some(cgroup),
    };
    let pid = spawn(&command, Stdio::Streams([null.as_fd(); 3])).unwrap().pid.as_raw_pid() as u32;
    let name = || fs::read_to_string(format!("/proc/{pid}/comm")).unwrap();
    wait_until("the script has run", || name() == "sleep\n");
    pid
}

fn await_state(cgroup: &Cgroup, populated: bool, freezer: Freezer) {
    let wanted = Some(Observed { populated, freezer });
    wait_until(&format!("{wanted:?}"), || cgroup.observe().unwrap() == wanted);
}

fn directory_with(cgroup: &Cgroup, file: &str) -> Option<PathBuf> {
    cgroup.directories().unwrap().into_iter().find(|directory| directory.join(file).exists())
}

fn on_each_layout(body: fn()) {
    isolated(body);
    Isolation::default().cgroup_v1_only().run(body);
}

#[test]
fn a_cgroup_is_made_used_killed_and_removed_without_a_trace() {
    on_each_layout(|| {
        let baseline = testkit::cgroups();
        let cgroups = Cgroups::open("t").unwrap();
        let cgroup = cgroups.attempt(&attempt(1));
        assert_eq!((cgroup.observe().unwrap(), cgroup.usage().unwrap()), (None, None));
        for _ in 0..2 {
            assert_eq!(cgroups.create(&attempt(1), &limits()).unwrap(), cgroup);
        }
        await_state(&cgroup, false, Freezer::Thawed);

        let bystander = start(&cgroups.create(&attempt(2), &limits()).unwrap(), "");
        let pid = start(&cgroup, "sleep 1000 &");
        let pids = cgroup.pids().unwrap();
        assert!(pids.len() == 2 && pids.contains(&pid), "{pids:?}");
        let usage = cgroup.usage().unwrap().unwrap();
        assert!(usage.memory_bytes > 0 && !usage.cpu_total.is_zero(), "{usage:?}");
        assert_eq!([cgroup.remove().unwrap(), cgroups.remove().unwrap()], [Removal::Busy; 2]);

        cgroup.freeze().unwrap();
        await_state(&cgroup, true, Freezer::Frozen);
        cgroup.signal_all(Signal::Kill).unwrap();
        cgroup.thaw().unwrap();
        await_state(&cgroup, false, Freezer::Thawed);
        assert!(is_alive(bystander));

        for cgroup in [cgroups.attempt(&attempt(2)), cgroup.clone(), cgroup] {
            cgroup.signal_all(Signal::Term).unwrap();
            cgroup.thaw().unwrap();
            wait_until("it is removed", || cgroup.remove().unwrap() == Removal::Removed);
        }
        wait_until("the tree is removed", || cgroups.remove().unwrap() == Removal::Removed);
        assert_eq!(testkit::cgroups(), baseline);
    });
}

#[test]
fn a_nested_cgroup_frozen_by_either_freezer_is_seen_thawed_and_removed() {
    on_each_layout(|| {
        let cgroups = Cgroups::open("t").unwrap();
        for (file, frozen) in [("freezer.state", "FROZEN"), ("cgroup.freeze", "1")] {
            let cgroup = cgroups.create(&attempt(1), &limits()).unwrap();
            let Some(top) = directory_with(&cgroup, file) else { continue };
            let nested = top.join("a/b");
            fs::create_dir_all(&nested).unwrap();
            let pid = start(&cgroup, "");
            fs::write(nested.join("cgroup.procs"), pid.to_string()).unwrap();
            fs::write(nested.join(file), frozen).unwrap();
            await_state(&cgroup, true, Freezer::Nested);
            assert_eq!(cgroup.remove().unwrap(), Removal::Busy);

            let has_kill = cgroups.keepers().has_kill().unwrap();
            assert_eq!(cgroup.kill().unwrap(), has_kill);
            if !has_kill {
                cgroup.signal_all(Signal::Kill).unwrap();
            }
            cgroup.thaw().unwrap();
            await_state(&cgroup, false, Freezer::Thawed);
            wait_until("it is removed", || cgroup.remove().unwrap() == Removal::Removed);
            assert_eq!(cgroup.observe().unwrap(), None);
        }
    });
}

#[test]
fn more_processes_than_one_batch_are_all_signalled() {
    isolated(|| {
        let cgroup = Cgroups::open("t").unwrap();
        let cgroup = cgroup.create(&attempt(1), &Limits { memory_mb: 512, ..limits() }).unwrap();
        start(&cgroup, "for i in $(seq 300); do sleep 1000 & done");
        assert_eq!(cgroup.pids().unwrap().len(), 301);
        cgroup.signal_all(Signal::Kill).unwrap();
        await_state(&cgroup, false, Freezer::Thawed);
    });
}

#[test]
fn a_half_made_cgroup_is_found_cannot_be_entered_and_can_be_finished() {
    Isolation::default().cgroup_v1_only().run(|| {
        let cgroups = Cgroups::open("t").unwrap();
        let cgroup = cgroups.create(&attempt(1), &limits()).unwrap();
        let whole = cgroup.directories().unwrap();
        whole[..whole.len() - 1].iter().for_each(|directory| fs::remove_dir(directory).unwrap());
        assert_eq!(cgroups.attempts().unwrap(), [attempt(1)].into());
        assert!(cgroup.observe().unwrap().is_some() && cgroup.entrance().is_err());
        cgroups.create(&attempt(1), &limits()).unwrap();
        assert_eq!(cgroup.directories().unwrap(), whole);
    });
}

#[test]
fn running_tasks_move_off_a_core_that_is_reserved_and_back() {
    isolated(|| {
        let cgroups = Cgroups::open("t").unwrap();
        let cores_of = |pid: u32| {
            let pid = rustix::process::Pid::from_raw(pid as i32);
            let set = rustix::thread::sched_getaffinity(pid).unwrap();
            (0..1024u16).filter(|core| set.is_set((*core).into())).collect::<Vec<_>>()
        };
        let sharing = start(&cgroups.create(&attempt(1), &limits()).unwrap(), "");
        let all = cores_of(sharing);
        if all.len() < 2 {
            return testkit::skip("needs two cores");
        }
        let own = Limits { cpu: CpuLimit::Cores([all[0]].into()), ..limits() };
        cgroups.set_reserved_cores(&[all[0]].into()).unwrap();
        let pinned = start(&cgroups.create(&attempt(2), &own).unwrap(), "");
        let reopened = Cgroups::open("t").unwrap();
        assert_eq!([cores_of(pinned), cores_of(sharing)], [&all[..1], &all[1..]]);
        reopened.set_reserved_cores(&all.iter().copied().collect()).unwrap();
        assert_eq!(cores_of(sharing), all);
    });
}

#[test]
fn a_label_is_replaced_and_outlasts_the_agent() {
    on_each_layout(|| {
        let cgroups = Cgroups::open("t").unwrap();
        assert_eq!(cgroups.label().unwrap(), None);
        cgroups.set_label("a longer first label").unwrap();
        cgroups.set_label("node cluster").unwrap();
        assert!(cgroups.set_label(&"x".repeat(2000)).is_err());
        assert_eq!(Cgroups::open("t").unwrap().label().unwrap().unwrap(), "node cluster");
        assert_eq!(Cgroups::open("other").unwrap().label().unwrap(), None);
    });
}

#[test]
fn an_over_mounted_hierarchy_is_used_through_its_top_mount() {
    isolated(|| {
        for testkit::Mount { path, .. } in testkit::cgroup_mounts() {
            let inner = path.join("inner");
            fs::create_dir(&inner).unwrap();
            for file in ["cpuset.cpus", "cpuset.mems"] {
                if let Ok(list) = fs::read(path.join(file)) {
                    fs::write(inner.join(file), list).unwrap();
                }
            }
            // As in a container, the visible root holds a process.
            fs::write(inner.join("cgroup.procs"), "0").unwrap();
            rustix::mount::mount_bind(inner, &path).unwrap();
        }
        let cgroups = Cgroups::open("t").unwrap();
        assert_eq!(cgroups.unenforced(), []);
        let pid = start(&cgroups.create(&attempt(1), &limits()).unwrap(), "");
        let memberships = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
        assert!(memberships.contains(":/inner/tentpeg.t/"), "{memberships}");
    });
}

#[test]
fn without_root_it_says_why() {
    isolated(|| {
        crate::as_nobody(|| {
            assert!(matches!(Cgroups::open("t"), Err(Unavailable::NotPermitted { .. })));
        });
    });
}

#[test]
fn a_tree_that_is_removed_from_outside_comes_back_locked_labelled_and_with_its_cores() {
    testkit::isolated(|| {
        let cgroups = Cgroups::open("t").unwrap();
        cgroups.claim().unwrap();
        cgroups.set_label("node").unwrap();
        cgroups.set_reserved_cores(&[0].into()).unwrap();
        let shared = || testkit::cgroups().into_iter().filter(|path| path.ends_with("shared"));
        let cores = || -> Vec<_> {
            shared().map(|path| std::fs::read(path.join("cpuset.cpus")).unwrap()).collect()
        };
        let before = cores();

        shared().for_each(|path| std::fs::remove_dir(path).unwrap());
        cgroups.restore().unwrap();
        assert_eq!(cores(), before);

        assert_eq!(Cgroups::open("t").unwrap().remove().unwrap(), Removal::Removed);
        cgroups.restore().unwrap();
        assert_eq!((cores(), cgroups.label().unwrap().as_deref()), (before, Some("node")));
        let refusal = Cgroups::open("t").unwrap().claim().unwrap_err();
        assert!(refusal.is(rustix::io::Errno::WOULDBLOCK), "{refusal}");

        assert_eq!(cgroups.remove().unwrap(), Removal::Removed);
        cgroups.restore().unwrap();
        assert_eq!(cgroups.keepers().observe().unwrap(), None, "its own removal is for good");
    });
}
