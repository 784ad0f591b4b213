//! Pieces of the shell scripts that tasks run. They also work in busybox.

use testkit::scratch;

/// Runs for ever, and lets a trap run as soon as its signal arrives.
pub const IDLE: &str = "while :; do sleep 86400 & wait $!; done";

/// The shell command that waits until the test calls [`open_gate`].
pub fn at_gate(name: &str) -> String {
    format!("until [ -e {}/gate-{name} ]; do sleep 0.05; done", scratch().display())
}

pub fn open_gate(name: &str) {
    super::write_file(&format!("gate-{name}"), "");
}
