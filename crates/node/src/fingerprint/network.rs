//! Chooses the interface and the address that tasks' ports are on.

use std::io;
use std::net::IpAddr;

pub use template::HostAddress;

use super::{Error, read_optional};
use crate::{AddressFamily, Config, HostNetworkConfig};

const LOOPBACK: &str = "lo";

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

impl HostNetworkConfig {
    /// The best of the `addresses` that it admits.
    pub(crate) fn choose<'a>(
        &self,
        addresses: &'a [HostAddress],
        preferred: AddressFamily,
    ) -> Option<&'a HostAddress> {
        let admitted = addresses.iter().filter(|address| {
            self.cidr.is_none_or(|cidr| cidr.contains(&address.ip))
                && self.interface.as_ref().is_none_or(|name| *name == address.interface)
        });
        admitted.min_by_key(|address| AddressFamily::of(address.ip) != preferred)
    }
}

/// The host network named `default`, or else the configured interface, or else that of the default
/// route, or loopback on a host with none.
pub(super) fn choose(config: &Config) -> Result<(String, IpAddr), Error> {
    let addresses = host_addresses().map_err(|source| Error::Host { source })?;
    let routed = addresses.first().filter(|best| best.has_default_route).map(|it| &*it.interface);
    let name = config.network_interface.as_deref().or(routed).unwrap_or(LOOPBACK);
    let on_interface = HostNetworkConfig { interface: Some(name.to_owned()), ..Default::default() };
    let mut wanted =
        config.networks.host_networks.get("default").into_iter().chain([&on_interface]);
    let found = wanted.find_map(|it| it.choose(&addresses, config.networks.preferred_family));
    found.map(|address| (address.interface.clone(), address.ip)).ok_or_else(|| {
        let mut usable: Vec<_> = addresses.iter().map(|it| it.interface.clone()).collect();
        usable.sort();
        usable.dedup();
        Error::Interface { name: name.to_owned(), usable }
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
    fn a_host_network_takes_the_best_address_that_fits_of_the_preferred_family() {
        let host = [("eth0", "10.0.0.2"), ("eth0", "fd00::2"), ("wg0", "100.64.0.3")];
        let host = host.map(|(interface, ip)| HostAddress {
            interface: interface.to_owned(),
            ip: ip.parse().unwrap(),
            has_default_route: false,
        });
        for (cidr, interface, preferred, expected) in [
            (None, Some("eth0"), AddressFamily::Ipv4, Some(&host[0])),
            (None, Some("eth0"), AddressFamily::Ipv6, Some(&host[1])),
            (Some("100.64.0.0/10"), None, AddressFamily::Ipv6, Some(&host[2])),
            (Some("100.64.0.0/10"), Some("eth0"), AddressFamily::Ipv4, None),
        ] {
            let (cidr, interface) = (cidr.map(|it| it.parse().unwrap()), interface.map(Into::into));
            let wanted = HostNetworkConfig { cidr, interface, ..Default::default() };
            assert_eq!(wanted.choose(&host, preferred), expected);
        }
    }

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
