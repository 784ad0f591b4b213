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
    /// Runs this program again, to play this stage for the current test's `call`th use of isolation.
    /// Only the supervisor is given arguments, which each stage passes on to the next.
    pub(crate) fn command(self, call: usize) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        if !matches!(self, Self::Supervisor) {
            command.args(env::args_os().skip(1));
        }
        command.env(STAGE_VARIABLE, format!("{self:?} {call} {}", test_name()));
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
