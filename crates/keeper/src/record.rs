//! What a keeper writes down. Its record is a journal, which only grows: a header, then entries.

use std::time::Duration;

use model::{BootId, Exit, Signal, Timestamp, Uptime};
use serde::{Deserialize, Serialize};

use crate::sealed::{Damage, unseal};

/// How an attempt ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    pub boot_id: BootId,
    /// When the keeper set about starting it.
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    /// Whether a stop was asked for, or a volume was lost, while the main process was alive.
    pub stop_asked: bool,
    /// Its lease ran out, and ended it or kept it from starting.
    #[serde(default)]
    pub lease_ran_out: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// `oom_killed` is set if the task did not succeed, and the kernel killed one of its processes
    /// for want of memory; after a stop was asked for, only later kills count.
    Exited(Exit),
    /// The program never ran.
    FailedToStart {
        reason: String,
        /// The host was short of something, or had lost something: the same launch may yet succeed.
        #[serde(default)]
        is_nodes_fault: bool,
    },
}

/// All that a keeper has recorded so far.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub boot_id: BootId,
    /// When the keeper set about starting the task.
    pub started_at: Timestamp,
    pub kill_signal: Signal,
    pub kill_timeout: Duration,
    pub note: serde_json::Value,
    /// If this is false and the keeper is gone, the task never ran and never will.
    pub may_have_started: bool,
    /// The main process, once its program runs. For showing, never for signalling.
    pub pid: Option<u32>,
    /// When a stop that has begun turns into a kill.
    pub stop_deadline: Option<Uptime>,
    /// Known from the end of the main process, but the attempt is over only once its keeper is gone.
    pub outcome: Option<Outcome>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub boot_id: BootId,
    pub started_at: Timestamp,
    pub kill_signal: Signal,
    pub kill_timeout: Duration,
    pub note: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// Written before the task's process is created.
    Starting,
    Running {
        pid: u32,
    },
    Stopping {
        deadline: Uptime,
    },
    /// Written as soon as the main process has ended. Its descendants may still be alive.
    Ended(Outcome),
}

impl Record {
    pub fn parse(journal: &[u8]) -> Result<Self, Damage> {
        let mut lines = journal.split_inclusive(|byte| *byte == b'\n');
        let Header { boot_id, started_at, kill_signal, kill_timeout, note } =
            unseal(lines.next().unwrap_or_default())?;
        let mut record = Self {
            boot_id,
            started_at,
            kill_signal,
            kill_timeout,
            note,
            may_have_started: false,
            pid: None,
            stop_deadline: None,
            outcome: None,
        };
        for line in lines {
            match unseal(line) {
                Ok(Entry::Running { pid }) => record.pid = Some(pid),
                Ok(Entry::Stopping { deadline }) => record.stop_deadline = Some(deadline),
                Ok(Entry::Ended(outcome)) => record.outcome = Some(outcome),
                // A last line that is cut short, or a later version's entry, leaves the rest true.
                // Either may have meant "starting", so that is how they count.
                Ok(Entry::Starting) | Err(Damage::Truncated | Damage::Content) => {
                    record.may_have_started = true;
                }
                Err(damage) => return Err(damage),
            }
        }
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sealed::seal;

    /// As the first release wrote it. Keepers outlive upgrades, so this must always be readable.
    const JOURNAL: &str = include_str!("../tests/keeper/record-v1.txt");

    #[test]
    fn the_first_format_is_read() {
        let record = Record::parse(JOURNAL.as_bytes()).unwrap();
        assert_eq!((record.kill_signal, record.kill_timeout.as_secs()), (Signal::Term, 5));
        assert_eq!((record.pid, record.stop_deadline), (Some(41), Some(Uptime(9))));
        assert_eq!(record.note["job"], "web");
        let exit = Exit { code: 143, signal: Some(15), oom_killed: false };
        assert_eq!(record.outcome.unwrap().ending, Ending::Exited(exit));
    }

    #[test]
    fn only_a_record_that_says_so_was_ended_by_a_lease() {
        let leased = include_str!("../tests/keeper/record-v1-lease.txt");
        let outcome = |journal: &str| Record::parse(journal.as_bytes()).unwrap().outcome.unwrap();
        assert_eq!([JOURNAL, leased].map(|journal| outcome(journal).lease_ran_out), [false, true]);
    }

    #[test]
    fn a_failure_to_start_that_names_no_culprit_is_the_jobs() {
        let ending: Ending = serde_json::from_str(r#"{"failed_to_start":{"reason":""}}"#).unwrap();
        assert_eq!(ending, Ending::FailedToStart { reason: String::new(), is_nodes_fault: false });
    }

    #[test]
    fn only_an_intact_header_alone_says_that_nothing_started() {
        let header_size = JOURNAL.find('\n').unwrap() + 1;
        for size in 0..=JOURNAL.len() {
            let started = Record::parse(&JOURNAL.as_bytes()[..size]).map(|r| r.may_have_started);
            let expected = (size >= header_size).then_some(size > header_size);
            assert_eq!(started, expected.ok_or(Damage::Truncated), "{size}");
        }
    }

    #[test]
    fn an_entry_of_a_later_version_is_passed_over() {
        let journal = [JOURNAL.as_bytes(), &seal(&"checkpointed").unwrap()].concat();
        assert_eq!(Record::parse(&journal), Record::parse(JOURNAL.as_bytes()));
    }

    proptest! {
        #[test]
        fn any_changed_byte_is_noticed(index in 0..JOURNAL.len() - 1, change in 1u8..) {
            let mut journal = JOURNAL.as_bytes().to_vec();
            journal[index] ^= change;
            prop_assert!(Record::parse(&journal).is_err());
        }
    }
}
