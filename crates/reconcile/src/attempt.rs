//! One attempt on the host: what is known of it, and the step that it needs next.
//!
//! Nothing here is stored. Each protocol can be begun again from a fresh look.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use model::chain::STUCK_AFTER;
use model::{Fixture, Uptime};

use crate::resource::{self, Kill, Progress};
use crate::{Action, CgroupSeen, KeeperSeen, Running, Seen, StepKind, StepResult, StopTerms};
use crate::{Note, Settings, Wait, Work};

/// Most waits on the kernel end within a millisecond, and a stuck one should cost next to nothing.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Attempt {
    /// `None` until the first look.
    seen: Option<Seen>,
    /// The host may have changed since `seen`.
    stale: bool,
    under_way: Option<StepKind>,
    pause: Option<(Uptime, Wait)>,
    next_pause: Duration,
    /// Another agent began it.
    pub was_found: bool,
    pub launch: Launch,
    /// The fixtures that have yet to be made sure of for it.
    lacks: BTreeSet<Fixture>,
    /// Why this agent could not launch it.
    pub launch_error: Option<LaunchError>,
    /// When this agent first tried to ask, which its own deadline for the kill counts from.
    pub asked_to_stop_at: Option<Uptime>,
    pub was_asked_to_stop: bool,
    pub failed_asks: u32,
    /// Those of that first try. A later update of the job does not move the deadline.
    stop_terms: Option<StopTerms>,
    /// Since when its goal has been to be released.
    pub letting_go_since: Option<Uptime>,
    pub kill: Kill,
    /// It may have a claimed volume mounted, which a snapshot may have frozen.
    pub is_on_claim: bool,
}

/// How far the launch has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Launch {
    Intended,
    DirectoryMade,
    CgroupMade,
    /// Some agent may have asked for a keeper, which could appear at any time.
    MayBeQueued,
    /// No keeper can appear any more.
    Over,
}

#[derive(Debug)]
pub(crate) enum LaunchError {
    OfNode(String),
    OfJob(String),
    /// It could not have its image, its network or its files, for a reason that may pass.
    NoFixture(Fixture, String),
    /// The same, for one that will not.
    UnfitFixture(Fixture, String),
}

pub(crate) enum Goal<'a> {
    Run(&'a Arc<Work>),
    /// Make nothing, and watch what there is.
    Hold,
    /// `None` leaves the terms to the keeper's own record.
    Release(Option<StopTerms>),
    Forget,
}

pub(crate) enum Next {
    Do(Action),
    Wait(Wait),
    WaitUntil(Uptime, Wait),
}

impl Attempt {
    /// An attempt that this agent is about to launch, and of which the host has nothing yet.
    pub fn intended(lacks: BTreeSet<Fixture>) -> Self {
        let (seen, launch) = (Some(Seen::NOTHING), Launch::Intended);
        Self { seen, stale: false, was_found: false, launch, lacks, ..Self::found() }
    }

    /// An attempt that another agent began.
    pub fn found() -> Self {
        Self {
            seen: None,
            stale: true,
            under_way: None,
            pause: None,
            next_pause: FIRST_PAUSE,
            was_found: true,
            launch: Launch::MayBeQueued,
            lacks: BTreeSet::new(),
            launch_error: None,
            asked_to_stop_at: None,
            was_asked_to_stop: false,
            failed_asks: 0,
            stop_terms: None,
            letting_go_since: None,
            kill: Kill::default(),
            is_on_claim: false,
        }
    }

    pub fn seen(&self) -> Option<&Seen> {
        self.seen.as_ref()
    }

    pub fn keeper(&self) -> Option<&KeeperSeen> {
        self.seen.as_ref().map(|seen| &seen.keeper)
    }

    pub fn note(&self) -> Option<&Note> {
        self.seen.as_ref()?.note.as_deref()
    }

    pub fn running(&self) -> Option<&Running> {
        match self.keeper()? {
            KeeperSeen::Running(running) => Some(running),
            _ => None,
        }
    }

    /// What is known of it, if no step or hint has put that in doubt.
    fn fresh(&self) -> Option<&Seen> {
        self.seen.as_ref().filter(|_| !self.stale && self.under_way.is_none())
    }

    /// It was last seen running, and is being looked at again.
    pub fn may_have_ended(&self) -> bool {
        self.running().is_some() && self.fresh().is_none()
    }

    /// Whether its task is past running, whatever anyone wants.
    pub fn is_spent(&self) -> bool {
        (self.launch_error.is_some() && self.launch < Launch::MayBeQueued)
            || self.keeper().is_some_and(KeeperSeen::is_final)
            || (self.launch >= Launch::MayBeQueued
                && self.fresh().is_some_and(|seen| seen.keeper == KeeperSeen::NoTrace))
    }

    /// Whether it has a live keeper, or is this agent's own and not yet released.
    pub fn is_in_hand(&self) -> bool {
        matches!(self.keeper(), Some(KeeperSeen::Starting | KeeperSeen::Running(_)))
            || !(self.was_found || self.is_released())
    }

    /// Whether it is proven to hold no process and no cgroup, now and for good.
    pub fn is_released(&self) -> bool {
        self.launch == Launch::Over
            && self.seen.as_ref().is_some_and(|seen| {
                (seen.keeper.is_final() || seen.keeper == KeeperSeen::NoTrace)
                    && seen.cgroup == CgroupSeen::Absent
            })
            && self.under_way.is_none_or(|step| step == StepKind::Forget)
    }

    /// Whether its release has outlasted its kill timeout by far.
    pub fn is_stuck(&self, settings: &Settings, now: Uptime) -> bool {
        let timeout = self.stop_terms.map_or(settings.max_kill_timeout, |terms| terms.timeout);
        let is_overdue = |since| now.since(since) >= timeout + STUCK_AFTER;
        !self.is_released() && self.letting_go_since.is_some_and(is_overdue)
    }

    pub fn lacks(&self, fixture: &Fixture) -> bool {
        self.lacks.contains(fixture)
    }

    /// The fixtures that its launch waits for just now. Its directory comes before them all.
    ///
    /// Its files are prepared one kind at a time: after its network, whose address they may name, and
    /// before its image, which may be named by or loaded from one of them.
    pub fn awaited(&self) -> impl Iterator<Item = &Fixture> {
        let is_due = self.launch == Launch::DirectoryMade && self.launch_error.is_none();
        let first = |test: fn(&Fixture) -> bool| self.lacks.iter().find(|fixture| test(fixture));
        let only =
            first(Fixture::is_preparation).map(|it| first(Fixture::is_network).unwrap_or(it));
        self.lacks.iter().filter(move |fixture| is_due && only.is_none_or(|only| only == *fixture))
    }

    pub fn acquisition_finished(&mut self, fixture: &Fixture, result: &StepResult) {
        let fixture = fixture.clone();
        self.launch_error = match result.clone() {
            StepResult::Failed(reason) => Some(LaunchError::NoFixture(fixture, reason)),
            StepResult::Unfit(reason) => Some(LaunchError::UnfitFixture(fixture, reason)),
            _ => return drop(self.lacks.take(&fixture)),
        };
    }

    pub fn look_again(&mut self) {
        if !self.is_released() {
            self.stale = true;
            self.pause = None;
        }
    }

    /// Gives up a launch that has not been asked for yet.
    pub fn cancel_launch(&mut self) {
        if self.launch < Launch::MayBeQueued {
            self.launch = Launch::Over;
        }
    }

    /// What to do for `goal`. A step that is then handed out must be told to [`Self::began`].
    pub fn next(&mut self, goal: &Goal, settings: &Settings, now: Uptime) -> Next {
        let lets_go = matches!(goal, Goal::Release(_) | Goal::Forget);
        self.letting_go_since = lets_go.then(|| self.letting_go_since.unwrap_or(now));
        if let Some(step) = self.under_way {
            return Next::Wait(Wait::Step(step));
        }
        if let Some((until, wait)) = self.pause.take_if(|(until, _)| *until > now) {
            return self.pause_until(until, wait);
        }
        if let (Goal::Release(terms), None) = (goal, self.asked_to_stop_at) {
            self.stop_terms = *terms;
        }
        let Some(seen) = self.fresh() else { return Next::Do(Action::Observe) };
        let view = resource::View { attempt: self, seen, settings, now };
        let progress = match goal {
            Goal::Run(work) => resource::acquire(&view, work),
            Goal::Hold if matches!(seen.keeper, KeeperSeen::Starting) => {
                Progress::Poll(Wait::KeeperStarting)
            }
            Goal::Hold => Progress::Done,
            Goal::Release(_) => resource::release(&view, self.stop_terms),
            Goal::Forget => Progress::Do(Action::Forget),
        };
        match progress {
            Progress::Done if self.is_released() => Next::Wait(Wait::Confirmation),
            Progress::Done => Next::Wait(Wait::Running),
            Progress::Do(action) => Next::Do(action),
            Progress::Await(wait) => Next::Wait(wait),
            Progress::Until(deadline, wait) => Next::WaitUntil(deadline, wait),
            Progress::Poll(wait) => self.look_again_later(wait, now),
        }
    }

    pub fn began(&mut self, step: StepKind) {
        self.under_way = Some(step);
        match step {
            // Cleared now, so that a hint that comes during the look leads to another.
            StepKind::Observe => self.stale = false,
            StepKind::Launch => self.launch = Launch::MayBeQueued,
            _ => {}
        }
    }

    pub fn finished(&mut self, step: StepKind, result: StepResult, now: Uptime) {
        self.under_way = None;
        let succeeded = !matches!(result, StepResult::Failed(_) | StepResult::Unfit(_));
        self.kill.finished(step, succeeded, now);
        if step == StepKind::AskToStop {
            // A keeper that cannot be asked must not hold up the kill.
            self.asked_to_stop_at.get_or_insert(now);
            self.was_asked_to_stop |= succeeded;
            self.failed_asks = self.failed_asks.saturating_add(u32::from(!succeeded));
        }
        match result {
            StepResult::Seen(seen) => self.take_in(seen),
            StepResult::Failed(error) => self.failed(step, error, LaunchError::OfNode, now),
            StepResult::Unfit(error) => self.failed(step, error, LaunchError::OfJob, now),
            _ => self.succeeded(step),
        }
    }

    fn take_in(&mut self, mut seen: Seen) {
        // An ending and a note stay known even if their traces are then wiped.
        if let Some(earlier) = self.seen.take() {
            seen.note = seen.note.or(earlier.note);
            if earlier.keeper.is_final() && !matches!(seen.keeper, KeeperSeen::Ended(_)) {
                seen.keeper = earlier.keeper;
            }
        }
        if seen.keeper != KeeperSeen::NoTrace {
            self.launch = Launch::Over;
        }
        self.seen = Some(seen);
    }

    fn succeeded(&mut self, step: StepKind) {
        self.next_pause = FIRST_PAUSE;
        match (step, &mut self.seen) {
            (StepKind::MakeDirectory, _) => self.launch = self.launch.max(Launch::DirectoryMade),
            (StepKind::MakeCgroup, Some(seen)) => {
                seen.cgroup = CgroupSeen::Empty;
                self.launch = self.launch.max(Launch::CgroupMade);
            }
            (StepKind::RemoveCgroup, Some(seen)) => seen.cgroup = CgroupSeen::Absent,
            _ => self.stale = true,
        }
    }

    fn failed(
        &mut self,
        step: StepKind,
        error: String,
        blame: fn(String) -> LaunchError,
        now: Uptime,
    ) {
        if !matches!(step, StepKind::MakeDirectory | StepKind::MakeCgroup | StepKind::Launch) {
            self.look_again_later(Wait::Retry { step, error }, now);
            return;
        }
        if let (StepKind::MakeCgroup, Some(seen)) = (step, &mut self.seen) {
            seen.cgroup = CgroupSeen::Empty; // It may be half made.
        }
        self.launch_error = Some(blame(error));
        self.stale = true;
    }

    fn look_again_later(&mut self, wait: Wait, now: Uptime) -> Next {
        let until = now + self.next_pause;
        self.next_pause = (self.next_pause * 2).min(LONGEST_PAUSE);
        self.stale = true;
        self.pause_until(until, wait)
    }

    fn pause_until(&mut self, until: Uptime, wait: Wait) -> Next {
        self.pause = Some((until, wait.clone()));
        Next::WaitUntil(until, wait)
    }
}
