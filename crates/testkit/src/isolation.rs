//! The entry point, which every process in the chain passes through.

use std::cell::Cell;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Result;

use crate::requirements::{SKIP_PREFIX, announce};
use crate::stage::{FAILED, PASSED, Stage, test_name};
use crate::{cgroup_mounts, init, is_root, skip, supervisor};

pub(crate) const SCRATCH_VARIABLE: &str = "TESTKIT_SCRATCH";

/// Several times [`crate::PATIENCE`], so that a wait fails first, with its better message.
const DEFAULT_DEADLINE: Duration = Duration::from_secs(300);

thread_local! {
    /// How often this test has asked for isolation, so that it may do so more than once.
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

/// Runs `body` in private mount, network, pid and cgroup namespaces, and removes all that it left.
///
/// Inside, loopback is the only interface, `/run` is empty, mounts are shared as under systemd,
/// each cgroup hierarchy shows only a fresh subtree, and `TMPDIR` is [`scratch`]. In the v2
/// hierarchy the test lives in the leaf `/testkit`, since a cgroup with processes cannot hand
/// controllers down.
///
/// Call it first, on the test's own thread: code before it runs again in every stage.
/// Without root the test is skipped.
#[track_caller]
pub fn isolated(body: impl FnOnce()) {
    Isolation::default().run(body);
}

/// The isolated test's own directory, which every user may enter.
#[track_caller]
pub fn scratch() -> PathBuf {
    std::env::var_os(SCRATCH_VARIABLE)
        .expect("only an isolated test has a scratch directory")
        .into()
}

/// [`isolated`] with options: `Isolation::default().cgroup_v1_only().run(|| ...)`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Isolation {
    cgroup_v1_only: bool,
    deadline: Duration,
}

impl Default for Isolation {
    fn default() -> Self {
        Self { cgroup_v1_only: false, deadline: DEFAULT_DEADLINE }
    }
}

impl Isolation {
    /// Leaves the v2 hierarchy unmounted. The test is skipped on a host that has no other.
    pub fn cgroup_v1_only(self) -> Self {
        Self { cgroup_v1_only: true, ..self }
    }

    /// Kills and fails the test after this long.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    #[track_caller]
    pub fn run(self, body: impl FnOnce()) {
        let call = CALLS.replace(CALLS.get() + 1);
        let outcome = match Stage::current() {
            None => return self.launch(call),
            Some((_, wanted)) if wanted != call => return,
            Some((Stage::Supervisor, _)) => supervisor::run(call, self.deadline),
            Some((Stage::Init, _)) => init::run(call, self.cgroup_v1_only),
            Some((Stage::Body, _)) => {
                Ok(catch_unwind(AssertUnwindSafe(body)).map_or(FAILED, |()| PASSED))
            }
        };
        std::process::exit(outcome.unwrap_or_else(|error| {
            eprintln!("testkit: {error:#}");
            FAILED
        }))
    }

    #[track_caller]
    fn launch(self, call: usize) {
        if !is_root() {
            return;
        }
        let has_v1 = cgroup_mounts().iter().any(|mount| mount.file_system == "cgroup");
        if self.cgroup_v1_only && !has_v1 {
            return skip("needs cgroup v1");
        }
        let only_this = [&test_name(), "--exact", "--include-ignored", "--nocapture", "--quiet"];
        let (status, output) =
            run_supervisor(call, &only_this).expect("the test binary can be run again");
        print!("{output}");
        match status.code() {
            Some(PASSED) => {
                output.lines().filter(|l| l.starts_with(SKIP_PREFIX)).for_each(announce)
            }
            Some(0) => {
                panic!("the isolated process never finished the test's body, or ran no test")
            }
            _ => panic!("the isolated test failed ({status}); its output is above"),
        }
    }
}

/// The verdict of the whole chain, and all that it printed.
pub(crate) fn run_supervisor(call: usize, arguments: &[&str]) -> Result<(ExitStatus, String)> {
    // Unlike a pipe, a file never blocks its writers, and outlives its reader.
    let mut output = tempfile::tempfile()?;
    let mut supervisor = Stage::Supervisor
        .command(call)?
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .process_group(0) // Ctrl-C must not reach the process that cleans up.
        .spawn()?;
    // The supervisor sees this pipe close if we die. `wait` would close it at once.
    let _lifeline = supervisor.stdin.take();
    let status = supervisor.wait()?;
    let mut bytes = Vec::new();
    output.rewind()?;
    output.read_to_end(&mut bytes)?;
    Ok((status, String::from_utf8_lossy(&bytes).into_owned()))
}
