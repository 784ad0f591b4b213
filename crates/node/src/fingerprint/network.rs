//! Chooses the interface and the address that tasks' ports are on.

use std::net::IpAddr;

use super::{Error, read_optional};

const LOOPBACK: &str = "lo";

/// Without a `configured` interface: that of the default route, or loopback on a host with none.
pub(super) fn choose(configured: Option<&str>) -> Result<(String, IpAddr), Error> {
    let mut addresses = if_addrs::get_if_addrs().map_err(|source| Error::Host { source })?;
    addresses.retain(|address| !address.is_link_local());
    let address_of = |name: &str| {
        let own = addresses.iter().filter(|address| address.name == name);
        // The first IPv4 address is the primary one.
        let address = own.map(if_addrs::Interface::ip).min_by_key(IpAddr::is_ipv6)?;
        Some((name.to_owned(), address))
    };
    let (routes, routes_v6) =
        (read_optional("/proc/net/route"), read_optional("/proc/net/ipv6_route"));
    let found = match configured {
        Some(name) => address_of(name),
        None => default_interfaces(&routes, &routes_v6).chain([LOOPBACK]).find_map(address_of),
    };
    found.ok_or_else(|| {
        let mut usable: Vec<_> = addresses.iter().map(|address| address.name.clone()).collect();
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
