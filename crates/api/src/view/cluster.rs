//! Nodes, namespaces and node pools.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::{by_name, maintenance, plugin, time};
use crate::job::NetworkResource;
use crate::{
    CsiInfo, DriverInfo, HostNetworkInfo, HostVolumeInfo, Namespace, Node, NodeCpu, NodeDisk,
    NodeEvent, NodeListStub, NodeMemory, NodePool, NodeReservedCpu, NodeReservedNetworks,
    NodeReservedResources, NodeResources,
};

/// `dynamic` are the dynamic host volumes that are on it.
pub fn node<'a>(node: &model::Node, dynamic: impl Iterator<Item = &'a model::Volume>) -> Node {
    let info = &node.info;
    let event = |event: &model::NodeEvent| NodeEvent {
        message: event.message.clone(),
        subsystem: if event.is_of_drain() { "Drain" } else { "Cluster" }.into(),
        timestamp: time(event.at),
    };
    Node {
        id: info.id.to_string(),
        name: info.name.clone(),
        datacenter: info.datacenter.clone(),
        node_class: info.class.clone(),
        node_pool: info.pool.to_string(),
        http_addr: info.http_address.clone(),
        tls_enabled: info.serves_https,
        attributes: info.attributes.clone(),
        meta: info.meta.clone(),
        node_resources: resources(info),
        reserved_resources: reserved(&info.reserved),
        drivers: drivers(node),
        host_volumes: host_volumes(info, dynamic),
        host_networks: host_networks(&info.networks),
        csi_controller_plugins: plugins(node, plugin::controller_half),
        csi_node_plugins: plugins(node, plugin::node_half),
        drain_strategy: node.drain.as_ref().map(maintenance::drain_strategy),
        drain: node.drain.is_some(),
        last_drain: node.last_drain.as_ref().map(maintenance::last_drain),
        scheduling_eligibility: maintenance::eligibility(node),
        status: node.status.name().into(),
        status_updated_at: time(node.status_changed_at).map_or(0, jiff::Timestamp::as_second),
        events: node.events.iter().map(event).collect(),
        create_index: node.stamps.create_index.0,
        modify_index: node.stamps.modify_index.0,
        ..Default::default()
    }
}

/// An entry of the node list. The flags are its `resources` and `os` parameters.
pub fn node_stub(node: &model::Node, with_resources: bool, with_os: bool) -> NodeListStub {
    let info = &node.info;
    let host = info.http_address.rsplit_once(':').map_or("", |(host, _)| host);
    let os = info.attributes.get_key_value("os.name").filter(|_| with_os);
    NodeListStub {
        id: info.id.to_string(),
        name: info.name.clone(),
        address: host.trim_matches(['[', ']']).into(),
        datacenter: info.datacenter.clone(),
        node_class: info.class.clone(),
        node_pool: info.pool.to_string(),
        version: info.attributes.get("nomad.version").cloned().unwrap_or_default(),
        attributes: os.into_iter().map(|(key, name)| (key.clone(), name.clone())).collect(),
        node_resources: with_resources.then(|| resources(info)),
        reserved_resources: with_resources.then(|| reserved(&info.reserved)),
        drivers: drivers(node),
        drain: node.drain.is_some(),
        last_drain: node.last_drain.as_ref().map(maintenance::last_drain),
        scheduling_eligibility: maintenance::eligibility(node),
        status: node.status.name().into(),
        create_index: node.stamps.create_index.0,
        modify_index: node.stamps.modify_index.0,
        ..Default::default()
    }
}

pub fn namespace(namespace: &model::Namespace) -> Namespace {
    Namespace {
        name: namespace.name.to_string(),
        description: namespace.description.clone(),
        meta: namespace.meta.clone(),
        create_index: namespace.stamps.create_index.0,
        modify_index: namespace.stamps.modify_index.0,
        ..Default::default()
    }
}

pub fn node_pool(pool: &model::NodePool) -> NodePool {
    NodePool {
        name: pool.name.to_string(),
        description: pool.description.clone(),
        meta: pool.meta.clone(),
        scheduler_configuration: serde_json::Value::Null,
        create_index: pool.stamps.create_index.0,
        modify_index: pool.stamps.modify_index.0,
    }
}

fn drivers(node: &model::Node) -> BTreeMap<String, DriverInfo> {
    let driver = |(name, driver): (&String, &model::DriverInfo)| {
        let is_about_it = |key: &str| key.split('.').take(2).eq(["driver", name]);
        let attributes = node.info.attributes.iter().filter(|(key, _)| is_about_it(key));
        let shown = DriverInfo {
            attributes: attributes.map(|(key, value)| (key.clone(), value.clone())).collect(),
            detected: driver.usable,
            healthy: driver.usable,
            health_description: driver.description.clone(),
            update_time: time(node.status_changed_at),
        };
        (name.clone(), shown)
    };
    node.info.drivers.iter().map(driver).collect()
}

fn host_networks(networks: &model::NodeNetworks) -> BTreeMap<String, HostNetworkInfo> {
    let network = |(name, network): (&String, &model::HostNetwork)| {
        let shown = HostNetworkInfo {
            name: name.clone(),
            cidr: cidr(network.address),
            interface: network.interface.clone(),
            reserved_ports: port_ranges(&network.reserved_ports),
        };
        (name.clone(), shown)
    };
    networks.host_networks.iter().map(network).collect()
}

fn networks(info: &model::NodeInfo) -> Vec<NetworkResource> {
    let capacity = &info.capacity;
    let host = NetworkResource {
        mode: model::NetworkMode::Host.to_string(),
        device: capacity.interface.clone(),
        cidr: cidr(capacity.address),
        ip: capacity.address.to_string(),
        ..Default::default()
    };
    let others = info.networks.modes.iter();
    let others =
        others.map(|mode| NetworkResource { mode: mode.to_string(), ..Default::default() });
    std::iter::once(host).chain(others).collect()
}

fn cidr(address: IpAddr) -> String {
    format!("{address}/{}", if address.is_ipv4() { 32 } else { 128 })
}

fn plugins(
    node: &model::Node,
    half: fn(&model::PluginId, &model::NodePlugin, &model::Node) -> Option<CsiInfo>,
) -> BTreeMap<String, CsiInfo> {
    let plugins = node.plugins.iter().filter(|(id, _)| id.is_csi());
    plugins.filter_map(|(id, plugin)| Some((id.to_string(), half(id, plugin, node)?))).collect()
}

fn host_volumes<'a>(
    info: &model::NodeInfo,
    dynamic: impl Iterator<Item = &'a model::Volume>,
) -> BTreeMap<String, HostVolumeInfo> {
    let dynamic = dynamic.filter_map(|volume| {
        let (path, id) = (volume.backing.as_ref()?.external_id.clone(), &volume.spec.key.id);
        let shown = HostVolumeInfo { path, read_only: false, id: id.to_string() };
        Some((volume.spec.name.clone(), shown))
    });
    let configured = by_name(&info.host_volumes, |volume| HostVolumeInfo {
        path: volume.path.clone(),
        read_only: volume.read_only,
        id: String::new(),
    });
    dynamic.chain(configured).collect()
}

fn resources(info: &model::NodeInfo) -> NodeResources {
    let capacity = &info.capacity;
    let cores = info.attributes.get("cpu.numcores").and_then(|count| count.parse().ok());
    NodeResources {
        cpu: NodeCpu {
            cpu_shares: capacity.cpu_mhz,
            total_cpu_cores: cores.unwrap_or_default(),
            reservable_cpu_cores: capacity.cores.iter().copied().collect(),
        },
        memory: NodeMemory { memory_mb: capacity.memory_mb },
        disk: NodeDisk { disk_mb: capacity.disk_mb },
        networks: networks(info),
        min_dynamic_port: *capacity.dynamic_ports.start(),
        max_dynamic_port: *capacity.dynamic_ports.end(),
    }
}

fn reserved(reserved: &model::Reserved) -> NodeReservedResources {
    NodeReservedResources {
        cpu: NodeReservedCpu {
            cpu_shares: reserved.cpu_mhz,
            reserved_cpu_cores: reserved.cores.iter().copied().collect(),
        },
        memory: NodeMemory { memory_mb: reserved.memory_mb },
        disk: NodeDisk { disk_mb: reserved.disk_mb },
        networks: NodeReservedNetworks { reserved_host_ports: port_ranges(&reserved.ports) },
    }
}

fn port_ranges(ports: &BTreeSet<u16>) -> String {
    let ports: Vec<u16> = ports.iter().copied().collect();
    let ranges = ports.chunk_by(|port, next| port + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn neighbouring_ports_are_shown_as_a_range() {
        let ports = [22, 80, 81, 82, 65534, 65535].into();
        assert_eq!(super::port_ranges(&ports), "22,80-82,65534-65535");
    }
}
