//! What an attempt holds on the host, in the order in which each depends on the one before.
//!
//! A resource looks at what has been seen and says what its next step is. It is acquired only once
//! all before it are held, and released only once all after it are proven gone.

mod cgroup;
mod directory;
mod fixtures;
mod process;

use std::sync::Arc;

pub(crate) use cgroup::Kill;
use model::Uptime;

use crate::attempt::Attempt;
use crate::{Action, Seen, Settings, StopTerms, Wait, Work};

const CHAIN: [&dyn Resource; 4] =
    [&directory::Directory, &fixtures::Fixtures, &cgroup::Cgroup, &process::Process];

trait Resource {
    fn acquire(&self, view: &View, work: &Arc<Work>) -> Progress;
    fn release(&self, view: &View, terms: Option<StopTerms>) -> Progress;
}

pub(crate) struct View<'a> {
    pub attempt: &'a Attempt,
    pub seen: &'a Seen,
    pub settings: &'a Settings,
    pub now: Uptime,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Progress {
    Done,
    Do(Action),
    /// The step is the allocation's to take.
    Await(Wait),
    /// The host will say when something changes; plan again at this time if it has not.
    Until(Uptime, Wait),
    /// The host will not say, so look again soon.
    Poll(Wait),
}

pub(crate) fn acquire(view: &View, work: &Arc<Work>) -> Progress {
    first_unfinished(CHAIN.iter().map(|resource| resource.acquire(view, work)))
}

pub(crate) fn release(view: &View, terms: Option<StopTerms>) -> Progress {
    first_unfinished(CHAIN.iter().rev().map(|resource| resource.release(view, terms)))
}

fn first_unfinished(mut chain: impl Iterator<Item = Progress>) -> Progress {
    chain.find(|progress| *progress != Progress::Done).unwrap_or(Progress::Done)
}
