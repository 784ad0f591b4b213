//! Pure: turns a snapshot into placements.
//!
//! The unit of work is one [`Seat`] of one job. A [`Scheduler`] says what the seat needs, and finds
//! a node if it needs one. It reads a [`Fleet`], a [`Depot`], [`Pools`] and a [`Roster`], which its
//! caller keeps up to date, so that neither answer costs more with more allocations or volumes.
//!
//! | Modules | Their job |
//! |---|---|
//! | `fleet`, `roster`, `tally`, `depot`, `stock`, `pools` | The indexes that a snapshot is made of, built from those in `index` |
//! | `decide`, `gate`, `change`, `reschedule`, `reconnect`, `displaced` | What a seat needs, and whether it may have that yet |
//! | `search`, `tour`, `score`, `preempt` | The choice of a node |
//! | `rules`, `condition`, `census`, `needs` | Whether a node suits a group |
//! | `fit`, `amounts`, `demand`, `lane`, `ports` | Whether it has the room |
//! | `volumes`, `draw`, `sharing`, `tether` | Whether the seat can have its volumes there |

mod amounts;
mod census;
mod change;
mod condition;
mod decide;
mod demand;
mod depot;
mod displaced;
mod draw;
mod fit;
mod fleet;
mod gate;
mod index;
mod lane;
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
mod sharing;
mod stock;
mod tally;
mod tether;
mod tour;
mod volumes;

use std::sync::Arc;

use imbl::OrdMap;
use model::{AllocId, Allocation, Deployment, Index, Job};

pub use amounts::Amounts;
pub use condition::{InvalidCondition, Matcher, check_condition, describe};
pub use decide::Decision;
pub use demand::Demand;
pub use depot::Depot;
pub use displaced::migration_probation;
pub use fleet::{Edition, Fleet, Host};
pub use gate::Gate;
pub use index::{Counts, Sets, Sign, Swap, differing_keys};
pub use pools::Pools;
pub use reconnect::Reunion;
pub use reschedule::{MAX_RESCHEDULE_ATTEMPTS, inherited_history};
pub use roster::{Position, Roster, Seat, is_seated};
use rules::Rules;
pub use rules::has_distinct_property;
pub use search::Choice;
pub use sharing::Use;
pub use stock::Stock;
pub use tally::{Tallies, Tally};
use tether::writes_to;
pub use tether::{LocalVolume, local_volumes};
pub use tour::Among;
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

/// It keeps the compiled rules of the groups that it saw last, so all the snapshots that it is given
/// must be from one history.
#[derive(Default)]
pub struct Scheduler {
    /// The latest first.
    recent: Vec<Rules>,
    recounted: u64,
    /// Set for a job that has just been submitted or evaluated on request. Only then does a system
    /// job that has not changed leave the nodes that have ceased to suit it.
    pub removes_misfits: bool,
}

impl Scheduler {
    /// How often it has looked at a node to count a job's allocations by a property.
    pub fn recounted(&self) -> u64 {
        self.recounted
    }
}
