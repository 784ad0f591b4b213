//! What a test needs of its machine, and how it is skipped without it.

use std::env;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::stage::test_name;

pub(crate) const SKIP_PREFIX: &str = "SKIPPED ";

/// Reports the current test as skipped; the caller then returns. With `CI=true` it fails instead.
#[track_caller]
pub fn skip(reason: &str) {
    let test = test_name();
    let in_ci = env::var_os("CI").is_some_and(|value| value == "true");
    assert!(!in_ci, "{test} {reason}, and with CI=true no test may be skipped");
    announce(&format!("{SKIP_PREFIX}{test}: {reason}"));
}

/// The test runner captures `eprintln!`, but not the stream itself.
pub(crate) fn announce(line: &str) {
    let _ = std::io::stderr().write_all(format!("\n{line}\n").as_bytes());
}

/// Whether the test runs as root. If not, it is reported as skipped.
#[must_use]
#[track_caller]
pub fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        skip("needs root");
    }
    is_root
}

/// Finds a program on `PATH`, or reports the test as skipped:
/// `let Some(nomad) = testkit::program("nomad") else { return };`
///
/// The variable `TENTPEG_TEST_<NAME>`, such as `TENTPEG_TEST_NOMAD`, overrides the search.
#[must_use]
#[track_caller]
pub fn program(name: &str) -> Option<PathBuf> {
    let suffix = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let variable = format!("TENTPEG_TEST_{suffix}");
    if let Some(path) = env::var_os(&variable).map(PathBuf::from) {
        assert!(is_executable(&path), "{variable} names {path:?}, which is not a program");
        return Some(path);
    }
    let search_path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&search_path)
        .map(|directory| directory.join(name))
        .find(|path| is_executable(path));
    if found.is_none() {
        skip(&format!("needs `{name}` on PATH or in {variable}"));
    }
    found
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
