//! Getting a signal to the first process of a pid namespace.
//!
//! The kernel drops a signal that would end such a process by its default action. Where it has, the
//! keeper ends the process instead, so that a signal means the same to every task.

use std::time::Duration;

use linux::reception::{Reception, is_pending, reception};
use model::{Signal, Uptime};
use rustix::process::{Pid, kill_process};

use super::task::number_of;

/// How long a new program has to install its handlers.
pub(super) const SETTLING: Duration = Duration::from_secs(1);

/// How long a blocked signal is watched, in case it is dropped when it is unblocked.
const WATCH: Duration = Duration::from_secs(2);

/// One drop is no proof: a process that loops on `sigwait` looks deaf for a moment each time round.
const DROPS_AS_PROOF: u32 = 3;

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Delivery {
    pub signal: Signal,
    pub next_look: Uptime,
    began: Uptime,
    /// From when a process that is deaf counts as staying so.
    settled_at: Uptime,
    /// It was sent and kept, and must not be sent twice.
    is_queued: bool,
    drops: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Delivered,
    Undecided,
    Deaf,
}

impl Delivery {
    /// `None` for a signal that needs no help.
    pub fn new(signal: Signal, now: Uptime, settled_at: Uptime) -> Option<Self> {
        use Signal::*;
        let is_plain =
            matches!(signal, Kill | Stop | Chld | Cont | Urg | Winch | Tstp | Ttin | Ttou);
        let delivery =
            Self { signal, next_look: now, began: now, settled_at, is_queued: false, drops: 0 };
        (!is_plain).then_some(delivery)
    }

    /// `pid` is an unreaped child's.
    pub fn attempt(&mut self, pid: Pid, now: Uptime) -> Verdict {
        let (number, signal) = (number_of(pid), self.signal);
        // The look comes first, since a handler may remove itself.
        let reception = reception(number, signal).unwrap_or(Reception::Chosen);
        if !self.is_queued || reception == Reception::Default {
            let _ = kill_process(pid, linux::kernel_signal(signal));
        }
        self.is_queued = match reception {
            Reception::Chosen => return Verdict::Delivered,
            Reception::Blocked => true,
            Reception::Default => is_pending(number, signal).unwrap_or(true),
        };
        self.drops = if self.is_queued { 0 } else { self.drops + 1 };
        self.next_look = now + (now.since(self.began) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        if self.drops >= DROPS_AS_PROOF && now >= self.settled_at {
            Verdict::Deaf
        } else if self.is_queued && now.since(self.began) >= WATCH {
            Verdict::Delivered
        } else {
            Verdict::Undecided
        }
    }
}
