//! The least that a waiting job could do with, by which most nodes are ruled out at a glance.

use model::{GroupName, PoolName};

use crate::fit::least_demand;
use crate::{Amounts, Host, Snapshot};

/// The default is met by every node.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    /// `None` for any.
    pool: Option<PoolName>,
    amounts: Amounts,
}

impl Demand {
    /// If so, a search may still find that the node does not do.
    pub fn is_met_by(&self, host: &Host) -> bool {
        (self.amounts == Amounts::default() || host.has_room_for(self.amounts))
            && self.pool.as_ref().is_none_or(|pool| *pool == host.node.info.pool)
    }
}

impl Snapshot<'_> {
    /// For a seat of any of these groups that has no room to take over from a predecessor.
    pub fn demand<'g>(&self, groups: impl Iterator<Item = &'g GroupName>) -> Demand {
        let preempts = |kind| self.fleet.config.preemption.is_open_to(kind);
        let Some(spec) = self.job.map(|job| &job.spec).filter(|spec| !preempts(spec.kind)) else {
            return Demand::default();
        };
        let each = groups.map(|name| spec.group(name).map(least_demand).unwrap_or_default());
        Demand {
            pool: Some(spec.node_pool.clone()).filter(|pool| pool.as_str() != PoolName::ALL),
            amounts: each.reduce(Amounts::least).unwrap_or_default(),
        }
    }
}
