//! How each process in the chain starts the next, and how the verdict travels back.

use std::env;
use std::process::{Command, ExitStatus};

use anyhow::Result;

const STAGE_VARIABLE: &str = "TESTKIT_STAGE";

/// The exit code of a stage whose test passed. It is not 0, which is also what the test runner
/// returns when it ran no test at all.
pub(crate) const PASSED: i32 = 42;
pub(crate) const FAILED: i32 = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Stage {
    Supervisor,
    Init,
    Body,
}

impl Stage {
    /// Runs the current test again, to play this stage for its `call`th use of isolation.
    pub(crate) fn command(self, call: usize) -> Result<Command> {
        let test = test_name();
        let mut command = Command::new(env::current_exe()?);
        command.args([&test, "--exact", "--include-ignored", "--nocapture", "--quiet"]);
        command.env(STAGE_VARIABLE, format!("{self:?} {call} {test}"));
        Ok(command)
    }

    /// The stage and call that this process was started for, if any.
    pub(crate) fn current() -> Option<(Self, usize)> {
        let value = env::var(STAGE_VARIABLE).ok()?;
        let (name, call) = value.strip_suffix(&format!(" {}", test_name()))?.split_once(' ')?;
        let stages = [Self::Supervisor, Self::Init, Self::Body];
        let stage = stages.into_iter().find(|stage| format!("{stage:?}") == name)?;
        Some((stage, call.parse().ok()?))
    }
}

/// The exit code that passes on the verdict of the next stage.
pub(crate) fn relay(status: ExitStatus) -> Result<i32> {
    status.code().ok_or_else(|| anyhow::anyhow!("the test ended with {status}"))
}

/// The test runner names each test's thread after the test.
pub(crate) fn test_name() -> String {
    std::thread::current().name().unwrap_or("(unnamed thread)").to_owned()
}
