//! Ranks the nodes that a group fits on. Each part of a score is between -1 and 1.

use std::collections::BTreeSet;

use model::{Algorithm, Group, NodeId, NodeInfo, NodeScore, Spread};

use crate::Snapshot;
use crate::census::Census;
use crate::fit::Fit;
use crate::rules::Rules;

pub(crate) struct Scorer<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub rules: &'a Rules,
    pub group: &'a Group,
    /// Where the allocation that is being replaced runs.
    pub leaving: Option<&'a NodeInfo>,
    /// Where this instance has failed.
    pub failed_on: &'a BTreeSet<NodeId>,
}

pub(crate) struct Score {
    /// The mean of the parts that apply.
    pub total: f64,
    /// Under Nomad's names.
    parts: [(&'static str, Option<f64>); 5],
}

impl Score {
    fn of(parts: [(&'static str, Option<f64>); 5]) -> Self {
        let applying = parts.iter().filter_map(|(_, part)| *part);
        Self { total: applying.clone().sum::<f64>() / applying.count() as f64, parts }
    }

    pub fn record(&self, node: NodeId) -> NodeScore {
        // Short decimals read back from JSON exactly.
        let round = |score: f64| (score * 1000.0).round() / 1000.0;
        let parts = self.parts.iter().filter_map(|&(name, part)| Some((name.into(), round(part?))));
        NodeScore { node, total: round(self.total), parts: parts.collect() }
    }
}

impl Scorer<'_> {
    /// One score for each fit, in order.
    pub fn score(&self, fits: &[Fit]) -> Vec<Score> {
        let least_used = |(_, census): &(Spread, Census)| {
            let counts = fits.iter().filter_map(|fit| census.at(&fit.host.node.info, self.leaving));
            counts.map(|(_, count)| count).min().unwrap_or(0)
        };
        let least_used: Vec<_> = self.rules.spreads.iter().map(least_used).collect();
        let score = |fit: &Fit| {
            let (id, node) = (fit.host.id(), &fit.host.node.info);
            Score::of([
                ("binpack", Some(self.packing(fit))),
                ("job-anti-affinity", self.crowding(id)),
                ("node-reschedule-penalty", self.failed_on.contains(&id).then_some(-1.0)),
                ("node-affinity", self.affinity(node)),
                ("allocation-spread", self.spread(node, &least_used)),
            ])
        };
        fits.iter().map(score).collect()
    }

    fn packing(&self, fit: &Fit) -> f64 {
        match self.snapshot.fleet.config.algorithm {
            Algorithm::Binpack => fullness(fit),
            Algorithm::Spread => 1.0 - fullness(fit),
        }
    }

    fn crowding(&self, node: NodeId) -> Option<f64> {
        let siblings = self.rules.siblings(self.snapshot, node, self.leaving);
        let share = f64::from(siblings + 1) / f64::from(self.group.count.max(1));
        (siblings > 0).then_some(-share.min(1.0))
    }

    fn affinity(&self, node: &NodeInfo) -> Option<f64> {
        weighted_mean(self.rules.affinities.iter().map(|(matcher, weight)| {
            let matched = if matcher.matches(node) { weight.signum() } else { 0 };
            (f64::from(matched), weight.unsigned_abs())
        }))
    }

    fn spread(&self, node: &NodeInfo, least_used: &[u32]) -> Option<f64> {
        weighted_mean(self.rules.spreads.iter().zip(least_used).map(|((spread, census), least)| {
            let score = match census.at(node, self.leaving) {
                None => -1.0,
                Some((_, used)) if spread.targets.is_empty() && used == *least => 1.0,
                Some(_) if spread.targets.is_empty() => -1.0,
                Some((value, used)) => self.shortfall(spread, census, &value, used),
            };
            (score, spread.weight)
        }))
    }

    /// Above a half while `value` is short of its target, and -1 once it has reached it.
    fn shortfall(&self, spread: &Spread, census: &Census, value: &str, used: u32) -> f64 {
        let percent_of = |value: &str| {
            let target = spread.targets.iter().find(|target| target.value == value);
            target.map(|target| u32::from(target.percent))
        };
        // The values that no target names share one: `*`, or else what is left of 100 percent.
        let (percent, used) = percent_of(value).map_or_else(
            || {
                let named = spread.targets.iter().map(|target| u32::from(target.percent)).sum();
                let unnamed = census.iter().filter(|(value, _)| percent_of(value).is_none());
                let percent = percent_of("*").unwrap_or(100u32.saturating_sub(named));
                (percent, unnamed.map(|(_, count)| count).sum())
            },
            |percent| (percent, used),
        );
        let (wanted, used) =
            (f64::from(percent) * f64::from(self.group.count) / 100.0, f64::from(used));
        if used < wanted { 1.0 - used / wanted / 2.0 } else { -1.0 }
    }
}

/// 0 for an empty node and 1 for a full one. It is exponential in what is left of each resource, so
/// a node that would have much of one left over scores low, however full the other.
fn fullness(fit: &Fit) -> f64 {
    let slack = |used: u64, all: u64| 10f64.powf(1.0 - used as f64 / all.max(1) as f64);
    let cpu = slack(fit.used.cpu_mhz, fit.host.available.cpu_mhz);
    let memory = slack(fit.used.memory_mb, fit.host.available.memory_mb);
    (20.0 - cpu - memory) / 18.0
}

/// `None` if there is nothing to average.
fn weighted_mean(scores: impl Iterator<Item = (f64, u8)>) -> Option<f64> {
    let weighted = scores.map(|(score, weight)| (score, f64::from(weight.max(1))));
    let (sum, weights) = weighted.fold((0.0, 0.0), |(sum, weights), (score, weight)| {
        (sum + score * weight, weights + weight)
    });
    (weights > 0.0).then(|| sum / weights)
}
