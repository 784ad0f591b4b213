//! The order in which a search comes to nodes: round them all, from a random one.

use std::collections::BTreeSet;
use std::iter;

use fastrand::Rng;
use imbl::OrdSet;
use model::NodeId;

use crate::rules::Rules;
use crate::{Fleet, Host};

/// Looking a node up by its id costs about as much as passing over this many.
const LOOKUP_COST: usize = 4;

#[derive(Debug, Clone, Copy)]
pub enum Among<'a> {
    AllNodes,
    Only(&'a BTreeSet<NodeId>),
}

pub(crate) struct Tour<'a> {
    fleet: &'a Fleet,
    among: Among<'a>,
    /// The ready nodes of each of the job's pools and datacenters, if they are few in the fleet.
    sites: Option<Vec<&'a OrdSet<NodeId>>>,
    /// Every ready node is then a candidate, and its pool and datacenter need not be read.
    pub covers_every_site: bool,
    home: Option<&'a Host>,
    start: NodeId,
}

impl<'a> Tour<'a> {
    /// `home` comes first, if it is among them.
    pub fn new(
        fleet: &'a Fleet,
        rules: &Rules,
        among: Among<'a>,
        home: Option<&'a Host>,
        rng: &mut Rng,
    ) -> Self {
        let is_covered = |(pool, datacenter): &(_, String)| {
            rules.covers_pool(pool) && rules.covers_datacenter(datacenter)
        };
        let sites = fleet.ready.iter().filter(|(site, _)| is_covered(site));
        let sites = Vec::from_iter(sites.map(|(_, nodes)| nodes));
        let (first, last, home) = match among {
            Among::AllNodes => {
                let first = sites.iter().filter_map(|nodes| nodes.get_min()).min();
                (first, sites.iter().filter_map(|nodes| nodes.get_max()).max(), home)
            }
            Among::Only(ids) => (ids.first(), ids.last(), home.filter(|it| ids.contains(&it.id()))),
        };
        let start = first.zip(last).map_or(NodeId::MIN, |(first, last)| {
            NodeId::from_u128(rng.u128(first.as_u128()..=last.as_u128()))
        });
        let are_few = sites.iter().map(|it| it.len()).sum::<usize>() * LOOKUP_COST < fleet.size();
        let covers_every_site = sites.len() == fleet.ready.iter().count();
        Self { fleet, among, sites: are_few.then_some(sites), covers_every_site, home, start }
    }

    /// Each once. Some may be no candidates.
    pub fn hosts(&self) -> impl Iterator<Item = &'a Host> + '_ {
        let Self { fleet, home, start, .. } = *self;
        let host = move |id: &NodeId| fleet.host(*id);
        let round: Box<dyn Iterator<Item = &'a Host>> = match (self.among, &self.sites) {
            (Among::Only(ids), _) => {
                Box::new(ids.range(start..).chain(ids.range(..start)).filter_map(host))
            }
            (Among::AllNodes, Some(sites)) => {
                let onward = merge(sites.iter().map(move |nodes| nodes.range(start..)));
                let before = merge(sites.iter().map(move |nodes| nodes.range(..start)));
                Box::new(onward.chain(before).filter_map(host))
            }
            (Among::AllNodes, None) => Box::new(fleet.hosts(start..).chain(fleet.hosts(..start))),
        };
        home.into_iter().chain(round.filter(move |it| home.is_none_or(|home| home.id() != it.id())))
    }
}

/// Of sequences that are each in order.
fn merge<'a, I>(sequences: impl Iterator<Item = I>) -> impl Iterator<Item = &'a NodeId>
where
    I: Iterator<Item = &'a NodeId>,
{
    let mut sequences = Vec::from_iter(sequences.map(Iterator::peekable));
    iter::from_fn(move || {
        let heads = sequences.iter_mut().filter_map(|it| Some((*it.peek()?, it)));
        heads.min_by_key(|(head, _)| *head)?.1.next()
    })
}
