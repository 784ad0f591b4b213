//! The single steps of a kill. None waits, and each does nothing to a cgroup that is absent.

use std::fs;

use model::Signal;
use rustix::io::Errno;

use super::group::nested_in;
use super::{Cgroup, Controller, files};
use crate::{Context, PidFd, Result};

/// How many pidfds are open at once: few enough for the usual limit of 1,024 open files.
const PIDFD_BATCH: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Removal {
    Removed,
    /// A process is in it, or has not quite left. Try again.
    Busy,
}

impl Cgroup {
    /// Whether it has `cgroup.kill`, which takes v2 and Linux 5.14. Ask [`super::Cgroups::keepers`]
    /// to learn this of the host.
    pub fn has_kill(&self) -> Result<bool> {
        let has = |found, directory: &std::path::Path| {
            Ok(found || files::exists(&directory.join("cgroup.kill"))?)
        };
        self.owned_in_v2().try_fold(false, has)
    }

    /// Sends SIGKILL to all in it at once, and returns whether there was a `cgroup.kill` to do so.
    /// A process that v1 has frozen dies only at its thaw.
    pub fn kill(&self) -> Result<bool> {
        self.write_in_v2("cgroup.kill")
    }

    /// Begins to freeze it; [`Self::observe`] tells when that is done. v2's freezer is preferred,
    /// since it does not hold off SIGKILL. On a host with neither this does nothing.
    pub fn freeze(&self) -> Result<()> {
        if !self.write_in_v2("cgroup.freeze")? {
            for directory in self.owned_in_v1(Controller::Freezer) {
                files::write_if_present(directory, "freezer.state", "FROZEN")?;
            }
        }
        Ok(())
    }

    /// Thaws it and every cgroup under it, in both freezers.
    pub fn thaw(&self) -> Result<()> {
        for directory in nested_in(self.owned_in_v1(Controller::Freezer))? {
            files::write_if_present(&directory, "freezer.state", "THAWED")?;
        }
        for directory in nested_in(self.owned_in_v2())? {
            files::write_if_present(&directory, "cgroup.freeze", 0)?;
        }
        Ok(())
    }

    /// Signals each process in it once. Unless it is frozen, one forked meanwhile may be missed.
    pub fn signal_all(&self, signal: Signal) -> Result<()> {
        let pids = Vec::from_iter(self.pids()?);
        for batch in pids.chunks(PIDFD_BATCH) {
            let mut opened = Vec::new();
            for &pid in batch {
                let process = PidFd::open(pid).context("open", format!("/proc/{pid}"))?;
                opened.extend(process.map(|process| (pid, process)));
            }
            // A pid may have passed to a stranger before it was opened. If it is a member's now,
            // the pidfd is that member's, or a dead process's.
            let members = self.pids()?;
            for (pid, process) in opened.iter().filter(|(pid, _)| members.contains(pid)) {
                process.signal(signal).context("signal", format!("/proc/{pid}"))?;
            }
        }
        Ok(())
    }

    /// Removes it from every hierarchy, nested cgroups first.
    pub fn remove(&self) -> Result<Removal> {
        // A living task keeps even its empty nested cgroups.
        if self.observe()?.is_some_and(|observed| observed.populated) {
            return Ok(Removal::Busy);
        }
        for directory in nested_in(self.owned())?.iter().rev() {
            match files::unless_removed(fs::remove_dir(directory).context("remove", directory)) {
                Err(error) if error.is(Errno::BUSY) => return Ok(Removal::Busy),
                result => result?,
            };
        }
        Ok(Removal::Removed)
    }

    /// Writes 1 to a v2 file, and returns whether it was there.
    fn write_in_v2(&self, file: &str) -> Result<bool> {
        let mut written = false;
        for directory in self.owned_in_v2() {
            written |= files::write_if_present(directory, file, 1)?;
        }
        Ok(written)
    }
}
