//! What a process would do with a signal, as far as `/proc` tells.

use std::path::Path;

use model::Signal;

use crate::files::{names_in, read_of_process};
use crate::{Result, kernel_signal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reception {
    /// It has a handler, ignores it, waits for signals, or reads them from a descriptor.
    Chosen,
    /// It would stay pending, and nothing is seen to be waiting for it.
    Blocked,
    /// Its default action applies, which the kernel spares the first process of a pid namespace.
    Default,
}

/// A process that has just been woken from `sigwait`, and has not run yet, looks like `Default`.
pub fn reception(pid: u32, signal: Signal) -> Result<Reception> {
    let status = Status::of(pid)?;
    if status.has("SigCgt", signal) || status.has("SigIgn", signal) {
        return Ok(Reception::Chosen);
    }
    // For as long as a thread waits for signals, they are shown as not blocked.
    if waits_for_signals(pid, &pid.to_string()) {
        return Ok(Reception::Chosen);
    }
    if !status.has("SigBlk", signal) {
        return Ok(Reception::Default);
    }
    let threads = names_in(Path::new(&format!("/proc/{pid}/task")))?;
    let is_awaited = threads.iter().any(|it| waits_for_signals(pid, it)) || has_signalfd(pid)?;
    Ok(if is_awaited { Reception::Chosen } else { Reception::Blocked })
}

/// Whether the signal was sent to the process, and has been neither taken nor dropped.
pub fn is_pending(pid: u32, signal: Signal) -> Result<bool> {
    Ok(Status::of(pid)?.has("ShdPnd", signal))
}

/// Whether it is the first process of a pid namespace.
pub fn is_init(pid: u32) -> Result<bool> {
    Ok(Status::of(pid)?.field("NSpid").split_whitespace().next_back() == Some("1"))
}

/// Either file may be missing from the kernel's build, and the first has other numbers for a
/// program of another word size.
fn waits_for_signals(pid: u32, thread: &str) -> bool {
    let read = |file| {
        let bytes = read_of_process(pid, &format!("task/{thread}/{file}")).ok().flatten();
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    };
    read("syscall").starts_with(&format!("{} ", libc::SYS_rt_sigtimedwait))
        || read("wchan").contains("sigtimedwait")
}

fn has_signalfd(pid: u32) -> Result<bool> {
    let table = format!("/proc/{pid}/fd");
    let target = |name: &String| Path::new(&table).join(name).read_link().ok();
    let names = names_in(Path::new(&table))?;
    Ok(names.iter().filter_map(target).any(|it| it == Path::new("anon_inode:[signalfd]")))
}

/// Empty for a process that is gone.
struct Status(String);

impl Status {
    fn of(pid: u32) -> Result<Self> {
        let bytes = read_of_process(pid, "status")?.unwrap_or_default();
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn field(&self, name: &str) -> &str {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_default().trim()
    }

    fn has(&self, set: &str, signal: Signal) -> bool {
        let bit = 1 << (kernel_signal(signal).as_raw() - 1);
        u128::from_str_radix(self.field(set), 16).is_ok_and(|set| set & bit != 0)
    }
}
