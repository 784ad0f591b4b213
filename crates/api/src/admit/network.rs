//! A group's ports, which are all on the host's network.

use std::collections::BTreeMap;

use model::PortRequest;

use super::Report;
use super::limits::{MAX_NAME_BYTES, MAX_PORTS_PER_GROUP};
use crate::job::{NetworkResource, Port};
use crate::suggest::quoted;

#[derive(Default)]
pub(super) struct Ports {
    fixed: Vec<PortRequest>,
    dynamic: Vec<PortRequest>,
}

impl Ports {
    pub fn add_group_networks(&mut self, networks: Vec<NetworkResource>, report: &mut Report) {
        for network in networks {
            report.within("network", |report| self.add(network, report));
        }
    }

    /// The old `resources { network }`. Labels are unique across a group in Nomad too, so as a port
    /// of the group each one reaches its task under the same variables.
    pub fn add_task_networks(&mut self, networks: Vec<NetworkResource>, report: &mut Report) {
        let ports =
            || networks.iter().flat_map(|n| n.reserved_ports.iter().chain(&n.dynamic_ports));
        if ports().any(|port| port.to > 0) {
            report.problem("network: a port with `to` must be in the group's network block");
        } else if ports().next().is_some() {
            report.warn("network is deprecated here; its ports were moved to the group's network");
        }
        self.add_group_networks(networks, report);
    }

    /// Fixed ports first, which is the only order that the wire can keep.
    pub fn finish(self, report: &mut Report) -> Vec<PortRequest> {
        let ports = [self.fixed, self.dynamic].concat();
        report.within("network", |report| {
            report.require(
                ports.len() <= MAX_PORTS_PER_GROUP,
                format_args!("has {} ports; the limit is {MAX_PORTS_PER_GROUP}", ports.len()),
            );
            report.distinct("port", ports.iter().map(|port| port.label.as_str()));
            let mut holders = BTreeMap::new();
            for (number, port) in ports.iter().filter_map(|port| Some((port.fixed?, port))) {
                if let Some(holder) = holders.insert(number, &port.label) {
                    let (first, second) = (quoted(holder), quoted(&port.label));
                    report.problem(format_args!("ports {first} and {second} both want {number}"));
                }
            }
        });
        ports
    }

    fn add(&mut self, network: NetworkResource, report: &mut Report) {
        #[rustfmt::skip]
        let NetworkResource {
            mode, device, cidr, ip, dns, reserved_ports, dynamic_ports, hostname, mbits, cni,
        } = network;
        report.refuse(&[
            (&format!("mode {}", quoted(&mode)), !matches!(mode.as_str(), "" | "host")),
            ("device", !device.is_empty()),
            ("cidr", !cidr.is_empty()),
            ("ip", !ip.is_empty()),
            ("dns", dns.is_some_and(|dns| dns != Default::default())),
            ("hostname", !hostname.is_empty()),
            ("cni", cni.is_some_and(|cni| cni != Default::default())),
        ]);
        if mbits.is_some_and(|mbits| mbits != 0) {
            report.warn("mbits is deprecated, and has no effect");
        }
        self.fixed.extend(reserved_ports.into_iter().map(|block| port(block, true, report)));
        self.dynamic.extend(dynamic_ports.into_iter().map(|block| port(block, false, report)));
    }
}

fn port(block: Port, is_fixed: bool, report: &mut Report) -> PortRequest {
    let Port { label, value, to, host_network, ignore_collision } = block;
    report.within(format!("port {}", quoted(&label)), |report| {
        report.name("label", &label, MAX_NAME_BYTES);
        report.require(!label.contains('='), r#"label cannot hold "=", as it names variables"#);
        let elsewhere = !matches!(host_network.as_str(), "" | "default");
        report.refuse(&[
            (&format!("host_network {}", quoted(&host_network)), elsewhere),
            ("ignore_collision", ignore_collision),
        ]);
        report.require(is_fixed || value == 0, "a port with a Value belongs in ReservedPorts");
        PortRequest {
            label,
            host_network: None,
            fixed: is_fixed.then(|| report.number("static", Some(value), 1..=u16::MAX)),
            // Both 0 and -1 mean the host's own number.
            to: (!matches!(to, 0 | -1)).then(|| report.number("to", Some(to), 1..=u16::MAX)),
        }
    })
}
