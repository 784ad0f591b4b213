//! Signalling the task's main process, and telling how it ended.

use std::io;

use model::{Exit, Signal, Uptime};
use rustix::process::{Pid, WaitStatus, kill_process};

use super::delivery::{Delivery, SETTLING, Verdict};
use super::task::{exit_by, exit_of, number_of};

pub(super) struct MainProcess {
    /// Safe to use, since it is a child's that has not been reaped.
    pub pid: Pid,
    /// Only for the first process of a pid namespace: when it has had time to install handlers.
    settled_at: Option<Uptime>,
    deliveries: Vec<Delivery>,
    /// What its death by SIGKILL stands for.
    killed_as: Option<Exit>,
}

impl MainProcess {
    pub fn of_program(pid: Pid) -> Self {
        Self { pid, settled_at: None, deliveries: Vec::new(), killed_as: None }
    }

    pub fn of_container(pid: Pid) -> Self {
        let is_init = linux::reception::is_init(number_of(pid)).unwrap_or(true);
        Self { settled_at: is_init.then(|| linux::uptime() + SETTLING), ..Self::of_program(pid) }
    }

    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        let now = linux::uptime();
        let Some(delivery) = self.settled_at.and_then(|at| Delivery::new(signal, now, at)) else {
            return Ok(kill_process(self.pid, linux::kernel_signal(signal))?);
        };
        self.deliveries.retain(|earlier| earlier.signal != signal);
        self.deliveries.push(delivery);
        self.deliver(now);
        Ok(())
    }

    /// When to call [`Self::deliver`].
    pub fn next_look(&self) -> Option<Uptime> {
        self.deliveries.iter().map(|delivery| delivery.next_look).min()
    }

    pub fn deliver(&mut self, now: Uptime) {
        for mut delivery in std::mem::take(&mut self.deliveries) {
            let is_due = delivery.next_look <= now;
            match if is_due { delivery.attempt(self.pid, now) } else { Verdict::Undecided } {
                Verdict::Delivered => {}
                Verdict::Undecided => self.deliveries.push(delivery),
                Verdict::Deaf => {
                    self.kill_as(exit_by(linux::kernel_signal(delivery.signal).as_raw()));
                }
            }
        }
    }

    /// Does what the kernel would have done, had the memory limit been in place.
    pub fn kill_for_memory(&mut self) {
        self.kill_as(Exit { oom_killed: true, ..killed() });
    }

    fn kill_as(&mut self, exit: Exit) {
        self.killed_as.get_or_insert(exit);
        let _ = kill_process(self.pid, rustix::process::Signal::KILL);
    }

    pub fn into_exit(self, status: WaitStatus) -> Exit {
        let exit = exit_of(status);
        self.killed_as.filter(|_| exit == killed()).unwrap_or(exit)
    }
}

pub(super) const fn killed() -> Exit {
    exit_by(rustix::process::Signal::KILL.as_raw())
}
