//! What a seed picks before its run begins: the jobs, the volumes, and the kinds of fault.

use fastrand::Rng;
use model::{JobSpec, VolumeSpec};

use crate::clock::one_in;
use crate::faults::{Fault, Mix};
use crate::workload;

/// One seed in this many has storage pools.
const POOLS_EVERY: u64 = 10;
/// One seed in this many has containers and networks.
const CONTAINERS_EVERY: u64 = 3;
/// One seed in this many has `disconnect` blocks, and leaders that are deposed.
const LEASES_EVERY: u64 = 20;
/// One seed in this many has a snapshot restored. A fifth of those have leases, and a fifth pools.
const RESTORES_EVERY: u64 = 8;
/// One seed in this many has deployments, services, drains and holds.
const MAINTENANCE_EVERY: u64 = 7;
/// One seed in this many has hosts that are shut down in order.
const SHUTDOWNS_EVERY: u64 = 11;

/// Which kinds of fault a run has. Its jobs and volumes are the same with either.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Faults {
    /// Those that its seed picks.
    Mixed,
    /// All that have anything to strike.
    Every,
}

pub(crate) struct Scenario {
    pub jobs: Vec<JobSpec>,
    pub volumes: Vec<VolumeSpec>,
    pub faults: Mix,
    pub nodes: usize,
    pub has_pools: bool,
    pub has_leases: bool,
    pub has_restore: bool,
    pub has_maintenance: bool,
    /// Its hosts have few faults, and its tasks do not fail.
    pub is_calm: bool,
}

impl Scenario {
    pub fn new(seed: u64, choice: Faults, rng: &mut Rng) -> Self {
        let has_pools = seed % POOLS_EVERY == POOLS_EVERY - 1;
        let has_containers = seed % CONTAINERS_EVERY == CONTAINERS_EVERY - 1;
        let has_leases = seed % LEASES_EVERY == 1;
        let has_restore = seed % RESTORES_EVERY == 5;
        let has_maintenance = seed % MAINTENANCE_EVERY == 1;
        let is_large = has_leases || has_restore || has_maintenance;

        let names = ["a", "b", "c"].into_iter().take(rng.usize(1..=3));
        let mut jobs: Vec<_> = names.map(|name| workload::random_job(name, rng)).collect();
        let (mut faults, volumes) = match one_in(rng, if is_large { 2 } else { 4 }) {
            _ if has_pools => (Mix::random(rng), workload::add_pool_volumes(&mut jobs, rng)),
            true => (Mix::random(rng), workload::add_volumes(&mut jobs, rng)),
            false => (Mix::random(rng).without_storage(), Vec::new()),
        };
        if has_containers {
            workload::add_containers(&mut jobs, rng);
            faults.add_those_of_containers(rng);
        }
        if has_leases {
            workload::add_leases(&mut jobs, &volumes, rng);
            faults.add_those_of_leases(rng);
        }
        if has_maintenance {
            workload::add_rollouts(&mut jobs, rng);
        }
        // Amid every fault, little that a snapshot lacks lives to see its restore, and few
        // allocations live to be healthy.
        let is_calm = (has_restore || has_maintenance) && rng.bool() && choice == Faults::Mixed;
        if is_calm {
            faults.spare_the_hosts();
        }
        if has_restore {
            faults.add(Fault::Partition);
        }
        if seed % SHUTDOWNS_EVERY == 6 {
            faults.add(Fault::Shutdown);
        }
        if choice == Faults::Every {
            faults = Mix::every(!volumes.is_empty(), has_containers);
        }
        let nodes = rng.usize(if is_large { 2..=3 } else { 1..=2 });
        Self {
            jobs,
            volumes,
            faults,
            nodes,
            has_pools,
            has_leases,
            has_restore,
            has_maintenance,
            is_calm,
        }
    }
}
