//! Caps on memory and CPU time, for tests of input that asks for too much.

use std::env;
use std::process::{Command, Stdio};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::stage::{PASSED, Stage, test_name};

/// Names the test that this process was started to run under a cap.
const CAPPED_VARIABLE: &str = "TESTKIT_CAPPED";

/// What a test's process may use, and again each program that it starts. A busy machine does not
/// add to CPU time, so this is no timed test.
#[derive(Clone, Copy, Debug)]
pub struct Cap {
    /// Of its heap and its threads' stacks, touched or not.
    pub memory_mib: u64,
    pub cpu_seconds: u64,
}

impl Cap {
    /// Runs `body` in a process of its own, and fails if that passes the cap. It needs no root.
    ///
    /// Call it once, and first: in the test itself, or in the body of [`isolated`](crate::isolated).
    #[track_caller]
    pub fn run(self, body: impl FnOnce()) {
        let is_isolated = Stage::current().is_some();
        if !is_isolated && env::var(CAPPED_VARIABLE) != Ok(test_name()) {
            return self.launch();
        }
        lower(Resource::Data, self.memory_mib << 20);
        lower(Resource::Cpu, self.cpu_seconds);
        lower(Resource::Core, 0);
        body();
        if !is_isolated {
            std::process::exit(PASSED);
        }
    }

    #[track_caller]
    fn launch(self) {
        let output = Command::new(env::current_exe().expect("the test binary has a path"))
            .args([&test_name(), "--exact", "--include-ignored", "--nocapture", "--quiet"])
            .env(CAPPED_VARIABLE, test_name())
            .stdin(Stdio::null())
            .output()
            .expect("the test binary can be run again");
        print!("{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        let status = output.status;
        assert!(
            status.code() == Some(PASSED),
            "the test failed under {self:?} ({status}); its output is above"
        );
    }
}

/// Past the memory an allocation aborts, and past the time comes SIGXCPU.
fn lower(resource: Resource, most: u64) {
    let limit = getrlimit(resource);
    let current = Some(limit.current.map_or(most, |current| current.min(most)));
    setrlimit(resource, Rlimit { current, ..limit }).expect("a limit can be lowered");
}
