//! Keeps the calls for one namespace in order, across the death of an agent.
//!
//! A plugin outlives the agent that ran it, and could finish its ADD after the next agent's DEL. So
//! its standard input is a locked file, which stays locked for as long as either of them lives.

use std::fs::{self, File};
use std::io::Seek;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linux::Context;
use linux::files::{names_in, path_of};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpgid, kill_process_group};

use crate::{Error, Result};

const PAUSE: Duration = Duration::from_millis(10);
/// How long a killed plugin gets to die.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Turn {
    file: File,
    path: PathBuf,
}

impl Turn {
    /// An earlier agent's plugin gets what is left of `timeout`, and is then killed.
    pub fn take(path: &Path, timeout: Duration) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let turn = Self { file: file.context("open", path)?, path: path.to_owned() };
        let written =
            turn.file.metadata().and_then(|file| file.modified()).context("look at", path)?;
        if !turn.lock_within(timeout.saturating_sub(written.elapsed().unwrap_or_default()))? {
            turn.kill_holders()?;
            if !turn.lock_within(GRACE)? {
                return Err(Error::Outlived { path: path.to_owned() });
            }
        }
        Ok(turn)
    }

    /// A standard input that reads `text`, and holds the lock.
    pub fn input(&self, text: &[u8]) -> linux::Result<File> {
        let fill = || {
            self.file.set_len(0)?;
            self.file.write_all_at(text, 0)?;
            (&self.file).rewind()?;
            self.file.try_clone()
        };
        fill().context("write", &self.path)
    }

    fn lock_within(&self, patience: Duration) -> linux::Result<bool> {
        match linux::lock_within(&self.file, patience, PAUSE) {
            Err(Errno::WOULDBLOCK) => Ok(false),
            outcome => outcome.map(|()| true).context("lock", &self.path),
        }
    }

    /// Only a plugin and its children have the file as their input, and they have a process group
    /// of their own.
    fn kill_holders(&self) -> linux::Result<()> {
        let ours = fs::read_link(path_of(&self.file)).context("resolve", &self.path)?;
        let pids = names_in(Path::new("/proc"))?;
        for pid in pids.iter().filter_map(|name| name.parse().ok()) {
            if fs::read_link(format!("/proc/{pid}/fd/0")).is_ok_and(|input| input == ours)
                && let Ok(group) = getpgid(Pid::from_raw(pid))
                // Group 1 would stand for every process.
                && !group.is_init()
            {
                tracing::warn!(pid, "killing a CNI plugin that an earlier agent left running");
                let _ = kill_process_group(group, Signal::KILL);
            }
        }
        Ok(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing would not do if a plugin has left a daemon with the same input.
        let _ = self.file.unlock();
    }
}
