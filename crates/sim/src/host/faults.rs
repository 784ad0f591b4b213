//! What can befall a host.

use std::sync::Arc;
use std::time::Duration;

use model::{AllocId, AttemptId};
use reconcile::{Outcome, Work};

use super::{Happening, Host, Mounts, Timer, Token};

impl Host {
    pub fn lose_agent(&mut self) {
        self.lines.clear();
    }

    /// A launch that has reached the spawner, which gets to it only after `delay`.
    pub fn queue_launch(&mut self, attempt: &AttemptId, work: &Arc<Work>, delay: Duration) {
        self.after(delay, attempt, Timer::Spawn(work.clone()));
    }

    pub fn kill_keeper(&mut self, attempt: &AttemptId) {
        if let Some(keeper) = self.keepers.remove(attempt) {
            // It records how the main process ended before it sweeps up after it.
            if let Some(Token::Claimed { ending, .. }) = self.tokens.get_mut(attempt) {
                *ending = keeper.exit.map(|exit| keeper.ending(Outcome::Exited(exit), self.wall));
            }
            self.kill_main(attempt);
            self.close_line(attempt, None);
            self.come_to_rest(attempt);
        }
    }

    pub fn kill_plugins(&mut self) {
        let plugins = self.processes.iter().filter(|(_, processes)| processes.plugin.is_some());
        for attempt in plugins.map(|(attempt, _)| attempt.clone()).collect::<Vec<_>>() {
            self.kill_main(&attempt);
            self.come_to_rest(&attempt);
        }
    }

    pub fn pause_keeper(&mut self, attempt: &AttemptId, span: Duration) {
        if let Some(keeper) = self.keepers.get_mut(attempt) {
            keeper.is_paused = true;
            self.after(span, attempt, Timer::Resume);
        }
    }

    pub fn get_stuck(&mut self, attempt: &AttemptId, span: Duration) {
        if let Some(processes) = self.processes.get_mut(attempt) {
            processes.is_stuck = true;
            self.after(span, attempt, Timer::Unstick);
        }
    }

    /// As a person or a task might, who then forgets to thaw it.
    pub fn freeze_from_outside(&mut self, attempt: &AttemptId) {
        self.freeze(attempt);
    }

    pub fn thaw_from_outside(&mut self, attempt: &AttemptId) {
        self.thaw(attempt);
        self.come_to_rest(attempt);
    }

    pub fn remove_task_directories(&mut self, alloc: AllocId) {
        self.directories.remove(&alloc);
        self.happenings.push(Happening::Hint(alloc));
    }

    pub fn wipe_exits(&mut self) {
        self.exits.clear();
        self.removed_exits.clear();
    }

    pub fn wipe_run_directory(&mut self) {
        self.run_dirs.clear();
        self.tokens.clear();
    }

    /// Everything in memory goes, and whatever was not synced may.
    pub fn cut_power(&mut self) {
        let ended =
            self.running().map(|it| Happening::MainEnded(it.clone(), None)).collect::<Vec<_>>();
        self.happenings.extend(ended);
        self.wipe_run_directory();
        self.lose_agent();
        self.cgroups.clear();
        self.keepers.clear();
        self.processes.clear();
        self.timers.clear();
        self.deadlines = Default::default();
        self.mounts = Mounts::default();
        let rng = &mut self.rng;
        self.fixtures.cut_power(|| rng.u32(..4) == 0);
        self.directories.retain(|_, _| rng.u32(..4) > 0);
        self.exits.extend(self.removed_exits.drain(..).filter(|_| rng.u32(..4) == 0));
    }
}
