//! What `/proc/PID/stat` says of a process. `None` means that the process is gone.

use std::io;

use crate::files::read_of_process;
use crate::{Context, Result};

pub fn parent_of(pid: u32) -> Result<Option<u32>> {
    let Some(fields) = stat_fields(pid)? else { return Ok(None) };
    let parent = fields.get(1).and_then(|text| text.parse().ok());
    parent.map(Some).ok_or(io::ErrorKind::InvalidData).context("parse", format!("/proc/{pid}/stat"))
}

/// Whether it has run a program since it was forked. A zombie still tells.
pub fn has_executed(pid: u32) -> Result<Option<bool>> {
    const PF_FORKNOEXEC: u32 = 0x40;
    let Some(fields) = stat_fields(pid)? else { return Ok(None) };
    let flags = fields.get(6).and_then(|text| text.parse::<u32>().ok());
    let flags =
        flags.ok_or(io::ErrorKind::InvalidData).context("parse", format!("/proc/{pid}/stat"));
    Ok(Some(flags? & PF_FORKNOEXEC == 0))
}

/// The fields after the command's name, so that the first is the third of proc(5).
pub(super) fn stat_fields(pid: u32) -> Result<Option<Vec<String>>> {
    Ok(read_of_process(pid, "stat")?.map(|stat| {
        // The name is in parentheses, and may hold any byte.
        let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
        String::from_utf8_lossy(after_name).split_whitespace().map(str::to_owned).collect()
    }))
}
