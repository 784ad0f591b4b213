//! Waiting for a moment of uptime. A poll's own timeout stands still while the machine is suspended.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use model::Uptime;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

const SECOND: i64 = 1_000_000_000;

#[derive(Debug)]
pub struct Alarm(OwnedFd);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        Ok(Self(timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)?))
    }

    /// Waits until `moment`, or until `input` is readable or closed. Returns whether it is.
    pub fn wait(&self, moment: Uptime, input: Option<BorrowedFd<'_>>) -> io::Result<bool> {
        // Zero would turn the timer off.
        let moment = moment.0.max(1);
        let it_value = Timespec { tv_sec: moment / SECOND, tv_nsec: moment % SECOND };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &once)?;
        let mut watches = vec![PollFd::new(&self.0, PollFlags::IN)];
        watches.extend(input.map(|input| PollFd::from_borrowed_fd(input, PollFlags::IN)));
        retry_on_intr(|| poll(&mut watches, None))?;
        Ok(watches.get(1).is_some_and(|input| !input.revents().is_empty()))
    }
}
