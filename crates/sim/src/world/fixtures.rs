//! Plays the registry and the network plugins: how long their steps take, and how they fail.

use model::FixtureId;
use reconcile::{Event, FixtureAction, Step, StepResult, Work};

use super::{AgentDue, LONGEST_FAULT_MS, World};
use crate::clock::one_in;
use crate::faults::Fault;

const USUAL_FETCH_MS: u64 = 1000;
/// More than a task's status has room for.
const MOST_PROGRESS_EVENTS: u32 = 15;

impl World {
    /// If the step fetches an image: the longest that it takes. It tells of its progress meanwhile.
    pub(super) fn begin_fetch(&mut self, node: usize, step: &Step, ticket: u64) -> Option<u64> {
        let Step::Fixture(id, FixtureAction::Acquire(work)) = step else { return None };
        if !self.machines[node].host.fixtures.must_fetch(id, work) {
            return None;
        }
        let is_slow = self.strikes(Fault::SlowPull, node, 3);
        let longest = if is_slow { LONGEST_FAULT_MS } else { USUAL_FETCH_MS };
        for _ in 0..self.rng.u32(..if is_slow { MOST_PROGRESS_EVENTS } else { 2 }) {
            self.after_ms(0, longest, self.for_agent(node, AgentDue::Progress { ticket }));
        }
        Some(longest)
    }

    pub(super) fn tell_of_progress(&mut self, node: usize, ticket: u64) {
        let step = self.machines[node].agent.as_ref().and_then(|agent| agent.steps.get(&ticket));
        if let Some(Step::Fixture(id, _)) = step.cloned() {
            self.tell(node, Event::Progress(id, format!("pulling at {:?}", self.time)));
        }
    }

    /// A pull is usually cut short, but may be past noticing.
    pub(super) fn abandon(&mut self, node: usize, id: &FixtureId) {
        self.trace.say(self.time, Some(node), format_args!("abandon {id:?}"));
        self.checker.abandoned(node, id);
        let Some(agent) = &mut self.machines[node].agent else { return };
        let is_it = |step: &Step| matches!(step, Step::Fixture(other, _) if other == id);
        let ticket = agent.steps.iter().find(|(_, step)| is_it(step)).map(|(ticket, _)| *ticket);
        let ticket = ticket.filter(|_| !id.fixture.is_network() && !one_in(&mut self.rng, 4));
        if let Some(step) = ticket.and_then(|ticket| agent.steps.remove(&ticket)) {
            self.trace.count("pulls abandoned");
            let answer = Box::new((step, StepResult::Failed("abandoned".to_owned())));
            self.after_ms(0, 200, self.for_agent(node, AgentDue::Answer(answer)));
        }
    }

    /// What comes of the step, if a fault keeps it from being performed.
    pub(super) fn thwart(&mut self, node: usize, step: &Step) -> Option<StepResult> {
        match step {
            Step::Fixture(id, FixtureAction::Acquire(work)) => {
                self.thwart_acquiring(node, id, work)
            }
            Step::Fixture(id, FixtureAction::Release) if id.fixture.is_network() => {
                let machine = &mut self.machines[node];
                (self.time < machine.networks_stuck_until).then(|| {
                    machine.host.fixtures.half_remove(id);
                    StepResult::Failed("DEL failed".to_owned())
                })
            }
            _ => None,
        }
    }

    fn thwart_acquiring(&mut self, node: usize, id: &FixtureId, work: &Work) -> Option<StepResult> {
        if self.strikes(Fault::UnfitFixture, node, 40) {
            return Some(StepResult::Unfit("unfit".to_owned()));
        }
        if id.fixture.is_network() && self.strikes(Fault::HalfMadeNetwork, node, 6) {
            self.machines[node].host.fixtures.half_make(id, work);
            if self.rng.bool() {
                self.kill_agent(node);
            }
            return Some(StepResult::Failed("ADD failed".to_owned()));
        }
        let machine = &self.machines[node];
        let is_down = self.time < machine.registry_down_until;
        (is_down && machine.host.fixtures.must_fetch(id, work))
            .then(|| StepResult::Failed("the registry is down".to_owned()))
    }
}
