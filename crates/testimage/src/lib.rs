//! Images that `umoci` builds from the host's own programs, and a real `docker-registry` that holds
//! them. All of it works only inside [`testkit::isolated`], and panics when it fails.

#![allow(clippy::unwrap_used, reason = "it fails a test by panicking")]

mod image;
mod registry;
mod root;

use std::process::Command;

pub use image::Image;
pub use registry::Registry;
pub use root::{add_busybox, add_program};

/// Returns its standard output.
#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A new directory that goes with the test's scratch directory.
fn new_directory(prefix: &str) -> std::path::PathBuf {
    tempfile::Builder::new().prefix(prefix).tempdir_in(testkit::scratch()).unwrap().keep()
}
