//! Isolation for a program that is not a test: it puts a question to an isolated copy of itself.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Isolation;
use crate::isolation::run_supervisor;
use crate::stage::{PASSED, Stage};

/// Runs this program again, isolated, and returns what its [`Isolation::answer`] makes of
/// `question`. Call it on the main thread.
pub fn ask_in_isolation<A: DeserializeOwned>(question: &impl Serialize) -> Result<A> {
    ensure!(rustix::process::geteuid().is_root(), "private namespaces need root");
    let (status, output) = run_supervisor(0, &[&serde_json::to_string(question)?])?;
    ensure!(status.code() == Some(PASSED), "the isolated run failed ({status}):\n{output}");
    let last_line = output.lines().next_back().context("the isolated run gave no answer")?;
    serde_json::from_str::<Result<A, String>>(last_line)?.map_err(anyhow::Error::msg)
}

impl Isolation {
    /// In a process that [`ask_in_isolation`] started, answers and exits. In any other it does
    /// nothing. Call it first in `main`.
    pub fn answer<Q: DeserializeOwned, A: Serialize>(self, body: impl FnOnce(Q) -> Result<A>) {
        if Stage::current().is_none() {
            return;
        }
        self.run(|| {
            let question = std::env::args().nth(1).expect("the question is the one argument");
            let question = serde_json::from_str(&question).expect("the question is of its type");
            let answer = body(question).map_err(|error| format!("{error:#}"));
            println!("{}", serde_json::to_string(&answer).expect("the answer fits in JSON"));
        });
    }
}
