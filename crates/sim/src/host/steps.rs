//! The executor's steps, on the model.

use model::{AllocId, AttemptId};
use reconcile::{
    Action, CgroupSeen, FixtureAction, Found, KeeperSeen, Running, Seen, Step, StepResult,
    StopTerms, VolumeAction,
};

use super::{Freezer, Happening, Host, Timer, Token};
use crate::clock::between;

impl Host {
    pub fn perform(&mut self, step: &Step) -> StepResult {
        let result = match step {
            Step::Inventory => return StepResult::Found(self.inventory()),
            Step::Attempt(attempt, Action::Observe) => {
                return StepResult::Seen(self.observe(attempt));
            }
            Step::Volume(handle, VolumeAction::Look) => {
                return StepResult::VolumeSeen(self.mounts.look(handle));
            }
            Step::ReserveCores(_) => Ok(()),
            Step::Fixture(id, FixtureAction::Acquire(work)) => self.acquire(id, work),
            Step::Fixture(id, FixtureAction::Release) => {
                self.release(id);
                Ok(())
            }
            Step::Probe(_) | Step::Volume(..) | Step::Errand(..) => {
                Err("a host by itself has no plugin to call".into())
            }
            Step::RemoveDirectory(alloc) => self.remove_directory(*alloc),
            Step::Attempt(attempt, action) => {
                let result = self.act(attempt, action);
                self.come_to_rest(attempt);
                result
            }
        };
        result.map_or_else(StepResult::Failed, |()| StepResult::Done)
    }

    fn inventory(&self) -> Found {
        let attempts = self.cgroups.keys().chain(self.tokens.keys()).chain(self.exits.keys());
        Found {
            directories: self.directories.keys().chain(&self.run_dirs).copied().collect(),
            attempts: attempts.cloned().collect(),
            volumes: self.mounts.marks.keys().cloned().collect(),
            fixtures: self.fixtures.all().cloned().collect(),
        }
    }

    fn remove_directory(&mut self, alloc: AllocId) -> Result<(), String> {
        if self.keepers.keys().any(|it| it.alloc == alloc && self.tokens.contains_key(it)) {
            return Err("its run directory is still in use".to_owned());
        }
        self.happenings.push(Happening::DirectoryRemoved(alloc));
        self.tokens.retain(|attempt, _| attempt.alloc != alloc);
        self.exits.retain(|attempt, _| attempt.alloc != alloc);
        self.run_dirs.remove(&alloc);
        self.directories.remove(&alloc);
        Ok(())
    }

    fn act(&mut self, attempt: &AttemptId, action: &Action) -> Result<(), String> {
        let disturbs = matches!(
            action,
            Action::AskToStop(_) | Action::KillCgroup | Action::Freeze | Action::KillEach
        );
        if disturbs && self.processes.get(attempt).is_some_and(|it| it.has_main) {
            self.happenings.push(Happening::Disturbed(attempt.clone()));
        }
        match action {
            Action::Observe => {}
            Action::MakeDirectory(_) => self.make_directory(attempt)?,
            Action::MakeCgroup(_) => {
                self.cgroups.entry(attempt.clone()).or_insert(Freezer::Thawed);
            }
            Action::Launch(work) => {
                self.spawn(attempt, work)?;
                self.watch(attempt, true);
            }
            Action::Settle => {
                self.run_dirs.insert(attempt.alloc);
                self.tokens.entry(attempt.clone()).or_insert(Token::Settled);
            }
            Action::AskToStop(terms) => self.ask_to_stop(attempt, *terms),
            Action::KillCgroup if self.has_cgroup_kill => self.kill_all(attempt, true),
            Action::KillCgroup => {}
            Action::Freeze => self.freeze(attempt),
            Action::KillEach => self.kill_all(attempt, false),
            Action::Thaw => self.thaw(attempt),
            Action::RemoveCgroup if self.processes.contains_key(attempt) => {
                return Err("the cgroup is still in use".to_owned());
            }
            Action::RemoveCgroup => drop(self.cgroups.remove(attempt)),
            Action::Forget => self.forget(attempt),
        }
        Ok(())
    }

    fn make_directory(&mut self, attempt: &AttemptId) -> Result<(), String> {
        self.run_dirs.insert(attempt.alloc);
        if self.is_disk_full && !self.has_directory(attempt) {
            return Err("no space left on device".to_owned());
        }
        self.directories.entry(attempt.alloc).or_default().insert(attempt.task.clone());
        Ok(())
    }

    fn ask_to_stop(&mut self, attempt: &AttemptId, terms: Option<StopTerms>) {
        let Some(keeper) = self.keepers.get_mut(attempt) else { return };
        if matches!(self.tokens.get(attempt), Some(Token::Claimed { .. })) {
            keeper.asked = terms.or(Some(keeper.terms));
        } else if self.processes.contains_key(attempt) {
            keeper.asked = Some(keeper.terms);
        }
    }

    pub(super) fn freeze(&mut self, attempt: &AttemptId) {
        if let Some(freezer) = self.cgroups.get_mut(attempt).filter(|it| **it != Freezer::Frozen) {
            *freezer = Freezer::Freezing;
            let span = between(&mut self.rng, 0, 20);
            self.after(span, attempt, Timer::Frozen);
        }
    }

    fn forget(&mut self, attempt: &AttemptId) {
        if let Some(ending) = self.exits.remove(attempt) {
            self.removed_exits.push((attempt.clone(), ending));
            self.happenings.push(Happening::Forgotten(attempt.clone()));
        }
        let is_claimed = matches!(self.tokens.get(attempt), Some(Token::Claimed { .. }));
        if is_claimed && !self.keepers.contains_key(attempt) {
            self.tokens.remove(attempt);
        }
        self.lines.remove(attempt);
    }

    fn watch(&mut self, attempt: &AttemptId, by_socket: bool) {
        let line = self.lines.entry(attempt.clone()).or_default();
        line.is_watched = true;
        line.has_socket |= by_socket;
    }

    fn observe(&mut self, attempt: &AttemptId) -> Seen {
        let keeper = self.observe_keeper(attempt);
        let cgroup = match self.cgroups.get(attempt) {
            None => CgroupSeen::Absent,
            Some(_) if !self.processes.contains_key(attempt) => CgroupSeen::Empty,
            Some(Freezer::Thawed) => CgroupSeen::Populated,
            Some(Freezer::Freezing) => CgroupSeen::PartlyFrozen,
            Some(Freezer::Frozen) => CgroupSeen::Frozen,
        };
        let directory_lost =
            matches!(keeper, KeeperSeen::Running(_)) && !self.has_directory(attempt);
        let note = match self.tokens.get(attempt) {
            Some(Token::Claimed { note, .. }) => Some(note.clone()),
            _ => None,
        };
        Seen { keeper, cgroup, directory_lost, note }
    }

    fn observe_keeper(&mut self, attempt: &AttemptId) -> KeeperSeen {
        let line = self.lines.get(attempt).cloned().unwrap_or_default();
        let is_populated = self.processes.contains_key(attempt);
        let (recorded, otherwise) = match (self.tokens.get(attempt), self.keepers.get(attempt)) {
            (Some(Token::Claimed { .. }), Some(keeper)) => {
                let running =
                    Running { started_at: keeper.started_at, stopping: keeper.is_stopping };
                let seen = if keeper.has_started {
                    KeeperSeen::Running(running)
                } else {
                    KeeperSeen::Starting
                };
                self.watch(attempt, true);
                return seen;
            }
            (Some(Token::Claimed { may_have_started: true, ending, .. }), None) => {
                (ending.clone(), KeeperSeen::Died)
            }
            (_, Some(_)) if is_populated || line.is_watched => {
                self.watch(attempt, false);
                return KeeperSeen::Running(Running { started_at: self.wall, stopping: false });
            }
            (None, Some(_)) => return KeeperSeen::Starting,
            (Some(_), _) => (None, KeeperSeen::NeverRan),
            (None, _) if is_populated => (None, KeeperSeen::Died),
            (None, _) => (None, KeeperSeen::NoTrace),
        };
        let ending = recorded.or(line.farewell).or_else(|| self.exits.get(attempt).cloned());
        ending.map_or(otherwise, KeeperSeen::Ended)
    }
}
