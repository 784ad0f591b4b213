//! Networks and ports: as a job asks for them, and as an allocation has them.

use model::{Dns, Grant, Group, GroupNetwork, HostNetwork, PortRequest, Task};

use crate::job::{CniConfig, DnsConfig, NetworkResource, Port};

/// The group's block, without the ports that are a container's own.
pub(super) fn of_group(group: &Group) -> Vec<NetworkResource> {
    let is_shared = |port: &&PortRequest| !group.tasks.iter().any(|task| owns(task, port));
    blocks(&group.network, group.ports.iter().filter(is_shared).map(|port| (port, port.fixed)))
}

/// The old `resources { network }`.
pub(super) fn of_task(task: &Task, group: &Group) -> Vec<NetworkResource> {
    let ports = group.ports.iter().filter(|port| owns(task, port));
    blocks(&GroupNetwork::default(), ports.map(|port| (port, port.fixed)))
}

pub(super) fn of_allocation(grant: &Grant, group: &Group) -> Vec<NetworkResource> {
    let given = |asked: &PortRequest| grant.ports.iter().find(|port| port.label == asked.label);
    let ports = group.ports.iter().map(|asked| (asked, given(asked).map(|port| port.number)));
    let ip = grant.ports.first().map(|port| port.address.to_string()).unwrap_or_default();
    let blocks = blocks(&group.network, ports).into_iter();
    blocks.map(|block| NetworkResource { ip: ip.clone(), ..block }).collect()
}

fn owns(task: &Task, port: &PortRequest) -> bool {
    task.driver.container().is_some_and(|it| it.network.own_ports.contains(&port.label))
}

/// One block, or none if it would say nothing. Each port comes with the number to show.
fn blocks<'a>(
    network: &GroupNetwork,
    ports: impl Iterator<Item = (&'a PortRequest, Option<u16>)>,
) -> Vec<NetworkResource> {
    let (fixed, dynamic): (Vec<_>, Vec<_>) = ports.partition(|(asked, _)| asked.fixed.is_some());
    if fixed.is_empty() && dynamic.is_empty() && *network == GroupNetwork::default() {
        return Vec::new();
    }
    let GroupNetwork { mode, hostname, dns, cni_args: args } = network.clone();
    let Dns { servers, searches, options } = dns;
    vec![NetworkResource {
        mode: mode.to_string(),
        hostname: hostname.unwrap_or_default(),
        dns: Some(DnsConfig { servers, searches, options }).filter(|it| *it != Default::default()),
        cni: (!args.is_empty()).then_some(CniConfig { args }),
        reserved_ports: fixed.into_iter().map(port).collect(),
        dynamic_ports: dynamic.into_iter().map(port).collect(),
        ..Default::default()
    }]
}

fn port((asked, number): (&PortRequest, Option<u16>)) -> Port {
    Port {
        label: asked.label.clone(),
        value: number.map_or(0, i64::from),
        to: asked.to.map_or(0, i64::from),
        host_network: asked.host_network.as_deref().unwrap_or(HostNetwork::DEFAULT).into(),
        ignore_collision: false,
    }
}
