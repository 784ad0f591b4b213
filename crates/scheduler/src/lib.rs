//! Pure: turns a snapshot into placements.
//!
//! The unit of work is one [`Seat`] of one job. A [`Scheduler`] says what the seat needs, and finds
//! a node if it needs one. It reads a [`Fleet`], a [`Depot`], [`Pools`] and a [`Roster`], which its
//! caller keeps up to date, so that neither answer costs more with more allocations or volumes.

mod change;
mod condition;
mod counts;
mod decide;
mod depot;
mod difference;
mod displaced;
mod draw;
mod fit;
mod fleet;
mod gate;
mod needs;
mod pools;
mod ports;
mod preempt;
mod reconnect;
mod reschedule;
mod roster;
mod rules;
mod score;
mod search;
mod sets;
mod sharing;
mod stock;
mod tally;
mod tether;
mod volumes;

use std::sync::Arc;

use imbl::OrdMap;
use model::{AllocId, Allocation, Deployment, GroupName, Index, Job, NodeInfo};

pub use condition::{InvalidCondition, Matcher, check_condition, describe};
pub use counts::{Counts, Sign};
pub use decide::Decision;
pub use depot::Depot;
pub use difference::differing_keys;
pub use displaced::migration_probation;
pub use fleet::{Amounts, Fleet, Host};
pub use gate::Gate;
pub use pools::Pools;
pub use reconnect::Reunion;
pub use reschedule::{MAX_RESCHEDULE_ATTEMPTS, inherited_history};
pub use roster::{Position, Roster, Seat};
use rules::Rules;
pub use rules::has_distinct_property;
pub use search::{Among, Choice};
pub use sets::Sets;
pub use sharing::Use;
pub use stock::Stock;
pub use tally::{Tallies, Tally};
use tether::writes_to;
pub use tether::{LocalVolume, local_volumes};
pub use volumes::{Askers, askers, source_name};

/// All that the scheduler knows, about the cluster and one job.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub fleet: &'a Fleet,
    pub depot: &'a Depot,
    pub pools: &'a Pools,
    /// Of all jobs, to look up who holds a volume.
    pub allocations: &'a OrdMap<AllocId, Arc<Allocation>>,
    pub roster: &'a Roster,
    /// The current version. `None` if the job is stopped or purged.
    pub job: Option<&'a Job>,
    /// That of the current version.
    pub deployment: Option<&'a Deployment>,
    /// The first version since the job was last stopped. What older ones did no longer counts.
    pub run_index: Index,
    pub versions: &'a dyn Versions,
}

/// Looks up the version that an allocation runs.
pub trait Versions {
    fn version(&self, index: Index) -> Option<&Arc<Job>>;
}

/// Works on one version of one job, while no node changes.
///
/// It keeps the compiled rules of the group that it last saw, so take seats in their order.
#[derive(Default)]
pub struct Scheduler {
    rules: Option<Rules>,
    removes_misfits: bool,
}

impl Scheduler {
    /// For a job that has just been submitted or evaluated on request. Only then does a system job
    /// that has not changed leave the nodes that have ceased to suit it.
    pub fn on_request() -> Self {
        Self { removes_misfits: true, ..Self::default() }
    }

    /// Must be told of each allocation of the job that becomes wanted, or ceases to be.
    pub fn count(&mut self, group: &GroupName, node: &NodeInfo, sign: Sign) {
        if let Some(rules) = &mut self.rules {
            rules.count(group, node, sign);
        }
    }
}
