//! Finds a node for a seat: takes a small sample of those that it fits on, and picks the best.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use fastrand::Rng;
use model::{
    AllocId, Allocation, DiskCarry, Grant, Job, NodeId, NodeInfo, Phase, PlacementMetrics,
    PluginId, SmallMap, VolumeLabel,
};

use crate::fit::{Fit, Shortage};
use crate::preempt::{Clearing, Preemptor};
use crate::rules::Rules;
use crate::score::Scorer;
use crate::volumes::{Found, Lack, Seeker};
use crate::{Fleet, Host, LocalVolume, Scheduler, Seat, Snapshot};

/// Affinities and spreads need a real choice. Nomad stops at the same number.
const PREFERENCE_SAMPLE: usize = 100;
/// The better of two random nodes is already far better than one.
const MIN_SAMPLE: usize = 2;
/// Every allocation keeps its metrics, so the runners-up are kept only where a preference is in play.
const SCORES_KEPT_WITH_PREFERENCES: usize = 3;
/// These two keep metrics small, whatever jobs and nodes are called.
const MAX_CAUSES: usize = 16;
const MAX_CAUSE_BYTES: usize = 256;

#[derive(Debug, Clone, Copy)]
pub enum Among<'a> {
    AllNodes,
    Only(&'a BTreeSet<NodeId>),
}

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
        let previous = snapshot.predecessor(seat).map(|alloc| &**alloc);
        let home = previous.filter(|alloc| alloc.is_wanted());
        let home = home.and_then(|alloc| snapshot.fleet.host(alloc.node));
        let leaving = home.map(|host| &*host.node.info);
        let failed_on = previous.map(failed_on).unwrap_or_default();
        let slot = seat.slot(&job.spec.key);
        let is_bound = job.spec.kind.runs_on_every_node();
        let lane = (slot.clone(), snapshot.lineage(seat));
        let seeker = Seeker { snapshot, group, slot: &slot, lineage: lane.1, is_bound };

        let tether = snapshot.tether(seat);
        // A sticky disk's files are there, which counts for more than any score.
        let sticks_to = previous.filter(|_| group.disk_carry != DiskCarry::Nowhere);
        let sticks_to = sticks_to.and_then(|alloc| snapshot.fleet.host(alloc.node));

        let mut metrics = survey(snapshot.fleet, job, rules);
        let has_preferences = !(rules.affinities.is_empty() && rules.spreads.is_empty());
        let mut to_find =
            if has_preferences { PREFERENCE_SAMPLE } else { sample_size(job, &metrics) };
        let (mut fits, mut filtered, mut exhausted) =
            (Vec::new(), BTreeMap::new(), BTreeMap::new());
        let mut full = Vec::new();
        let hosts = tour(snapshot.fleet, among, sticks_to.or(home), rng);
        for host in hosts.filter(|host| rules.is_candidate(host)) {
            metrics.nodes_evaluated += 1;
            let apart =
                |()| rules.keeps_apart(snapshot, &host.node.info, leaving).map_err(Cow::from);
            let suits = check_standing(snapshot.fleet, host, tether.as_ref())
                .and_then(|()| rules.filter(snapshot, host))
                .and_then(apart);
            let fit = suits.and_then(|()| match seeker.find(host) {
                Ok(_) => Ok(Fit::find(host, group, &lane, rng).inspect_err(|_| full.push(host))),
                Err(Lack::Room(pool)) => Ok(Err(Shortage::Other(pool))),
                Err(Lack::Unsuitable(cause)) => Err(Cow::Owned(cause)),
            });
            match fit {
                Err(rule) => *filtered.entry(rule).or_default() += 1,
                Ok(Err(shortage)) => *exhausted.entry(shortage).or_default() += 1,
                Ok(Ok(fit)) if sticks_to.is_some_and(|it| it.id() == host.id()) => {
                    fits.push(fit);
                    break;
                }
                Ok(Ok(fit)) => {
                    fits.push(fit);
                    to_find -= usize::from(!failed_on.contains(&host.id()));
                }
            }
            if to_find == 0 {
                break;
            }
        }
        (metrics.filtered, metrics.exhausted) = (abridge(filtered), abridge(exhausted));

        let mut clearings = Vec::new();
        if fits.is_empty() && snapshot.fleet.config.preemption.is_open_to(job.spec.kind) {
            let preemptor = Preemptor { snapshot, job, group, lane: &lane };
            let cleared = full.iter().filter_map(|host| preemptor.clear(host, rng));
            clearings = least_harmful(cleared.take(PREFERENCE_SAMPLE).collect());
        }
        fits.extend(clearings.iter().filter_map(|it| Fit::find(&it.host, group, &lane, rng).ok()));

        let scores = Scorer { snapshot, rules, group, leaving, failed_on: &failed_on }.score(&fits);
        let mut ranked: Vec<_> = fits.iter().zip(scores).collect();
        ranked.sort_by(|(_, left), (_, right)| right.total().total_cmp(&left.total()));
        let Some(&(best, _)) = ranked.first() else { return Err(metrics) };
        ranked.truncate(if has_preferences { SCORES_KEPT_WITH_PREFERENCES } else { 1 });
        metrics.scores = ranked.iter().map(|(fit, score)| score.record(fit.host.id())).collect();

        let Found { grants, draws } = seeker.find(best.host).unwrap_or_default();
        let grant = best.grant(group, grants);
        rules.last_grant.take_if(|last| **last != grant);
        let grant = rules.last_grant.get_or_insert_with(|| Arc::new(grant)).clone();
        let clearing = clearings.iter().find(|it| it.host.id() == best.host.id());
        let victims = clearing.iter().flat_map(|it| &it.victims).map(|it| it.alloc.id).collect();
        Ok(Choice { node: best.host.node.info.clone(), grant, draws, victims, metrics })
    }
}

/// What rules a node out whatever the job asks for.
fn check_standing(
    fleet: &Fleet,
    host: &Host,
    tether: Option<&(NodeId, LocalVolume)>,
) -> Result<(), Cow<'static, str>> {
    if fleet.unheard.contains(&host.id()) {
        return Err("node has not reported since the restore".into());
    }
    tether.filter(|(home, _)| *home != host.id()).map_or(Ok(()), |(home, volume)| {
        Err(format!("its data is in {volume} on node {}", home.short()).into())
    })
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
    for ((pool, datacenter), count) in fleet.ready.iter() {
        if rules.covers_pool(pool) {
            nodes_in_pool += count;
            if rules.covers_datacenter(datacenter) {
                *available.entry(datacenter).or_default() += count;
            }
        }
    }
    PlacementMetrics { nodes_in_pool, nodes_available: abridge(available), ..Default::default() }
}

/// Each node once: `home` first, and then round the others from a random one.
fn tour<'a>(
    fleet: &'a Fleet,
    among: Among<'a>,
    home: Option<&'a Host>,
    rng: &mut Rng,
) -> impl Iterator<Item = &'a Host> + use<'a> {
    let mut between = |first: Option<NodeId>, last: Option<NodeId>| match first.zip(last) {
        Some((first, last)) => NodeId::from_u128(rng.u128(first.as_u128()..=last.as_u128())),
        None => NodeId::MIN,
    };
    let hosts: Box<dyn Iterator<Item = &Host>> = match among {
        Among::AllNodes => {
            let (first, last) = (fleet.hosts(..).next(), fleet.hosts(..).next_back());
            let start = between(first.map(Host::id), last.map(Host::id));
            Box::new(fleet.hosts(start..).chain(fleet.hosts(..start)))
        }
        Among::Only(ids) => {
            let start = between(ids.first().copied(), ids.last().copied());
            Box::new(ids.range(start..).chain(ids.range(..start)).filter_map(|id| fleet.host(*id)))
        }
    };
    let home = home.filter(|home| match among {
        Among::AllNodes => true,
        Among::Only(ids) => ids.contains(&home.id()),
    });
    home.into_iter().chain(hosts.filter(move |host| home.is_none_or(|home| home.id() != host.id())))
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
