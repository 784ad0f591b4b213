//! An allocation's image pins and networks: acquired for each attempt, and released once at its end.
//! The files that a task starts with are acquired in the same way, and go with the directory.
//!
//! Nothing here is stored. The open attempt is the intent to acquire, and the host's traces are the
//! duty to release. Being on the host says nothing of being whole, so each attempt asks anew.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::Duration;

use model::{
    AllocId, EventKind, Fixture, FixtureId, Port, Preparation, TaskName, TaskStatus, Timestamp,
    Uptime,
};

use super::{Alloc, Circumstances, Plan};
use crate::attempt::Attempt;
use crate::task::Watch;
use crate::{FixtureAction, Step, StepKind, StepResult, Wait};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A task's name, and the number of one of its attempts.
type Asker = (TaskName, u32);

/// Those of which the host may have any part.
#[derive(Debug, Default)]
pub(crate) struct Fixtures(BTreeMap<Fixture, State>);

#[derive(Debug, Default)]
enum State {
    #[default]
    Idle,
    /// The answer is for these alone. It is abandoned once there are none.
    Acquiring(Vec<Asker>),
    /// With how the last try failed, if there was one.
    Releasing(Option<Failure>),
    ReleaseFailed(Failure),
}

#[derive(Debug, Clone)]
struct Failure {
    error: String,
    pause: Duration,
    retry_at: Uptime,
}

impl Fixtures {
    pub fn found(&mut self, fixture: Fixture) {
        self.0.entry(fixture).or_default();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, fixture: &Fixture) -> bool {
        self.0.contains_key(fixture)
    }

    pub fn has_network(&self) -> bool {
        self.0.keys().any(Fixture::is_network)
    }

    /// A network holds its allocation's ports, and a preparation may be moving files that a successor
    /// is to have. A pin holds nothing up.
    pub fn holds_up_end(&self) -> bool {
        self.0.keys().any(|fixture| fixture.is_network() || fixture.is_preparation())
    }

    /// What each is busy with. A failure stays on show through the next try.
    pub fn waits(&self) -> impl Iterator<Item = (&Fixture, Option<Wait>)> {
        self.0.iter().map(|(fixture, state)| {
            let step = StepKind::to_release(fixture);
            let wait = match state {
                State::Idle => None,
                State::Acquiring(_) => Some(Wait::Step(StepKind::to_acquire(fixture))),
                State::Releasing(None) => Some(Wait::Step(step)),
                State::Releasing(Some(failure)) | State::ReleaseFailed(failure) => {
                    Some(Wait::Retry { step, error: failure.error.clone() })
                }
            };
            (fixture, wait)
        })
    }
}

impl Alloc {
    /// The host's ports that its first network would be given, if it is to have one and has none.
    pub(crate) fn ports_to_wire(&self) -> Option<&[Port]> {
        let work = &self.known.as_ref()?.work;
        let group = work.group()?;
        let needs_one = group.tasks.iter().any(|task| Fixture::network_of(group, task).is_some());
        let is_due = needs_one && !self.fixtures.has_network() && !work.grant.ports.is_empty();
        is_due.then_some(&work.grant.ports)
    }

    /// It comes after the attempts have been driven, which settles what they still await.
    pub(crate) fn drive_fixtures(&mut self, id: AllocId, around: &Circumstances, plan: &mut Plan) {
        self.abandon_fixtures(id, plan);
        let is_done = self.is_over() || (around.is_giving_up && self.holds_nothing());
        if !is_done {
            self.acquire_fixtures(id, around, plan);
        } else if around.ledger_wait(false).is_none() {
            // Its tasks will need their images again, perhaps before any registry is up.
            let keeps_pins = around.shutting_down && !self.is_over();
            self.release_fixtures(id, keeps_pins, around.now.uptime, plan);
        }
    }

    fn abandon_fixtures(&mut self, alloc: AllocId, plan: &mut Plan) {
        for (fixture, state) in &mut self.fixtures.0 {
            let State::Acquiring(askers) = state else { continue };
            let was_awaited = !askers.is_empty();
            askers.retain(|asker| awaiting(&mut self.tasks, asker, fixture).is_some());
            if was_awaited && askers.is_empty() {
                plan.abandoned.push(FixtureId { alloc, fixture: fixture.clone() });
            }
        }
    }

    fn acquire_fixtures(&mut self, alloc: AllocId, around: &Circumstances, plan: &mut Plan) {
        let Some(known) = &self.known else { return };
        let mut awaited = BTreeMap::<Fixture, Vec<Asker>>::new();
        for (task, watch) in &mut self.tasks {
            for (&number, attempt) in &watch.attempts {
                for fixture in attempt.awaited() {
                    let state = self.fixtures.0.get(fixture);
                    if matches!(state, Some(State::Acquiring(_) | State::Releasing(_))) {
                        continue;
                    }
                    match around.ledger_wait(true) {
                        Some(wait) => watch.wait = Some(wait),
                        None => {
                            awaited.entry(fixture.clone()).or_default().push((task.clone(), number))
                        }
                    }
                }
            }
        }
        for (fixture, askers) in awaited {
            self.fixtures.0.insert(fixture.clone(), State::Acquiring(askers));
            let action = FixtureAction::Acquire(known.work.clone());
            plan.steps.push(Step::Fixture(FixtureId { alloc, fixture }, action));
        }
    }

    fn release_fixtures(&mut self, alloc: AllocId, keeps_pins: bool, now: Uptime, plan: &mut Plan) {
        for (fixture, state) in &mut self.fixtures.0 {
            let failure = match state {
                _ if keeps_pins && matches!(fixture, Fixture::Image(_)) => continue,
                State::Acquiring(_) | State::Releasing(_) => continue,
                State::ReleaseFailed(failure) if now < failure.retry_at => {
                    plan.wake_by(failure.retry_at);
                    continue;
                }
                State::ReleaseFailed(failure) => Some(failure.clone()),
                State::Idle => None,
            };
            *state = State::Releasing(failure);
            let id = FixtureId { alloc, fixture: fixture.clone() };
            plan.steps.push(Step::Fixture(id, FixtureAction::Release));
        }
    }

    pub(crate) fn fixture_finished(&mut self, fixture: &Fixture, result: StepResult, now: Uptime) {
        let Some(state) = self.fixtures.0.get_mut(fixture) else { return };
        match (std::mem::take(state), result) {
            (State::Acquiring(askers), result) => {
                for asker in &askers {
                    if let Some(attempt) = awaiting(&mut self.tasks, asker, fixture) {
                        attempt.acquisition_finished(fixture, &result);
                    }
                }
                if fixture.is_preparation() {
                    self.fixtures.0.remove(fixture);
                }
            }
            (State::Releasing(earlier), StepResult::Failed(error) | StepResult::Unfit(error)) => {
                let pause = earlier.map_or(FIRST_PAUSE, |it| (it.pause * 2).min(LONGEST_PAUSE));
                *state = State::ReleaseFailed(Failure { error, pause, retry_at: now + pause });
            }
            (State::Releasing(_), _) => drop(self.fixtures.0.remove(fixture)),
            (unasked, _) => *state = unasked,
        }
    }

    /// The tasks that wait for the acquisition which is under way.
    pub(crate) fn askers_of(&self, fixture: &Fixture) -> Vec<TaskName> {
        match self.fixtures.0.get(fixture) {
            Some(State::Acquiring(askers)) => askers.iter().map(|(task, _)| task.clone()).collect(),
            _ => Vec::new(),
        }
    }
}

fn awaiting<'a>(
    tasks: &'a mut BTreeMap<TaskName, Watch>,
    (task, number): &Asker,
    fixture: &Fixture,
) -> Option<&'a mut Attempt> {
    let attempt = tasks.get_mut(task)?.attempts.get_mut(number)?;
    let awaits = attempt.awaited().any(|awaited| awaited == fixture);
    awaits.then_some(attempt)
}

/// Of a run of these only the first and the latest stay, so that they do not push out the history.
pub(crate) fn note_progress(status: &mut TaskStatus, event: EventKind, now: Timestamp) {
    let is_alike = |other: &EventKind| discriminant(other) == discriminant(&event);
    if status.events.iter().rev().take_while(|other| is_alike(&other.kind)).count() > 1 {
        status.events.pop();
    }
    status.record(now, event);
}

pub(crate) fn progress_of(fixture: &Fixture, message: String) -> EventKind {
    match fixture {
        Fixture::Prepared(_, Preparation::Artifacts) => EventKind::Fetching { message },
        Fixture::Prepared(..) | Fixture::CarriedDisk => EventKind::Furnishing { message },
        _ => EventKind::Preparing { message },
    }
}

/// As in Nomad, an image is the driver's business, and a network the allocation's.
pub(crate) fn failure_of(fixture: &Fixture, reason: String) -> EventKind {
    match fixture {
        Fixture::Image(_) => EventKind::StartFailed { reason },
        Fixture::Prepared(_, Preparation::Artifacts) => EventKind::FetchFailed { reason },
        _ => EventKind::SetupFailed { reason },
    }
}
