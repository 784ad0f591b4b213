//! What `/proc/PID/stat` says of a process. `None` means that the process is gone.

use std::io;

use crate::files::read_of_process;
use crate::{Context, Result};

pub fn parent_of(pid: u32) -> Result<Option<u32>> {
    let Some(fields) = stat_fields(pid)? else { return Ok(None) };
    let parent = fields.get(1).and_then(|text| text.parse().ok());
    parent.map(Some).ok_or(io::ErrorKind::InvalidData).context("parse", format!("/proc/{pid}/stat"))
}

/// The fields after the command's name, so that the first is the third of proc(5).
pub(crate) fn stat_fields(pid: u32) -> Result<Option<Vec<String>>> {
    Ok(read_of_process(pid, "stat")?.map(|stat| {
        // The name is in parentheses, and may hold any byte.
        let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
        String::from_utf8_lossy(after_name).split_whitespace().map(str::to_owned).collect()
    }))
}
