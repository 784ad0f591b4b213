//! Looks at one attempt. Its keeper has four witnesses, and any may be lost: its token, its exit
//! record, its line to this agent, and its place among the host's processes.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use keeper::{Connection, Record, Token};
use linux::cgroup::Freezer;
use linux::files::names_in;
use linux::{PidFd, parent_of};
use model::{AttemptId, Signal};
use reconcile::{CgroupSeen, Ending, KeeperSeen, Note, Outcome, Running, Seen, StopTerms};

use super::keepers::Known;
use super::{Host, HostError};
use crate::files::is_in_reach;

impl Host {
    pub(super) fn observe(
        &self,
        attempt: &AttemptId,
        asked_at: Instant,
    ) -> Result<Seen, HostError> {
        let known = self.keepers.get(attempt);
        let token = self.run_dir.observe(attempt)?;
        let note = note_in(&token);
        let keeper = self.observe_keeper(attempt, known, token, asked_at)?;
        let cgroup = self.observe_cgroup(attempt)?;
        let directory_lost =
            matches!(keeper, KeeperSeen::Running(_)) && self.has_lost_home(attempt);
        Ok(Seen { keeper, cgroup, directory_lost, note })
    }

    fn observe_cgroup(&self, attempt: &AttemptId) -> linux::Result<CgroupSeen> {
        let observed = self.cgroup(attempt).map_or(Ok(None), |cgroup| cgroup.observe())?;
        Ok(observed.map_or(CgroupSeen::Absent, |observed| match observed.freezer {
            _ if !observed.populated => CgroupSeen::Empty,
            Freezer::Thawed => CgroupSeen::Populated,
            Freezer::Nested | Freezer::Freezing => CgroupSeen::PartlyFrozen,
            Freezer::Frozen => CgroupSeen::Frozen,
        }))
    }

    fn has_lost_home(&self, attempt: &AttemptId) -> bool {
        let AttemptId { alloc, task, .. } = attempt;
        let directory = self.layout.alloc(*alloc);
        // A listing never enters the task's directory, where a dead mount would hang the look.
        let list_apart = |path: PathBuf| linux::apart(move || names_in(&path));
        let may_hang = !is_in_reach(self.layout.data_dir(), &directory);
        if may_hang {
            // A watch cannot be added apart. If the allocation's own directory hangs, it does so here.
            drop(list_apart(directory.clone()));
        }
        if let Some(Err(error)) = self.directories.as_ref().map(|it| it.add(*alloc, &directory)) {
            tracing::debug!(%alloc, %task, %error, "cannot watch the task's directory");
        }
        let names = if may_hang { list_apart(directory) } else { names_in(&directory) };
        names.is_ok_and(|names| names.iter().all(|name| name != task.as_str()))
    }

    fn observe_keeper(
        &self,
        attempt: &AttemptId,
        known: Known,
        token: Token,
        asked_at: Instant,
    ) -> Result<KeeperSeen, HostError> {
        let (recorded, otherwise) = match token {
            Token::Alive(record) => {
                if !known.is_watched {
                    self.watch_keeper(attempt)?;
                }
                return Ok(alive(record.ok()));
            }
            Token::Gone(Ok(record)) if !record.may_have_started => {
                (record.outcome, KeeperSeen::NeverRan)
            }
            Token::Gone(record) => (record.ok().and_then(|it| it.outcome), KeeperSeen::Died),
            Token::Settled => (None, KeeperSeen::NeverRan),
            Token::Absent if known.is_watched => return Ok(alive(None)),
            Token::Absent => match self.observe_cgroup(attempt)? {
                _ if self.watch_parent(attempt)? => return Ok(alive(None)),
                _ if self.has_idle_keeper(attempt, asked_at)? => return Ok(KeeperSeen::Starting),
                CgroupSeen::Absent | CgroupSeen::Empty => (None, KeeperSeen::NoTrace),
                _ => (None, KeeperSeen::Died),
            },
        };
        let outcome = match recorded.or(known.farewell) {
            Some(outcome) => outcome,
            None => match self.exits.read(attempt)? {
                Some(Ok(outcome)) => outcome,
                // A keeper wrote it, so the attempt is over, whatever it said.
                Some(Err(_)) => return Ok(KeeperSeen::Died),
                None => return Ok(otherwise),
            },
        };
        Ok(KeeperSeen::Ended(Ending {
            lease_ran_out: outcome.lease_ran_out,
            outcome: match outcome.ending {
                keeper::Ending::Exited(exit) => Outcome::Exited(exit),
                keeper::Ending::FailedToStart { reason, is_nodes_fault } => match is_nodes_fault {
                    true => Outcome::LaunchFailed(reason),
                    false => Outcome::StartFailed(reason),
                },
            },
            started_at: outcome.started_at,
            finished_at: outcome.finished_at,
            interrupted: outcome.stop_asked,
        }))
    }

    fn watch_keeper(&self, attempt: &AttemptId) -> Result<(), HostError> {
        match self.run_dir.connect(attempt) {
            Ok(Some(connection)) => {
                self.keepers.watch(attempt, connection).map_err(lost(attempt))?
            }
            Ok(None) => self.keepers.hint(attempt),
            Err(_) if self.watch_parent(attempt)? => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Returns whether there was a keeper to watch.
    fn watch_parent(&self, attempt: &AttemptId) -> Result<bool, HostError> {
        let children = self.keepers_children(attempt)?;
        let Some(child) = children.first() else { return Ok(false) };
        self.keepers.watch_process(attempt, &child.keeper).map_err(lost(attempt))?;
        Ok(true)
    }

    /// The processes of the attempt's cgroup whose parent is a keeper.
    fn keepers_children(&self, attempt: &AttemptId) -> Result<Vec<Child>, HostError> {
        let Some(cgroups) = &self.cgroups else { return Ok(Vec::new()) };
        let cgroup = cgroups.attempt(attempt);
        let members = cgroup.pids()?;
        if members.is_empty() {
            return Ok(Vec::new());
        }
        let (keepers, mut candidates) = (cgroups.keepers().pids()?, Vec::new());
        for pid in members {
            let Some(parent) = parent_of(pid)?.filter(|it| keepers.contains(it)) else { continue };
            // A leased task's orphans are its init's.
            if keeper::attempt_leased_by(parent)?.is_some() {
                continue;
            }
            let open = |pid| PidFd::open(pid).map_err(lost(attempt));
            if let (Some(process), Some(keeper)) = (open(pid)?, open(parent)?) {
                candidates.push((pid, parent, Child { process, keeper }));
            }
        }
        // A pid may have changed hands before it was opened, so it is checked again after.
        let (members, mut children) = (cgroup.pids()?, Vec::new());
        for (pid, parent, child) in candidates {
            if members.contains(&pid) && parent_of(pid)? == Some(parent) {
                children.push(child);
            }
        }
        Ok(children)
    }

    /// `None` if the keeper is gone, or its socket is.
    pub fn connect(&self, attempt: &AttemptId) -> Option<Connection> {
        self.run_dir.connect(attempt).ok().flatten()
    }

    /// Signals a task whose keeper cannot be asked to. Returns whether there was any to signal.
    pub fn signal_directly(&self, attempt: &AttemptId, signal: Signal) -> Result<bool, HostError> {
        let children = self.keepers_children(attempt)?;
        children
            .iter()
            .try_for_each(|child| child.process.signal(signal))
            .map_err(lost(attempt))?;
        Ok(!children.is_empty())
    }

    pub(super) fn ask_to_stop(
        &self,
        attempt: &AttemptId,
        terms: Option<StopTerms>,
    ) -> Result<(), HostError> {
        let terms = terms.and_then(|StopTerms { signal, timeout }| {
            Some((signal.or_else(|| self.launch_signal(attempt))?, timeout))
        });
        let asked = self.connect(attempt).map(|keeper| match terms {
            Some((signal, timeout)) => keeper.stop_with(signal, timeout),
            None => keeper.stop(),
        });
        if !matches!(asked, Some(Ok(())))
            && let Some(child) = self.keepers_children(attempt)?.first()
        {
            child.keeper.signal(keeper::STOP_SIGNAL).map_err(lost(attempt))?;
        }
        Ok(())
    }

    /// The kill signal that it was launched with, which may be its image's.
    fn launch_signal(&self, attempt: &AttemptId) -> Option<Signal> {
        match self.run_dir.observe(attempt) {
            Ok(Token::Alive(Ok(record))) => Some(record.kill_signal),
            _ => None,
        }
    }

    /// Finds a keeper that has neither a token nor a child: it is about to have one, or to end.
    fn has_idle_keeper(&self, attempt: &AttemptId, asked_at: Instant) -> linux::Result<bool> {
        let Some(cgroups) = &self.cgroups else { return Ok(false) };
        self.roll_call.finds(attempt, asked_at, || cgroups.keepers().pids())
    }
}

struct Child {
    process: PidFd,
    keeper: PidFd,
}

/// A keeper that lives, with its record unless that is lost. An outcome in the record does not count
/// yet: the keeper is still killing what is left, or draining the logs.
fn alive(record: Option<Record>) -> KeeperSeen {
    let Some(record) = record else {
        let started_at = linux::now();
        return KeeperSeen::Running(Running { started_at, stopping: false });
    };
    if record.pid.is_none() {
        return KeeperSeen::Starting;
    }
    KeeperSeen::Running(Running {
        started_at: record.started_at,
        stopping: record.stop_deadline.is_some(),
    })
}

fn note_in(token: &Token) -> Option<Arc<Note>> {
    let (Token::Alive(Ok(record)) | Token::Gone(Ok(record))) = token else { return None };
    serde_json::from_value(record.note.clone()).ok().map(Arc::new)
}

pub(super) fn lost(attempt: &AttemptId) -> impl Fn(io::Error) -> HostError {
    |cause| HostError::Keeper { attempt: attempt.clone(), cause }
}

#[cfg(test)]
mod tests {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    use super::*;

    #[test]
    fn a_process_that_cannot_be_read_is_not_gone() {
        testkit::isolated(|| {
            let (own, absent) = (std::process::id(), u32::MAX);
            assert_eq!(parent_of(own).unwrap(), Some(std::os::unix::process::parent_id()));
            assert_eq!(parent_of(absent).unwrap(), None);
            assert_eq!(keeper::attempt_kept_by(absent).unwrap(), None);

            let usual = getrlimit(Resource::Nofile);
            setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..usual }).unwrap();
            let answers = (parent_of(own), keeper::attempt_kept_by(own));
            setrlimit(Resource::Nofile, usual).unwrap();
            assert!(matches!(answers, (Err(_), Err(_))), "{answers:?}");
        });
    }
}
