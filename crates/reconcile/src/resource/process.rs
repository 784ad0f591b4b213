//! A task's processes and their keeper.

use std::sync::Arc;
use std::time::Duration;

use super::{Progress, Resource, View, cgroup};
use crate::attempt::Launch;
use crate::{Action, CgroupSeen, KeeperSeen, StopTerms, Wait, Work};

/// How long past the kill timeout the keeper gets to finish the kill before the agent steps in.
const KEEPER_GRACE: Duration = Duration::from_millis(250);

/// However late it is. A keeper that knows of the stop can tell an agent that has lost its ledger.
const FEWEST_ASKS: u32 = 3;

pub(super) struct Process;

impl Resource for Process {
    fn acquire(&self, view: &View, work: &Arc<Work>) -> Progress {
        match (&view.seen.keeper, view.attempt.launch) {
            (_, Launch::CgroupMade) => Progress::Do(Action::Launch(work.clone())),
            (KeeperSeen::Starting, _) => Progress::Poll(Wait::KeeperStarting),
            _ => Progress::Done,
        }
    }

    /// What a dead keeper left is the cgroup's to kill.
    fn release(&self, view: &View, terms: Option<StopTerms>) -> Progress {
        match &view.seen.keeper {
            KeeperSeen::NoTrace if view.attempt.launch == Launch::MayBeQueued => {
                Progress::Do(Action::Settle)
            }
            KeeperSeen::Starting | KeeperSeen::Running(_) => stop(view, terms),
            _ => Progress::Done,
        }
    }
}

fn stop(view: &View, terms: Option<StopTerms>) -> Progress {
    let Some(asked_at) = view.attempt.asked_to_stop_at else {
        return Progress::Do(Action::AskToStop(terms));
    };
    let timeout = terms.map_or(view.settings.max_kill_timeout, |terms| terms.timeout);
    let deadline = asked_at + timeout + KEEPER_GRACE;
    let may_ask = view.now < deadline || view.attempt.failed_asks < FEWEST_ASKS;
    if may_ask && !view.attempt.was_asked_to_stop {
        return Progress::Do(Action::AskToStop(terms));
    }
    if view.now < deadline {
        // A frozen task could not act on its kill signal, nor one on a frozen volume save its work.
        let may_be_frozen = cgroup::needs_thaw(view) || view.attempt.is_on_claim;
        if may_be_frozen && !view.attempt.kill.has_thawed() {
            return Progress::Do(Action::Thaw);
        }
        return match view.seen.keeper {
            KeeperSeen::Starting => Progress::Poll(Wait::Exit),
            _ => Progress::Until(deadline, Wait::Exit),
        };
    }
    match view.seen.cgroup {
        CgroupSeen::Absent => Progress::Poll(Wait::KeeperEnding),
        // The keeper is stalled. With the cgroup gone it can start nothing more.
        CgroupSeen::Empty => Progress::Done,
        _ => cgroup::kill(view),
    }
}
