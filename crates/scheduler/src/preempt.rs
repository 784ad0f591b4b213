//! Which allocations of lower priority would have to go, for a group to fit on a node.

use fastrand::Rng;
use model::{Allocation, Group, Job};

use crate::fit::{Fit, demand};
use crate::lane::Lane;
use crate::{Amounts, Host, Sign, Snapshot};

/// Jobs that are closer in priority than this leave each other alone, so that nothing cascades.
const PRIORITY_GAP: u32 = 10;
/// The winner's record lists them all.
const MAX_VICTIMS: usize = 256;

/// A node as it would be without some of its allocations.
pub(crate) struct Clearing<'a> {
    pub host: Host,
    /// In the order in which they were chosen.
    pub victims: Vec<Victim<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Victim<'a> {
    pub alloc: &'a Allocation,
    priority: u32,
}

impl Clearing<'_> {
    /// The highest priority that it would stop, and then how many allocations.
    pub fn harm(&self) -> (u32, usize) {
        let stopped = self.victims.iter().filter(|victim| victim.alloc.is_wanted());
        (stopped.clone().map(|victim| victim.priority).max().unwrap_or(0), stopped.count())
    }
}

pub(crate) struct Preemptor<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub job: &'a Job,
    pub group: &'a Group,
    pub lane: &'a Lane<'a>,
}

impl<'a> Preemptor<'a> {
    /// `None` if the group would not fit even with all that it may preempt gone.
    pub fn clear(&self, host: &Host, rng: &mut Rng) -> Option<Clearing<'a>> {
        let holders = host.holders().filter_map(|id| self.snapshot.allocations.get(&id));
        let holders = Vec::from_iter(holders.map(|alloc| &**alloc));
        let count = |host: &mut Host, alloc: &Allocation, sign| {
            let is_mate = |it: &&Allocation| {
                (it.slot.index, it.grant.lineage) == (alloc.slot.index, alloc.grant.lineage)
                    && (it.id != alloc.id && it.slot == alloc.slot && host.has_holder(it.id))
            };
            let mates = Vec::from_iter(holders.iter().copied().filter(is_mate));
            host.count_allocation(alloc, mates, sign);
        };
        let candidates = self.candidates(host, &holders);
        let mut fits = |host: &Host| Fit::find(host, self.group, self.lane, rng).is_ok();
        let (mut host, mut victims) = (host.clone(), Vec::new());
        let mut candidates = candidates.into_iter();
        while !fits(&host) {
            let victim = candidates.next()?;
            count(&mut host, victim.alloc, Sign::Minus);
            victims.push(victim);
        }
        // A later choice may have made an earlier one needless.
        for at in (0..victims.len()).rev() {
            count(&mut host, victims[at].alloc, Sign::Plus);
            if fits(&host) {
                victims.remove(at);
            } else {
                count(&mut host, victims[at].alloc, Sign::Minus);
            }
        }
        (victims.len() <= MAX_VICTIMS).then_some(Clearing { host, victims })
    }

    /// Those that are stopping anyway, then the lowest priority, then the nearest to what is lacking.
    fn candidates(&self, host: &Host, holders: &[&'a Allocation]) -> Vec<Victim<'a>> {
        let (need, _) = demand(self.group, host.node.info.capacity.core_mhz);
        let lack = host.used + need - host.available;
        let mut candidates = Vec::from_iter(holders.iter().filter_map(|it| self.as_victim(it)));
        candidates.sort_by_cached_key(|&Victim { alloc, priority }| {
            (alloc.is_wanted(), priority, misfit(Amounts::of(&alloc.grant), lack), &alloc.slot)
        });
        candidates
    }

    /// A storage plugin is never one: it could come to be needed between its choice and its stop.
    fn as_victim(&self, alloc: &'a Allocation) -> Option<Victim<'a>> {
        let spec = &self.snapshot.versions.version(alloc.job_index)?.spec;
        let is_plugin = spec.group(&alloc.slot.group)?.tasks.iter().any(|it| it.plugin.is_some());
        let is_far_below = spec.priority.saturating_add(PRIORITY_GAP) <= self.job.spec.priority;
        (is_far_below && !is_plugin && spec.key != self.job.spec.key)
            .then_some(Victim { alloc, priority: spec.priority })
    }
}

/// How far what an allocation holds is from what is lacking, in thousandths of that.
fn misfit(held: Amounts, lack: Amounts) -> u64 {
    let parts = [
        (held.cpu_mhz, lack.cpu_mhz),
        (held.memory_mb, lack.memory_mb),
        (held.disk_mb, lack.disk_mb),
    ];
    let part =
        |(held, lack): (u64, u64)| held.abs_diff(lack).saturating_mul(1000).checked_div(lack);
    parts.into_iter().filter_map(part).fold(0, u64::saturating_add)
}
