//! Killing all that is left of a task, in rounds, since a process can fork or freeze meanwhile.

use std::time::Duration;

use linux::cgroup::Cgroup;
use model::{Signal, Uptime};
use rustix::process::{self, Pid};

use crate::crash::{self, Point};

/// Most sweeps end before their second round. The pause grows, so that a stuck one costs little.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A sweep that takes longer may take much longer, so the outcome is not left waiting for it.
const SLOW_AFTER: Duration = Duration::from_millis(100);

/// Long enough for the kernel to free a large process's memory. What outlasts it is in
/// uninterruptible I/O.
const STUCK_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Sweep {
    began: Uptime,
    next_round: Uptime,
}

impl Sweep {
    pub fn begin(now: Uptime) -> Self {
        crash::reach(Point::KillBegun);
        Self { began: now, next_round: now }
    }

    pub fn next_round(&self) -> Uptime {
        self.next_round
    }

    pub fn is_slow(&self, now: Uptime) -> bool {
        now.since(self.began) >= SLOW_AFTER
    }

    pub fn is_stuck(&self, now: Uptime) -> bool {
        now.since(self.began) >= STUCK_AFTER
    }

    pub fn continue_if_due(&mut self, cgroup: Option<&Cgroup>, now: Uptime) {
        if now < self.next_round {
            return;
        }
        if let Some(cgroup) = cgroup {
            kill_cgroup(cgroup);
        }
        // With a cgroup too, for a descendant that has moved itself out.
        kill_children();
        let pause = now.since(self.began).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.next_round = linux::uptime() + pause;
    }
}

/// A step that fails is tried again in the next round, and the thaw is never skipped.
fn kill_cgroup(cgroup: &Cgroup) {
    if !cgroup.kill().unwrap_or(false) {
        // The freeze need not complete: once it has begun, a new child is born frozen.
        let _ = cgroup.freeze();
        crash::reach(Point::Frozen);
        let _ = cgroup.signal_all(Signal::Kill);
    }
    crash::reach(Point::Killed);
    let _ = cgroup.thaw();
    crash::reach(Point::Thawed);
}

pub(super) fn is_empty(cgroup: &Cgroup) -> bool {
    cgroup.observe().is_ok_and(|observed| observed.is_none_or(|observed| !observed.populated))
}

/// As the subreaper we inherit their children, so repeating this reaches every descendant.
pub(super) fn kill_children() {
    linux::process::children().unwrap_or_default().into_iter().for_each(kill_child);
}

/// Kills an unreaped child, whose pid therefore cannot be reused, and its whole process group. That
/// group is in a session that the task made, so it holds no stranger, and it cannot out-fork us.
pub(super) fn kill_child(child: Pid) {
    let ours = process::getsid(None).ok();
    let group = process::getpgid(Some(child)).ok().filter(|group| Some(*group) != ours);
    if let Some(group) = group {
        let _ = process::kill_process_group(group, process::Signal::KILL);
    }
    let _ = process::kill_process(child, process::Signal::KILL);
}
