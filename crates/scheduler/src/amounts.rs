//! The resources that come by quantity.

use std::ops::{Add, Sub};

use model::{Grant, NodeInfo};

use crate::Sign;

/// Its order is only for use as a key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amounts {
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    pub disk_mb: u64,
}

impl Amounts {
    pub(crate) fn of(grant: &Grant) -> Self {
        let disk_mb = grant.disk_mb.into();
        Self { cpu_mhz: grant.cpu_mhz(), memory_mb: grant.memory_mb(), disk_mb }
    }

    /// What a node has for allocations.
    pub(crate) fn on_offer(node: &NodeInfo) -> Self {
        let (all, reserved) = (&node.capacity, &node.reserved);
        let cores_worth = reserved.cores.len() as u64 * u64::from(all.core_mhz);
        Self {
            cpu_mhz: all.cpu_mhz.saturating_sub(reserved.cpu_mhz.max(cores_worth)),
            memory_mb: all.memory_mb.saturating_sub(reserved.memory_mb),
            disk_mb: all.disk_mb.saturating_sub(reserved.disk_mb),
        }
    }

    /// The most of each resource that any of them has.
    pub(crate) fn peak_of(grants: &[&Grant]) -> Self {
        grants.iter().fold(Self::default(), |peak, grant| peak.zip(Self::of(grant), u64::max))
    }

    /// The less of each resource.
    pub(crate) fn least(self, other: Self) -> Self {
        self.zip(other, u64::min)
    }

    pub(crate) fn is_within(self, limit: Self) -> bool {
        self.least(limit) == self
    }

    pub(crate) fn signed(self, other: Self, sign: Sign) -> Self {
        match sign {
            Sign::Plus => self + other,
            Sign::Minus => self - other,
        }
    }

    fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cpu_mhz: combine(self.cpu_mhz, other.cpu_mhz),
            memory_mb: combine(self.memory_mb, other.memory_mb),
            disk_mb: combine(self.disk_mb, other.disk_mb),
        }
    }
}

impl Add for Amounts {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

/// Stops at zero, as a node may reserve more than it has.
impl Sub for Amounts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}
