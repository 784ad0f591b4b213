//! One allocation's hold on one volume, and what that allocation needs of it.

use std::sync::Arc;

use model::protocol::{MountTerms, Permit};
use model::{ClaimStatus, Lease};

use super::backoff::Backoff;
use super::tally::Tally;
use super::{Level, Tag, VolumeWait};

#[derive(Debug)]
pub(super) struct Claim {
    pub tag: Tag,
    pub level: Level,
    pub tally: Tally,
    /// `None` unless the server has listed it in this session.
    pub permit: Option<Permit>,
    pub lease: Option<Lease>,
    /// Of a named volume, for which the node needs no permit.
    pub own_terms: Option<Arc<MountTerms>>,
    pub user: User,
    /// It has been seen mounted since a task last came to need it.
    pub is_checked: bool,
    /// The ledger has its debt, or has been asked to.
    pub is_owed: bool,
    /// Apart, so that taking it down between two tries does not cut the pause short.
    pub publishing: Backoff,
    pub unpublishing: Backoff,
    pub wait: Option<VolumeWait>,
    /// It leaves nothing on the node that the server does not know of through another claim.
    pub is_released: bool,
    /// The latest that the server has been told in this session, or is about to be.
    pub told: Option<ClaimStatus>,
}

/// What an allocation is to one of its claims.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct User {
    pub need: Need,
    pub presence: Presence,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Need {
    /// A task is about to start.
    Mount,
    /// Whatever there is stays.
    #[default]
    Keep,
    /// No task will start again, or none before a reboot. The server keeps the claim.
    Release,
    /// The server knows that too, or never knew the allocation.
    Nothing,
}

/// The processes that may have the volume in their mount namespaces.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Presence {
    /// Proven gone, with no launch that could still happen.
    Gone,
    #[default]
    Possible,
    Running,
}

impl Claim {
    pub fn new(tag: Tag) -> Self {
        Self {
            tag,
            level: Level::Down,
            tally: Tally::Uncounted,
            permit: None,
            lease: None,
            own_terms: None,
            user: User::default(),
            is_checked: false,
            is_owed: false,
            publishing: Backoff::default(),
            unpublishing: Backoff::default(),
            wait: Some(VolumeWait::Server),
            is_released: false,
            told: None,
        }
    }

    /// Takes a level that no call of this agent has led to.
    pub fn find_at(&mut self, level: Level) {
        if self.level != level {
            (self.level, self.tally) = (level, Tally::of(level));
        }
    }

    pub fn terms(&self) -> Option<&Arc<MountTerms>> {
        match &self.permit {
            Some(Permit::Granted(terms)) => Some(terms),
            _ => self.own_terms.as_ref(),
        }
    }

    pub fn is_unleased(&self) -> bool {
        self.lease.is_none() && matches!(self.permit, Some(Permit::Granted(_)))
    }

    pub fn is_over(&self) -> bool {
        matches!(self.user.need, Need::Release | Need::Nothing)
    }

    pub fn is_ready(&self) -> bool {
        self.level == Level::Up && self.is_checked
    }

    /// A running task proves that no undoing has begun, whatever has become of its mark or mount.
    pub fn must_fall(&self) -> bool {
        match self.level {
            Level::Down => false,
            _ if self.is_over() => true,
            level => level == Level::Falling && self.user.presence != Presence::Running,
        }
    }
}
