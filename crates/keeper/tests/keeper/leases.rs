//! A task whose lease runs out ends, whatever has become of its keeper.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use keeper::{Ending, Launch};
use linux::process::Mounts;
use linux::{Lease, parent_of, uptime};
use model::Signal;
use testkit::{is_alive, wait_until};

use crate::node::*;
use crate::requests::{self, exec};

const TERM: Duration = Duration::from_secs(3);
const RENEWAL: Duration = Duration::from_millis(50);
const HOUR: Duration = Duration::from_secs(3600);

/// Notes each TERM in the file `signals` and carries on, beside a daemon.
pub const STUBBORN: &str = "trap 'echo TERM >> signals' TERM; (setsid sleep 86400 &); echo up
    while :; do sleep 86400 & wait $!; done";

/// A lease of an hour, unless [`Held::during`] makes it a short one.
pub struct Held {
    pub path: PathBuf,
    grace: Duration,
}

impl Held {
    pub fn new(node: &Node, grace: Duration) -> Self {
        let path = node.home.join("lease");
        Lease::create(&path, uptime() + HOUR, grace).unwrap();
        Self { path, grace }
    }

    /// Renews a short lease while `body` runs, and then no more.
    pub fn during<T>(&self, body: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(false);
        assert!(Lease::open(&self.path).unwrap().unwrap().renew(uptime() + TERM, self.grace));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let lease = Lease::open(&self.path).unwrap().unwrap();
                while !is_over.load(Ordering::SeqCst) {
                    assert!(lease.renew(uptime() + TERM, self.grace));
                    std::thread::park_timeout(RENEWAL);
                }
            });
            let result = catch_unwind(AssertUnwindSafe(body));
            is_over.store(true, Ordering::SeqCst);
            result.unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    pub fn over(&self, launch: Launch) -> Launch {
        Launch { lease: Some(self.path.clone()), ..launch }
    }

    pub fn has_run_out(&self) -> bool {
        Lease::open(&self.path).unwrap().unwrap().check().has_run_out
    }
}

pub fn init_of(node: &Node) -> u32 {
    let pids = node.cgroups.as_ref().unwrap().keepers().pids().unwrap();
    pids.into_iter().find(|pid| keeper::attempt_leased_by(*pid).unwrap().is_some()).unwrap()
}

pub fn await_no_process(launch: &Launch) {
    let cgroup = launch.cgroup.as_ref().unwrap();
    wait_until("the task is dead", || !cgroup.pids().unwrap().into_iter().any(is_alive));
}

#[test]
fn it_runs_while_renewed_and_then_gets_its_kill_signal() {
    fn story(node: Node) {
        let lease = Held::new(&node, HOUR);
        let launch = lease.over(node.script(1, "exec sleep 86400"));
        let connection = lease.during(|| {
            let (pid, connection) = node.start(&launch);
            let first_expiry = Lease::open(&lease.path).unwrap().unwrap().check().expires_at;
            wait_until("a deadline passes", || uptime() > first_expiry + RENEWAL);
            assert!(is_alive(pid));
            connection
        });
        let ended = outcome(&connection);
        assert_eq!((&ended.ending, ended.lease_ran_out), (&signalled(15), true));
        assert_eq!(node.final_record(&launch).outcome, Some(ended));

        let late = node.run(&lease.over(node.script(2, "touch ran")));
        assert!(late.lease_ran_out && matches!(late.ending, Ending::FailedToStart { .. }));
        assert!(!node.home.join("ran").exists());
    }
    on_a_node(story);
    without_root(story);
}

#[test]
fn either_enforcer_is_enough() {
    for is_keeper_stopped in [true, false] {
        on_a_node(|node| {
            // The task's own timeout is far longer.
            let lease = Held::new(&node, Duration::from_secs(2));
            let launch = lease.over(node.script(1, STUBBORN));
            let (stopped, connection) = lease.during(|| {
                let (pid, connection) = node.start(&launch);
                node.await_output("up");
                let _pipes = exec(&connection, "(setsid sleep 86400 &) >/dev/null 2>&1; exit 4");
                assert_eq!(event(&connection), requests::ended(4, None));
                let keeper = parent_of(pid).unwrap().unwrap();
                let stopped = if is_keeper_stopped { keeper } else { init_of(&node) };
                send(stopped, Signal::Stop);
                (stopped, connection)
            });
            await_no_process(&launch);
            assert!(lease.has_run_out());
            assert_eq!(fs::read_to_string(node.home.join("signals")).unwrap(), "TERM\n");
            if is_keeper_stopped {
                send(stopped, Signal::Cont);
            }
            let ended = outcome(&connection);
            assert_eq!((ended.ending, ended.lease_ran_out), (signalled(9), true));
        });
    }
}

#[test]
fn a_killed_keeper_takes_every_process_along() {
    on_a_node(|node| {
        let launch = Held::new(&node, HOUR).over(node.script(1, STUBBORN));
        let (pid, _connection) = node.start(&launch);
        node.await_output("up");
        let init = init_of(&node);
        send(init, Signal::Stop);
        send(parent_of(pid).unwrap().unwrap(), Signal::Kill);
        await_no_process(&launch);
        wait_until("the init is gone", || !is_alive(init));
    });
}

#[test]
fn a_task_sees_its_own_pids_and_ends_as_any_other_does() {
    on_a_node(|node| {
        let (base, mount_root) = (node.home.clone(), node.mount_root());
        let (binds, is_plugin, has_own_proc) = (Vec::new(), false, true);
        let mounts = Mounts {
            base,
            binds,
            mount_root,
            is_plugin,
            resolver: None,
            has_own_proc,
            secrets: None,
        };
        let script = "cat /proc/$$/comm /proc/1/comm; (setsid sleep 86400 &); exit 3";
        let launch = Launch { mounts: Some(mounts), ..node.script(1, script) };
        let ended = node.run(&Held::new(&node, HOUR).over(launch));
        assert_eq!((ended.ending, ended.lease_ran_out), (exited(3), false));
        assert_eq!(node.log("stdout.0"), "sh\ntentpeg-init\n");
        let keepers = node.cgroups.as_ref().unwrap().keepers();
        wait_until("only the spawner is left", || keepers.pids().unwrap().len() == 1);
    });
}
