//! The jobs with seats that found no room, and which of them is next to try room that was freed.
//!
//! Jobs with the same demand stand in one line, by priority. Freed room is offered to the first of
//! each line, and goes on to the next only while enough of it is left. So the end of an allocation
//! costs as much with ten thousand jobs waiting as with one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use model::{JobKey, NodeId};
use scheduler::{Demand, Fleet};

use crate::State;

#[derive(Default)]
pub(super) struct Waiting {
    lines: BTreeMap<Demand, Line>,
    places: BTreeMap<JobKey, (Demand, Place)>,
    with_volumes: BTreeSet<JobKey>,
}

type Place = (Reverse<u32>, JobKey);

#[derive(Default)]
struct Line {
    jobs: BTreeSet<Place>,
    /// Nodes with freed room, by the job that they have come to. That job is queued for a pass.
    offers: BTreeMap<Place, BTreeSet<NodeId>>,
}

impl Waiting {
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn jobs(&self) -> impl Iterator<Item = &JobKey> {
        self.places.keys()
    }

    pub fn jobs_with_volumes(&self) -> impl Iterator<Item = &JobKey> {
        self.with_volumes.iter()
    }

    /// Returns the jobs that have to be queued.
    pub fn offer(&mut self, fleet: &Fleet, nodes: &BTreeSet<NodeId>) -> Vec<JobKey> {
        if nodes.is_empty() {
            return Vec::new();
        }
        let offer = |(demand, line): (&Demand, &mut Line)| {
            line.offer(line.jobs.first()?.clone(), demand, fleet, nodes)
        };
        let mut jobs = Vec::from_iter(self.lines.iter_mut().filter_map(offer));
        jobs.sort();
        jobs
    }

    /// With those that have yet to come to it, as its pass may move it to another line.
    pub fn offered_to(&self, job: &JobKey) -> impl Iterator<Item = NodeId> {
        let line =
            self.places.get(job).and_then(|(demand, at)| Some((self.lines.get(demand)?, at)));
        let offers = line.into_iter().flat_map(|(line, place)| line.offers.range(..=place.clone()));
        offers.flat_map(|(_, nodes)| nodes).copied()
    }

    /// After the job's pass. Returns the job to queue for what it has left of its offer.
    pub fn leave(&mut self, fleet: &Fleet, job: &JobKey) -> Option<JobKey> {
        let (demand, place) = self.places.remove(job)?;
        self.with_volumes.remove(job);
        let line = self.lines.get_mut(&demand)?;
        line.jobs.remove(&place);
        if line.jobs.is_empty() {
            self.lines.remove(&demand);
            return None;
        }
        let nodes = line.offers.remove(&place)?;
        line.offer(line.jobs.range(place..).next()?.clone(), &demand, fleet, &nodes)
    }

    pub fn join(&mut self, state: &State, job: &JobKey, demand: Demand) {
        let mut groups = state.job(job).into_iter().flat_map(|view| &view.job.spec.groups);
        if groups.any(|group| !group.volumes.is_empty()) {
            self.with_volumes.insert(job.clone());
        }
        let place = (Reverse(state.priority(job)), job.clone());
        self.lines.entry(demand.clone()).or_default().jobs.insert(place.clone());
        self.places.insert(job.clone(), (demand, place));
    }
}

impl Line {
    /// Returns the job, unless none of the nodes is of any use to it.
    fn offer(
        &mut self,
        to: Place,
        demand: &Demand,
        fleet: &Fleet,
        nodes: &BTreeSet<NodeId>,
    ) -> Option<JobKey> {
        let is_useful = |id: &&NodeId| fleet.host(**id).is_some_and(|it| demand.is_met_by(it));
        let mut useful = nodes.iter().filter(is_useful).peekable();
        useful.peek()?;
        let job = to.1.clone();
        self.offers.entry(to).or_default().extend(useful);
        Some(job)
    }
}
