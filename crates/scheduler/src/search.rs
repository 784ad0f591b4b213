//! Finds a node for a seat: takes a small sample of those that it fits on, and picks the best.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use fastrand::Rng;
use model::{
    AllocId, Allocation, DiskCarry, Grant, Group, Job, NodeId, NodeInfo, Phase, PlacementMetrics,
    PluginId, Slot, SmallMap, VolumeLabel,
};

use crate::fit::{Fit, Shortage, least_demand};
use crate::lane::Lane;
use crate::preempt::{Clearing, Preemptor};
use crate::rules::Rules;
use crate::score::Scorer;
use crate::tour::{Among, Tour};
use crate::volumes::{Found, Lack, Seeker};
use crate::{Fleet, Host, LocalVolume, Scheduler, Seat, Snapshot};

/// Affinities and spreads need a real choice. Nomad stops at the same number.
const PREFERENCE_SAMPLE: usize = 100;
/// The better of two random nodes is already far better than one.
const MIN_SAMPLE: usize = 2;
/// Every allocation keeps its metrics, so the runners-up are kept only where a preference is in play.
const SCORES_KEPT_WITH_PREFERENCES: usize = 3;
/// A search that succeeds accounts for this many full nodes. It costs next to nothing to skip one,
/// so that a cluster that fills up does not slow its placements.
const FULL_NODES_EXPLAINED: usize = 4;
/// These two keep metrics small, whatever jobs and nodes are called.
const MAX_CAUSES: usize = 16;
const MAX_CAUSE_BYTES: usize = 256;

#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    pub node: Arc<NodeInfo>,
    pub grant: Arc<Grant>,
    /// The pool volumes that have to be made there, each with its plugin.
    pub draws: BTreeMap<VolumeLabel, PluginId>,
    /// The allocations that must be gone from there first.
    pub victims: Vec<AllocId>,
    pub metrics: PlacementMetrics,
}

impl Scheduler {
    /// An error says why each node was passed over. Whether there is one never depends on `rng`.
    pub fn search(
        &mut self,
        snapshot: &Snapshot,
        seat: &Seat,
        among: Among,
        rng: &mut Rng,
    ) -> Result<Choice, PlacementMetrics> {
        let Some((job, group)) =
            snapshot.job.and_then(|job| Some((job, job.spec.group(&seat.group)?)))
        else {
            return Err(PlacementMetrics::default());
        };
        let rules = self.rules(snapshot, job, group);
        let slot = seat.slot(&job.spec.key);
        let mut choice = Search::new(snapshot, job, group, rules, seat, &slot).run(among, rng)?;
        match &rules.last_grant {
            Some(last) if *last == choice.grant => choice.grant = last.clone(),
            _ => rules.last_grant = Some(choice.grant.clone()),
        }
        Ok(choice)
    }
}

/// What holds for one seat, whichever node is looked at.
struct Search<'a> {
    snapshot: &'a Snapshot<'a>,
    job: &'a Job,
    group: &'a Group,
    rules: &'a Rules,
    lane: Lane<'a>,
    seeker: Seeker<'a>,
    tether: Option<(NodeId, LocalVolume)>,
    /// Where the allocation that is being replaced runs.
    home: Option<&'a Host>,
    /// A sticky disk's files are there, which counts for more than any score.
    sticks_to: Option<&'a Host>,
    failed_on: BTreeSet<NodeId>,
}

/// What became of the nodes that were looked at.
#[derive(Default)]
struct Sample<'a> {
    fits: Vec<Fit<'a>>,
    /// Those that suit the group, and lack what preemption could free.
    full: Vec<&'a Host>,
    evaluated: u32,
    filtered: BTreeMap<Cow<'a, str>, u32>,
    exhausted: BTreeMap<Shortage<'a>, u32>,
    /// Whether any was passed over at a glance, and so is not counted.
    has_gaps: bool,
}

impl<'a> Search<'a> {
    fn new(
        snapshot: &'a Snapshot<'a>,
        job: &'a Job,
        group: &'a Group,
        rules: &'a Rules,
        seat: &Seat,
        slot: &'a Slot,
    ) -> Self {
        let previous = snapshot.predecessor(seat).map(|alloc| &**alloc);
        let last_host = previous.and_then(|alloc| snapshot.fleet.host(alloc.node));
        let (lineage, is_bound) = (snapshot.lineage(seat), job.spec.kind.runs_on_every_node());
        Self {
            snapshot,
            job,
            group,
            rules,
            lane: Lane::new(snapshot.roster, slot, lineage),
            seeker: Seeker { snapshot, group, slot, lineage, is_bound },
            tether: snapshot.tether(seat),
            home: last_host.filter(|_| previous.is_some_and(Allocation::is_wanted)),
            sticks_to: last_host.filter(|_| group.disk_carry != DiskCarry::Nowhere),
            failed_on: previous.map(failed_on).unwrap_or_default(),
        }
    }

    fn run(&self, among: Among<'a>, rng: &mut Rng) -> Result<Choice, PlacementMetrics> {
        let Self { snapshot, job, group, rules, .. } = *self;
        let mut metrics = survey(snapshot.fleet, job, rules);
        let has_preferences = !(rules.affinities.is_empty() && rules.spreads.is_empty());
        let size = if has_preferences { PREFERENCE_SAMPLE } else { sample_size(job, &metrics) };
        let tour = Tour::new(snapshot.fleet, rules, among, self.sticks_to.or(self.home), rng);
        let mut sample = self.sample(&tour, size, FULL_NODES_EXPLAINED, rng);
        if sample.fits.is_empty() && sample.has_gaps {
            sample = self.sample(&tour, size, usize::MAX, rng);
        }
        metrics.nodes_evaluated = sample.evaluated;
        (metrics.filtered, metrics.exhausted) =
            (abridge(sample.filtered), abridge(sample.exhausted));

        let clearings =
            if sample.fits.is_empty() { self.clear(&sample.full, rng) } else { Vec::new() };
        let mut fits = sample.fits;
        fits.extend(clearings.iter().flat_map(|it| Fit::find(&it.host, group, &self.lane, rng)));

        let (leaving, failed_on) = (self.leaving(), &self.failed_on);
        let scores = Scorer { snapshot, rules, group, leaving, failed_on }.score(&fits);
        let mut ranked = Vec::from_iter(fits.iter().zip(&scores));
        ranked.sort_by(|(_, left), (_, right)| right.total.total_cmp(&left.total));
        let Some(&(best, _)) = ranked.first() else { return Err(metrics) };
        ranked.truncate(if has_preferences { SCORES_KEPT_WITH_PREFERENCES } else { 1 });
        metrics.scores = ranked.iter().map(|(fit, score)| score.record(fit.host.id())).collect();

        let Found { grants, draws } = self.seeker.find(best.host).unwrap_or_default();
        let grant = Arc::new(best.grant(group, grants));
        let clearing = clearings.iter().find(|it| it.host.id() == best.host.id());
        let victims = clearing.iter().flat_map(|it| &it.victims).map(|it| it.alloc.id).collect();
        Ok(Choice { node: best.host.node.info.clone(), grant, draws, victims, metrics })
    }

    /// Looks until `size` nodes fit. Past the first `explained` full ones, it skips any others.
    fn sample(
        &self,
        tour: &Tour<'a>,
        mut size: usize,
        mut explained: usize,
        rng: &mut Rng,
    ) -> Sample<'a> {
        let (mut sample, need) = (Sample::default(), least_demand(self.group));
        for host in tour.hosts() {
            if !host.has_room_for(need)
                && (self.lane.is_empty() || self.lane.holders_on(host.id()).is_empty())
            {
                if explained == 0 {
                    sample.has_gaps = true;
                    continue;
                }
                explained -= 1;
            }
            let is_candidate = if tour.covers_every_site {
                host.is_ready()
            } else {
                self.rules.is_candidate(host)
            };
            if !is_candidate || !self.evaluate(host, &mut sample, rng) {
                continue;
            }
            size -= usize::from(!self.failed_on.contains(&host.id()));
            if size == 0 || self.sticks_to.is_some_and(|it| it.id() == host.id()) {
                break;
            }
        }
        sample
    }

    /// Returns whether the group fits.
    fn evaluate(&self, host: &'a Host, sample: &mut Sample<'a>, rng: &mut Rng) -> bool {
        sample.evaluated += 1;
        let fit = self.check(host).and_then(|()| match self.seeker.find(host) {
            Ok(_) => {
                let fit = Fit::find(host, self.group, &self.lane, rng);
                Ok(fit.inspect_err(|_| sample.full.push(host)))
            }
            Err(Lack::Room(pool)) => Ok(Err(Shortage::Other(pool))),
            Err(Lack::Unsuitable(cause)) => Err(Cow::Owned(cause)),
        });
        match fit {
            Err(rule) => *sample.filtered.entry(rule).or_default() += 1,
            Ok(Err(shortage)) => *sample.exhausted.entry(shortage).or_default() += 1,
            Ok(Ok(fit)) => {
                sample.fits.push(fit);
                return true;
            }
        }
        false
    }

    /// An error says what rules the node out, whatever room and volumes it has.
    fn check(&self, host: &Host) -> Result<(), Cow<'a, str>> {
        if self.snapshot.fleet.unheard.contains(&host.id()) {
            return Err("node has not reported since the restore".into());
        }
        if let Some((home, volume)) = self.tether.as_ref().filter(|(home, _)| *home != host.id()) {
            return Err(format!("its data is in {volume} on node {}", home.short()).into());
        }
        self.rules.filter(self.snapshot, host)?;
        Ok(self.rules.keeps_apart(self.snapshot, &host.node.info, self.leaving())?)
    }

    /// The least harmful ways to make room by preemption, if the job may.
    fn clear(&self, full: &[&Host], rng: &mut Rng) -> Vec<Clearing<'_>> {
        let Self { snapshot, job, group, .. } = *self;
        if !snapshot.fleet.config.preemption.is_open_to(job.spec.kind) {
            return Vec::new();
        }
        let preemptor = Preemptor { snapshot, job, group, lane: &self.lane };
        let cleared = full.iter().filter_map(|host| preemptor.clear(host, rng));
        least_harmful(cleared.take(PREFERENCE_SAMPLE).collect())
    }

    fn leaving(&self) -> Option<&'a NodeInfo> {
        self.home.map(|host| &*host.node.info)
    }
}

fn least_harmful(mut clearings: Vec<Clearing>) -> Vec<Clearing> {
    let least = clearings.iter().map(Clearing::harm).min();
    clearings.retain(|clearing| Some(clearing.harm()) == least);
    clearings
}

fn failed_on(previous: &Allocation) -> BTreeSet<NodeId> {
    let last = (previous.status.phase == Phase::Failed).then_some(previous.node);
    previous.reschedules.iter().map(|earlier| earlier.node).chain(last).collect()
}

/// A long-lived service is worth a wider look than a batch instance.
fn sample_size(job: &Job, metrics: &PlacementMetrics) -> usize {
    let nodes = metrics.nodes_available.values().sum::<u32>();
    let wide = nodes.next_power_of_two().ilog2() as usize;
    if job.spec.kind.runs_to_completion() { MIN_SAMPLE } else { wide.max(MIN_SAMPLE) }
}

/// Counts the ready nodes in the job's pool and datacenters.
fn survey(fleet: &Fleet, job: &Job, rules: &Rules) -> PlacementMetrics {
    let named = job.spec.datacenters.iter().filter(|pattern| !pattern.contains('*'));
    let mut available: BTreeMap<_, u32> = named.map(|datacenter| (datacenter, 0)).collect();
    let mut nodes_in_pool = 0;
    for ((pool, datacenter), nodes) in fleet.ready.iter() {
        if rules.covers_pool(pool) {
            let count = nodes.len() as u32;
            nodes_in_pool += count;
            if rules.covers_datacenter(datacenter) {
                *available.entry(datacenter).or_default() += count;
            }
        }
    }
    PlacementMetrics { nodes_in_pool, nodes_available: abridge(available), ..Default::default() }
}

fn abridge(counts: BTreeMap<impl Display, u32>) -> SmallMap<String, u32> {
    let mut abridged = SmallMap::default();
    for (cause, count) in counts {
        let mut text =
            if abridged.len() < MAX_CAUSES { cause.to_string() } else { "others".into() };
        text.truncate(text.floor_char_boundary(MAX_CAUSE_BYTES));
        *abridged.get_or_insert_with(text, || 0) += count;
    }
    abridged
}
