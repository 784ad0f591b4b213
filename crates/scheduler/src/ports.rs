//! Which addresses and numbers a group's ports get on a node.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use fastrand::Rng;
use model::{Grant, HostNetwork, NodeInfo, PortRequest};

use crate::Host;
use crate::fit::Shortage;

/// The address that a port asks for. An error is Nomad's text for why the node has none.
pub(crate) fn address(node: &NodeInfo, request: &PortRequest) -> Result<IpAddr, String> {
    let (asked, label) = (request.host_network.as_deref(), &request.label);
    let asked = asked.unwrap_or(HostNetwork::DEFAULT);
    let Some(name) = node.interpolate(asked) else {
        return Err(format!("invalid host network {asked:?} template for port {label:?}"));
    };
    match node.networks.host_networks.get(&name) {
        Some(network) => Ok(network.address),
        None if name == HostNetwork::DEFAULT => Ok(node.capacity.address),
        None => Err(format!("missing host network {name:?} for port {label:?}")),
    }
}

/// An address and a number for each request, in order. What only `own` have counts as free.
pub(crate) fn choose<'g>(
    host: &Host,
    requests: &'g [PortRequest],
    own: &[&Grant],
    rng: &mut Rng,
) -> Result<Vec<SocketAddr>, Shortage<'g>> {
    if requests.is_empty() {
        return Ok(Vec::new());
    }
    let node = &host.node.info;
    // From a random start, so that a port is not handed out again as soon as it is given back.
    let range = &node.capacity.dynamic_ports;
    let next = if range.is_empty() { *range.start() } else { rng.u16(range.clone()) };
    let mut chooser = Chooser { host, own, taken: BTreeSet::new(), next };

    let mut order: Vec<_> = requests.iter().enumerate().collect();
    order.sort_by_key(|(_, request)| request.fixed.is_none());
    let mut chosen = vec![SocketAddr::new(node.capacity.address, 0); requests.len()];
    for (index, request) in order {
        let address = address(node, request).map_err(Shortage::Other)?;
        let number = match request.fixed {
            Some(number) if chooser.is_free(address, number) => number,
            Some(number) => return Err(Shortage::Port { label: &request.label, number }),
            None => chooser.dynamic(address).ok_or(Shortage::DynamicPorts)?,
        };
        chooser.taken.insert((number, address));
        chosen[index] = SocketAddr::new(address, number);
    }
    Ok(chosen)
}

struct Chooser<'a> {
    host: &'a Host,
    /// Of the slot's earlier allocations.
    own: &'a [&'a Grant],
    /// By the group's other ports.
    taken: BTreeSet<(u16, IpAddr)>,
    next: u16,
}

impl Chooser<'_> {
    /// A number that is free on every address if there is one, as many programs listen on all.
    fn dynamic(&mut self, address: IpAddr) -> Option<u16> {
        let range = &self.host.node.info.capacity.dynamic_ports;
        let free = (self.next..=*range.end())
            .chain(*range.start()..self.next)
            .filter(|number| self.is_free(address, *number));
        let mut free = free.peekable();
        let first = *free.peek()?;
        self.next = free.find(|number| self.in_use(*number).next().is_none()).unwrap_or(first);
        Some(self.next)
    }

    fn is_free(&self, address: IpAddr, number: u16) -> bool {
        let node = &self.host.node.info;
        let reserves =
            |it: &HostNetwork| it.address == address && it.reserved_ports.contains(&number);
        !node.reserved.ports.contains(&number)
            && !node.networks.host_networks.values().any(reserves)
            && self.in_use(number).all(|held| node.keeps_apart(held, address))
    }

    /// The addresses on which a number is in use, other than by the slot's earlier allocations.
    fn in_use(&self, number: u16) -> impl Iterator<Item = IpAddr> {
        let first = (number, IpAddr::from(Ipv4Addr::UNSPECIFIED));
        let is_anothers = |(key, count): &(&(u16, IpAddr), u32)| {
            let own = self.own.iter().flat_map(|grant| &grant.ports);
            *count as usize > own.filter(|own| (own.number, own.address) == **key).count()
        };
        let held = self.host.ports.starting_at(first).take_while(move |(key, _)| key.0 == number);
        let taken = self.taken.range(first..).take_while(move |key| key.0 == number);
        held.filter(is_anothers).map(|(key, _)| key).chain(taken).map(|(_, address)| *address)
    }
}
