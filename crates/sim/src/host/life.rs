//! What keepers and tasks do by themselves.

use std::sync::Arc;
use std::time::Duration;

use model::{AttemptId, Exit, Signal, Timestamp};
use reconcile::{Ending, Note, Outcome, StopTerms, Work};

use super::{Freezer, Happening, Host, Keeper, Offspring, Processes, Timer, Token};
use crate::clock::between;

const KILLED: Exit = Exit { code: 137, signal: Some(9), oom_killed: false };
/// How long a keeper waits for what cannot be killed, before it leaves that to the agent.
const SWEEP_PATIENCE: Duration = Duration::from_secs(5);

impl Keeper {
    pub(super) fn ending(&self, outcome: Outcome, finished_at: Timestamp) -> Ending {
        Ending {
            outcome,
            started_at: self.started_at,
            finished_at,
            interrupted: self.is_stopping,
            lease_ran_out: self.lease_ran_out,
        }
    }
}

impl Host {
    pub(super) fn fire(&mut self, attempt: &AttemptId, timer: Timer) {
        let (keeper, processes) = (self.keepers.get_mut(attempt), self.processes.get_mut(attempt));
        match (timer, keeper, processes) {
            (Timer::Spawn(work), ..) => drop(self.spawn(attempt, &work)),
            (Timer::Start, Some(_), _) => self.start(attempt),
            (Timer::Exit(code), _, Some(processes)) => {
                processes.due_exit.get_or_insert(Exit { code, signal: None, oom_killed: false });
            }
            (Timer::StopDeadline, Some(keeper), _) => keeper.is_past_deadline = true,
            (Timer::LeaseKill, ..) => self.kill_all(attempt, true),
            (Timer::GiveUpSweeping, Some(keeper), _) => keeper.has_given_up_sweeping = true,
            (Timer::Resume, Some(keeper), _) => keeper.is_paused = false,
            (Timer::Unstick, _, Some(processes)) => processes.is_stuck = false,
            (Timer::Frozen, _, processes) => {
                let freezer = self.cgroups.get_mut(attempt).filter(|it| **it == Freezer::Freezing);
                if let Some(freezer) = freezer.filter(|_| processes.is_none_or(|it| !it.is_stuck)) {
                    *freezer = Freezer::Frozen;
                }
            }
            _ => {}
        }
        self.come_to_rest(attempt);
    }

    /// A keeper is forked, and tries for its token.
    pub(super) fn spawn(&mut self, attempt: &AttemptId, work: &Arc<Work>) -> Result<(), String> {
        if !self.run_dirs.contains(&attempt.alloc) {
            return Err("the allocation has no run directory".to_owned());
        }
        if self.tokens.contains_key(attempt) || self.keepers.contains_key(attempt) {
            return Err("the attempt was launched or settled before".to_owned());
        }
        let task = work.task(&attempt.task).ok_or("no such task")?;
        let keeper = Keeper {
            work: work.clone(),
            terms: StopTerms::of(task, Duration::MAX),
            started_at: self.wall,
            has_started: false,
            asked: None,
            is_stopping: false,
            is_past_deadline: false,
            lease_ran_out: false,
            exit: None,
            has_given_up_sweeping: false,
            is_paused: false,
        };
        let note = Arc::new(Note::of(work, task));
        let token = Token::Claimed { note, may_have_started: false, ending: None };
        self.tokens.insert(attempt.clone(), token);
        self.keepers.insert(attempt.clone(), keeper);
        // A node that has lost all of its records may use a number again.
        self.timers
            .retain(|_, (other, timer)| other != attempt || matches!(timer, Timer::Spawn(_)));
        // Now and then its program is on a slow disk.
        let longest = if self.rng.u32(..50) == 0 { 10_000 } else { 3 };
        let pause = between(&mut self.rng, 0, longest);
        self.after(pause, attempt, Timer::Start);
        Ok(())
    }

    fn start(&mut self, attempt: &AttemptId) {
        let Some(keeper) = self.keepers.get_mut(attempt) else { return };
        keeper.has_started = true;
        let work = keeper.work.clone();
        if let Some(Token::Claimed { may_have_started, .. }) = self.tokens.get_mut(attempt) {
            *may_have_started = true;
        }
        let behaviour = (self.script)(&work, &attempt.task, &mut self.rng);
        let has_home = self.has_directory(attempt) && self.cgroups.contains_key(attempt);
        if !has_home {
            return self.end_keeper(attempt, Outcome::LaunchFailed("no home".to_owned()));
        }
        if work.lease().is_some() {
            if !self.has_lease(attempt.alloc) {
                return self.end_keeper(attempt, Outcome::LaunchFailed("no lease".to_owned()));
            }
            self.deadlines.watched.insert(attempt.clone());
        }
        let bind = |claim| self.mounts.mounted_at(&claim).cloned().map(|mount| (claim, mount));
        let Some(binds) = Self::claims_of(attempt, &work).map(bind).collect() else {
            return self.end_keeper(attempt, Outcome::LaunchFailed("not mounted".to_owned()));
        };
        if behaviour.cannot_start {
            self.happenings.push(Happening::FailedToStart(attempt.clone()));
            return self.end_keeper(attempt, Outcome::StartFailed("cannot start".to_owned()));
        }
        let processes = Processes {
            has_main: true,
            offspring: behaviour.offspring,
            obeys_within: behaviour.obeys_within,
            due_exit: None,
            is_offspring_killed: false,
            is_stuck: false,
            binds,
            plugin: work.task(&attempt.task).and_then(|task| Some(task.plugin.as_ref()?.role)),
        };
        self.happenings.push(Happening::Started(attempt.clone(), work));
        self.processes.insert(attempt.clone(), processes);
        if let Some((lifetime, code)) = behaviour.exits {
            self.after(lifetime, attempt, Timer::Exit(code));
        }
    }

    fn send_kill_signal(&mut self, attempt: &AttemptId) {
        if let Some(span) = self.processes.get(attempt).and_then(|it| it.obeys_within) {
            // Tasks that shut down cleanly exit with 0, which must not pass for finished work.
            let code = if self.rng.bool() { 0 } else { 130 };
            self.after(span, attempt, Timer::Exit(code));
        }
    }

    /// SIGKILL for every process. Unless it is `at_once`, a fork bomb that can run outruns it.
    pub(super) fn kill_all(&mut self, attempt: &AttemptId, at_once: bool) {
        let is_frozen = self.cgroups.get(attempt) == Some(&Freezer::Frozen);
        if let Some(processes) = self.processes.get_mut(attempt) {
            processes.due_exit.get_or_insert(KILLED);
            processes.is_offspring_killed |=
                at_once || is_frozen || processes.offspring != Offspring::ForkBomb;
        }
    }

    pub(super) fn kill_main(&mut self, attempt: &AttemptId) {
        if let Some(processes) = self.processes.get_mut(attempt) {
            processes.due_exit.get_or_insert(KILLED);
        }
    }

    pub(super) fn thaw(&mut self, attempt: &AttemptId) {
        self.cgroups.entry(attempt.clone()).and_modify(|freezer| *freezer = Freezer::Thawed);
    }

    /// Lets the kernel and the keeper act on whatever has just changed.
    pub(super) fn come_to_rest(&mut self, attempt: &AttemptId) {
        self.act_on_stop(attempt);
        self.reap(attempt);
        let Some(keeper) = self.keepers.get(attempt).filter(|it| !it.is_paused) else { return };
        if keeper.exit.is_some() || keeper.is_past_deadline {
            self.kill_all(attempt, true);
            self.thaw(attempt);
            self.reap(attempt);
        }
        let Some(keeper) = self.keepers.get(attempt) else { return };
        let is_swept = !self.processes.contains_key(attempt) || keeper.has_given_up_sweeping;
        if let Some(exit) = keeper.exit.filter(|_| is_swept) {
            self.end_keeper(attempt, Outcome::Exited(exit));
        }
    }

    fn act_on_stop(&mut self, attempt: &AttemptId) {
        let awake = self.keepers.get_mut(attempt).filter(|keeper| !keeper.is_paused);
        let Some(keeper) = awake.filter(|it| it.has_started && it.exit.is_none()) else { return };
        if let Some(terms) = keeper.asked.take().filter(|_| !keeper.is_stopping) {
            keeper.is_stopping = true;
            self.after(terms.timeout, attempt, Timer::StopDeadline);
            match terms.signal.unwrap_or(Signal::Term) {
                Signal::Kill => self.kill_main(attempt),
                _ => self.send_kill_signal(attempt),
            }
            self.thaw(attempt);
        }
    }

    fn reap(&mut self, attempt: &AttemptId) {
        let can_run = self.cgroups.get(attempt).is_none_or(|freezer| *freezer == Freezer::Thawed);
        let Some(processes) = self.processes.get_mut(attempt).filter(|_| can_run) else { return };
        // It is the offspring that is stuck, if there is any.
        let is_main_stuck = processes.is_stuck && processes.offspring == Offspring::None;
        if processes.is_offspring_killed && !processes.is_stuck {
            processes.offspring = Offspring::None;
        }
        let exit = processes.due_exit.filter(|_| processes.has_main && !is_main_stuck);
        processes.has_main &= exit.is_none();
        if !processes.has_main && processes.offspring == Offspring::None {
            self.processes.remove(attempt);
        }
        if exit.is_some() {
            self.happenings.push(Happening::MainEnded(attempt.clone(), exit.map(|exit| exit.code)));
            self.keepers.entry(attempt.clone()).and_modify(|keeper| keeper.exit = exit);
            self.after(SWEEP_PATIENCE, attempt, Timer::GiveUpSweeping);
        }
    }

    fn end_keeper(&mut self, attempt: &AttemptId, outcome: Outcome) {
        let Some(keeper) = self.keepers.remove(attempt) else { return };
        let ending = keeper.ending(outcome, self.wall);

        if let Some(Token::Claimed { ending: recorded, .. }) = self.tokens.get_mut(attempt) {
            *recorded = Some(ending.clone());
        }
        if self.is_disk_full {
            self.happenings.push(Happening::NotSaved(attempt.clone()));
        } else {
            self.exits.insert(attempt.clone(), ending.clone());
            // It is synced, so no power cut brings back an earlier record of that name.
            self.removed_exits.retain(|(removed, _)| removed != attempt);
            self.happenings.push(Happening::Saved(attempt.clone(), ending.clone()));
        }
        self.close_line(attempt, Some(ending));
    }

    pub(super) fn close_line(&mut self, attempt: &AttemptId, farewell: Option<Ending>) {
        if let Some(line) = self.lines.get_mut(attempt).filter(|line| line.is_watched) {
            (line.is_watched, line.farewell) = (false, farewell.filter(|_| line.has_socket));
            self.happenings.push(Happening::Hint(attempt.alloc));
        }
    }

    pub(super) fn has_directory(&self, attempt: &AttemptId) -> bool {
        self.directories.get(&attempt.alloc).is_some_and(|tasks| tasks.contains(&attempt.task))
    }
}
