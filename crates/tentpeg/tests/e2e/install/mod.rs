//! The packages, their units under a real systemd, and what a host's shutdown does to tasks.

mod packages;
mod shutdown;
mod systemd;

use std::path::PathBuf;
use std::process::Command;

use testkit::{program, scratch};

use crate::harness::{BINARY, in_checkout};

/// `scripts/test-install` names in it the binary that it has installed.
const INSTALLED_VARIABLE: &str = "TENTPEG_TEST_INSTALLED";

fn installed() -> Option<PathBuf> {
    std::env::var_os(INSTALLED_VARIABLE).map(PathBuf::from)
}

struct Packages {
    tarball: String,
    deb: String,
}

impl Packages {
    /// Without Debian's tools, the test is reported as skipped.
    fn build() -> Option<Self> {
        program("dpkg-shlibdeps")?;
        let binary = installed().unwrap_or(BINARY.into());
        // It keeps this process's environment, by which cargo finds the crates' sources.
        let mut script = Command::new(in_checkout("scripts/package"));
        script.arg("--fast").arg("--binary").arg(binary).arg("--output").arg(scratch());
        let output = script.env("CARGO_NET_OFFLINE", "true").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let paths = String::from_utf8(output.stdout).unwrap();
        let (tarball, deb) = paths.trim().split_once('\n').unwrap();
        Some(Self { tarball: tarball.to_owned(), deb: deb.to_owned() })
    }
}
