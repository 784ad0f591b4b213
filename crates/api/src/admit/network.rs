//! A group's network and its ports.

use std::collections::BTreeMap;

use model::{
    Container, Dns, GroupNetwork, HostNetwork, NetworkMode, PortRequest, check_cni_arg,
    check_hostname,
};

use super::limits::{MAX_NAME_BYTES, MAX_PORTS_PER_GROUP};
use super::{Report, known_or, literal};
use crate::job::{DnsConfig, NetworkResource, Port};
use crate::suggest::{did_you_mean, quoted};

/// The ports of a group and of its tasks.
#[derive(Default)]
pub(super) struct Ports {
    shared: Vec<PortRequest>,
    /// Those in the old `resources { network }` of a container.
    owned: Vec<PortRequest>,
}

impl Ports {
    /// The first block says what the network is, as in Nomad. Others may add ports.
    pub fn add_group_networks(
        &mut self,
        blocks: Vec<NetworkResource>,
        report: &mut Report,
    ) -> GroupNetwork {
        let mut first = None;
        for block in blocks {
            report.within("network", |report| {
                let names_a_mode = !block.mode.is_empty();
                let network = network(block, &mut self.shared, report);
                let is_silent = !names_a_mode && network == GroupNetwork::default();
                let agrees = *first.get_or_insert_with(|| network.clone()) == network;
                report.require(agrees || is_silent, "a second block can only add ports");
            });
        }
        first.unwrap_or_default()
    }

    /// The old `resources { network }`. Labels are unique across a group in Nomad too, so as a port
    /// of the group each one reaches its task under the same variables.
    pub fn add_task_networks(
        &mut self,
        blocks: Vec<NetworkResource>,
        container: Option<&mut Container>,
        report: &mut Report,
    ) {
        let mut ports = Vec::new();
        for block in blocks {
            report.within("network", |report| {
                let is_plain = network(block, &mut ports, report) == GroupNetwork::default();
                report
                    .require(is_plain, "mode, hostname, dns and cni belong in the group's network");
            });
        }
        if ports.iter().any(|port| port.to.is_some()) {
            report.problem("network: a port with `to` must be in the group's network block");
        }
        if ports.is_empty() {
            return;
        }
        if let Some(container) = container {
            report.warn("network is deprecated here; use the group's network, and ports in config");
            ports.sort_by_key(|port| port.fixed.is_none());
            container.network.own_ports = ports.iter().map(|port| port.label.clone()).collect();
            self.owned.extend(ports);
        } else {
            report.warn("network is deprecated here; its ports were moved to the group's network");
            self.shared.extend(ports);
        }
    }

    /// Fixed ports first, and then the group's before its containers', which is the only order that
    /// the wire can keep.
    pub fn finish(self, report: &mut Report) -> Vec<PortRequest> {
        let mut ports = [self.shared, self.owned].concat();
        ports.sort_by_key(|port| port.fixed.is_none());
        report.within("network", |report| {
            report.require(
                ports.len() <= MAX_PORTS_PER_GROUP,
                format_args!("has {} ports; the limit is {MAX_PORTS_PER_GROUP}", ports.len()),
            );
            report.distinct("port", ports.iter().map(|port| port.label.as_str()));
            let mut holders = BTreeMap::new();
            for (number, port) in ports.iter().filter_map(|port| Some((port.fixed?, port))) {
                if let Some(holder) = holders.insert((&port.host_network, number), &port.label) {
                    let (first, second) = (quoted(holder), quoted(&port.label));
                    report.problem(format_args!("ports {first} and {second} both want {number}"));
                }
            }
        });
        ports
    }
}

fn network(
    block: NetworkResource,
    ports: &mut Vec<PortRequest>,
    report: &mut Report,
) -> GroupNetwork {
    #[rustfmt::skip]
    let NetworkResource {
        mode, device, cidr, ip, dns, reserved_ports, dynamic_ports, hostname, mbits, cni,
    } = block;
    report.refuse(&[
        ("device", !device.is_empty()),
        ("cidr", !cidr.is_empty()),
        ("ip", !ip.is_empty()),
    ]);
    if mbits.is_some_and(|mbits| mbits != 0) {
        report.warn("mbits is deprecated, and has no effect");
    }
    ports.extend(reserved_ports.into_iter().map(|block| port(block, true, report)));
    ports.extend(dynamic_ports.into_iter().map(|block| port(block, false, report)));

    let DnsConfig { servers, searches, options } = dns.unwrap_or_default();
    let network = GroupNetwork {
        mode: network_mode(&mode, report),
        hostname: Some(hostname).filter(|name| !name.is_empty()),
        dns: Dns { servers, searches, options },
        cni_args: cni.unwrap_or_default().args,
    };
    check_network(&network, report);
    network
}

fn network_mode(word: &str, report: &mut Report) -> NetworkMode {
    let mode = if word.is_empty() { Some(NetworkMode::Host) } else { NetworkMode::parse(word) };
    report.require(word.len() <= MAX_NAME_BYTES, "mode is too long");
    mode.unwrap_or_else(|| {
        let (word, hint) = (quoted(word), did_you_mean(word, ["host", "bridge", "none"]));
        report
            .problem(format_args!("mode must be host, bridge, none or cni/NAME, not {word}{hint}"));
        NetworkMode::Bridge
    })
}

fn check_network(
    GroupNetwork { mode, hostname, dns, cni_args }: &GroupNetwork,
    report: &mut Report,
) {
    if let Some(name) = hostname {
        report.setting("hostname", check_hostname(known_or(name, "host")));
    }
    check_dns(dns, ["dns: servers", "dns: searches", "dns: options"], report);
    for (name, value) in cni_args {
        // A value may be a secret, so it is not shown.
        if report.setting("cni: args", check_cni_arg(name, "")).is_some() {
            report.require(
                check_cni_arg(name, value).is_ok(),
                format_args!(
                    r#"cni: args: the value of {} cannot hold ";", "=" or a NUL byte"#,
                    quoted(name)
                ),
            );
        }
    }
    report.require(
        cni_args.is_empty() || matches!(mode, NetworkMode::Bridge | NetworkMode::Cni(_)),
        r#"cni needs mode "bridge" or "cni/NAME""#,
    );
}

/// `fields` are what the job calls the servers, the searches and the options.
pub(super) fn check_dns(dns: &Dns, fields: [&str; 3], report: &mut Report) {
    let known = |list: &[String]| list.iter().filter(|it| literal(it).is_some()).cloned().collect();
    let parts = [
        Dns { servers: known(&dns.servers), ..Default::default() },
        Dns { searches: known(&dns.searches), ..Default::default() },
        Dns { options: known(&dns.options), ..Default::default() },
    ];
    for (field, part) in fields.into_iter().zip(parts) {
        report.setting(field, part.check());
    }
}

fn port(block: Port, is_fixed: bool, report: &mut Report) -> PortRequest {
    let Port { label, value, to, host_network, ignore_collision } = block;
    report.within(format!("port {}", quoted(&label)), |report| {
        report.name("label", &label, MAX_NAME_BYTES);
        report.require(!label.contains('='), r#"label cannot hold "=", as it names variables"#);
        report.refuse(&[("ignore_collision", ignore_collision)]);
        report.require(is_fixed || value == 0, "a port with a Value belongs in ReservedPorts");
        let host_network = Some(host_network)
            .filter(|name| !name.is_empty() && name != HostNetwork::DEFAULT)
            .inspect(|name| check_host_network(name, report));
        PortRequest {
            label,
            host_network,
            fixed: is_fixed.then(|| report.number("static", Some(value), 1..=u16::MAX)),
            // Both 0 and -1 mean the host's own number.
            to: (!matches!(to, 0 | -1)).then(|| report.number("to", Some(to), 1..=u16::MAX)),
        }
    })
}

/// It is resolved to choose a node, before there is a task.
fn check_host_network(name: &str, report: &mut Report) {
    report.name("host_network", name, MAX_NAME_BYTES);
    let is_a_nodes = |reference: &str| {
        reference.contains('}')
            && ["node.", "attr.", "meta."].iter().any(|it| reference.starts_with(it))
    };
    report.require(
        name.split("${").skip(1).all(is_a_nodes),
        "host_network can refer only to ${node...}, ${attr...} and ${meta...}",
    );
}
