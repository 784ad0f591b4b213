//! Chooses the interface and the address that tasks' ports are on.

use std::io;
use std::net::IpAddr;

use super::{Error, read_optional};

const LOOPBACK: &str = "lo";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostAddress {
    pub interface: String,
    pub ip: IpAddr,
    pub has_default_route: bool,
}

/// All but link-local ones, best first: by their interface's default route, then IPv4 before IPv6,
/// then as the kernel lists them, which puts an interface's primary address first.
pub fn host_addresses() -> io::Result<Vec<HostAddress>> {
    let (routes, routes_v6) =
        (read_optional("/proc/net/route"), read_optional("/proc/net/ipv6_route"));
    // Loopback has an IPv6 default route on most hosts, which only rejects.
    let defaults: Vec<_> =
        default_interfaces(&routes, &routes_v6).filter(|name| *name != LOOPBACK).collect();
    let rank = |name: &str| defaults.iter().position(|default| *default == name);
    let mut found = if_addrs::get_if_addrs()?;
    found.retain(|address| !address.is_link_local());
    found.sort_by_key(|it| (rank(&it.name).unwrap_or(usize::MAX), it.ip().is_ipv6()));
    let describe = |found: if_addrs::Interface| HostAddress {
        ip: found.ip(),
        has_default_route: rank(&found.name).is_some(),
        interface: found.name,
    };
    Ok(found.into_iter().map(describe).collect())
}

/// Without a `configured` interface: that of the default route, or loopback on a host with none.
pub(super) fn choose(configured: Option<&str>) -> Result<(String, IpAddr), Error> {
    let addresses = host_addresses().map_err(|source| Error::Host { source })?;
    let named = |name: &str| addresses.iter().find(|address| address.interface == name);
    let found = match configured {
        Some(name) => named(name),
        None => addresses.first().filter(|best| best.has_default_route).or_else(|| named(LOOPBACK)),
    };
    found.map(|address| (address.interface.clone(), address.ip)).ok_or_else(|| {
        let mut usable: Vec<_> = addresses.iter().map(|it| it.interface.clone()).collect();
        usable.sort();
        usable.dedup();
        Error::Interface { name: configured.unwrap_or(LOOPBACK).to_owned(), usable }
    })
}

/// Best first: IPv4 before IPv6, then by metric.
fn default_interfaces<'a>(routes: &'a str, routes_v6: &'a str) -> impl Iterator<Item = &'a str> {
    let columns = |line: &'a str| line.split_whitespace().collect::<Vec<_>>();
    let v4 = routes.lines().filter_map(|line| match columns(line)[..] {
        [name, "00000000", _, _, _, _, metric, "00000000", ..] => {
            Some((4, metric.parse().ok()?, name))
        }
        _ => None,
    });
    let v6 = routes_v6.lines().filter_map(|line| match columns(line)[..] {
        [_, "00", _, _, _, metric, .., name] => {
            Some((6, u32::from_str_radix(metric, 16).ok()?, name))
        }
        _ => None,
    });
    let mut defaults: Vec<_> = v4.chain(v6).collect();
    defaults.sort_unstable();
    defaults.into_iter().map(|(_, _, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_routes_are_ranked_by_family_and_metric() {
        let routes = "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
            wlan0 00000000 0100000A 0003 0 0 600 00000000 0 0 0
            tun0  00000000 0100000A 0003 0 0 0   00000080 0 0 0
            eth1  0000000A 00000000 0001 0 0 0   000000FF 0 0 0
            eth0  00000000 0100000A 0003 0 0 100 00000000 0 0 0";
        let zero = "0".repeat(32);
        let routes_v6 = format!(
            "{zero} 00 {zero} 00 {zero} 0000000a 00000001 00000000 00000003 eth6
             {zero} 40 {zero} 00 {zero} 00000001 00000001 00000000 00000001 eth7"
        );
        let ranked: Vec<_> = default_interfaces(routes, &routes_v6).collect();
        assert_eq!(ranked, ["eth0", "wlan0", "eth6"]);
    }
}
