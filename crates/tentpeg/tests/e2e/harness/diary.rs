//! One file that all of a test's tasks append to, so that it shows the order in which things happened.

use std::path::PathBuf;

use testkit::{scratch, wait_for_ok};

fn path() -> PathBuf {
    scratch().join("diary")
}

/// The shell command that adds `line`, in which the shell expands variables.
pub fn note(line: &str) -> String {
    format!("echo \"{line}\" >> {}", path().display())
}

pub fn lines() -> Vec<String> {
    let text = std::fs::read_to_string(path()).unwrap_or_default();
    text.lines().map(String::from).collect()
}

/// Waits until there are at least `count` lines, and returns them all.
#[track_caller]
pub fn wait_for_lines(count: usize) -> Vec<String> {
    wait_for_ok(&format!("the diary has {count} lines"), || match lines() {
        lines if lines.len() >= count => Ok(lines),
        lines => Err(format!("{lines:?}")),
    })
}

/// Like [`wait_for_lines`], and starts a new diary. No task may be about to write.
#[track_caller]
pub fn take(count: usize) -> Vec<String> {
    let lines = wait_for_lines(count);
    std::fs::remove_file(path()).unwrap();
    lines
}
