//! A check, what it finds, and running many so that none can hold up the rest.

use std::fmt::Display;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde::Serialize;

/// Longer than the client of etcd takes to give up, with its reason.
const DEADLINE: Duration = Duration::from_secs(8);

/// The worst is the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Skipped,
    Ok,
    /// An agent would run, without some feature or with little to spare.
    Warning,
    /// An agent would not start, could not work, or would lose data.
    Failure,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Verdict {
    pub status: Status,
    pub message: String,
    /// Commands in it are between backticks.
    pub fix: Option<String>,
}

impl Verdict {
    pub fn ok(message: impl Display) -> Self {
        Self { status: Status::Ok, message: message.to_string(), fix: None }
    }

    pub fn skipped(message: impl Display) -> Self {
        Self { status: Status::Skipped, ..Self::ok(message) }
    }

    pub fn warning(message: impl Display, fix: impl Display) -> Self {
        Self { status: Status::Warning, fix: Some(fix.to_string()), ..Self::ok(message) }
    }

    pub fn failure(message: impl Display, fix: impl Display) -> Self {
        Self { status: Status::Failure, ..Self::warning(message, fix) }
    }

    /// `troubles`, or if there are none, that all is well.
    pub fn ok_unless(troubles: impl IntoIterator<Item = Self>, well: impl Display) -> Vec<Self> {
        let troubles = Vec::from_iter(troubles);
        if troubles.is_empty() { vec![Self::ok(well)] } else { troubles }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Finding {
    pub check: &'static str,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Finding {
    pub fn all(check: &'static str, verdicts: Vec<Verdict>) -> Vec<Self> {
        verdicts.into_iter().map(|verdict| Self { check, verdict }).collect()
    }
}

pub(super) struct Check {
    name: &'static str,
    look: Box<dyn FnOnce() -> Vec<Verdict> + Send>,
    if_overdue: Verdict,
}

impl Check {
    pub fn new(name: &'static str, look: impl FnOnce() -> Vec<Verdict> + Send + 'static) -> Self {
        Self { name, look: Box::new(look), if_overdue: overdue("the host") }
    }

    /// Names the file system that is to blame if it hangs.
    pub fn of(self, subject: impl Display) -> Self {
        Self { if_overdue: overdue(subject), ..self }
    }

    /// Names the other host that is to blame if it hangs.
    pub fn dialling(self, peer: impl Display) -> Self {
        let fix = "Check that it runs, and that no firewall on the way drops packets to its port.";
        Self { if_overdue: Verdict { fix: Some(fix.into()), ..overdue(peer) }, ..self }
    }
}

pub(super) fn overdue(subject: impl Display) -> Verdict {
    Verdict::failure(
        format!("{subject} gave no answer in {DEADLINE:?}"),
        "Look for a hung mount or a failing disk in the output of `dmesg`.",
    )
}

/// Runs all at once, under one deadline.
pub(super) fn run(checks: Vec<Check>) -> Vec<Finding> {
    let deadline = Instant::now() + DEADLINE;
    let begun =
        Vec::from_iter(checks.into_iter().map(|it| (it.name, begin(it.look), it.if_overdue)));
    let ended = begun.into_iter().flat_map(|(name, answer, if_overdue)| {
        let verdicts = answer.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        Finding::all(name, verdicts.unwrap_or_else(|_| vec![if_overdue]))
    });
    ended.collect()
}

pub(super) fn within_deadline<T: Send + 'static>(
    look: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    begin(look).recv_timeout(DEADLINE).ok()
}

/// A thread that hangs is left behind, and ends with the process.
fn begin<T: Send + 'static>(look: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (sender, answer) = channel();
    drop(std::thread::Builder::new().spawn(move || drop(sender.send(look()))));
    answer
}
