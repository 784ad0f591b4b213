//! Placement by driver, by kind of network and by address.

use std::collections::BTreeSet;
use std::net::IpAddr;

use control::State;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;

const PUBLIC: [u8; 4] = [127, 0, 0, 2];

/// With `docker`, the bridge, and a second address, on which it keeps 22 and two dynamic ports.
fn networked_node(number: u128) -> NodeInfo {
    let mut node = node(number);
    node.drivers.insert("docker".into(), node.drivers[RawExec::NAME].clone());
    node.meta.insert("edge".into(), "pub".into());
    let reserved_ports = [22, 20_000, 20_001].into();
    let public = HostNetwork { address: PUBLIC.into(), interface: "lo".into(), reserved_ports };
    node.networks = NodeNetworks {
        modes: [NetworkMode::Bridge].into(),
        host_networks: [("public".into(), public)].into(),
    };
    node
}

fn docker(mode: Option<ContainerNetworkMode>) -> JobSpec {
    let network = ContainerNetwork { mode, ..Default::default() };
    let container = Box::new(Container { network, ..Default::default() });
    service(1).task(|task| task.driver = Driver::Docker(container))
}

fn in_mode(mode: NetworkMode) -> JobSpec {
    service(1).group(|group| group.network.mode = mode)
}

/// Each port is a host network and a fixed number.
fn with_ports(id: &str, ports: &[(Option<&str>, Option<u16>)]) -> JobSpec {
    let port = |(index, (network, fixed)): (usize, &(Option<&str>, _))| PortRequest {
        label: format!("p{index}"),
        fixed: *fixed,
        to: None,
        host_network: network.map(str::to_owned),
    };
    let ports = ports.iter().enumerate().map(port).collect();
    job(id, JobKind::Service, 1).memory(1).group(|group| group.ports = ports)
}

/// Why the job cannot be placed.
fn cause(cluster: &mut Cluster, spec: JobSpec) -> String {
    let metrics = cluster.run(spec).failures["main"].metrics.clone();
    metrics.filtered.keys().chain(metrics.exhausted.keys()).cloned().collect()
}

#[test]
fn a_node_that_lacks_a_driver_or_a_network_is_passed_over_until_it_has_it() {
    let mut bare = NodeInfo { networks: NodeNetworks::default(), ..networked_node(1) };
    let absent = DriverInfo { usable: false, description: "install runc".into() };
    bare.drivers.insert("exec".into(), absent);
    bare.attributes.insert("tentpeg.bridge.unavailable".into(), "install plugins".into());
    let mut cluster = Cluster::with([bare]);
    let exec = service(1).task(|task| task.driver = Driver::Exec(Exec::default()));
    let on = |network| with_ports("web", &[(Some(network), None)]);
    for (spec, text) in [
        (exec, "missing drivers: exec: install runc"),
        (in_mode(NetworkMode::Bridge), "missing network: bridge: install plugins"),
        (in_mode(NetworkMode::Cni("n".into())), "cni/n: it needs a file in cni_config_dir"),
        (on("${meta.edge}lic"), r#"missing host network "public" for port "p0""#),
        (on("${meta.none}"), r#"invalid host network "${meta.none}" template for port "p0""#),
        (docker(None), r#"or give task "work" network_mode = "host""#),
    ] {
        let cause = cause(&mut cluster, spec);
        assert!(cause.contains(text), "{cause}");
    }
    let on_the_host = JobSpec { key: key("other"), ..docker(Some(ContainerNetworkMode::Host)) };
    assert!(cluster.run(on_the_host).failures.is_empty());

    cluster.join(networked_node(1));
    assert_eq!(cluster.homes("web"), [1]);
}

#[test]
fn each_address_has_its_own_ports() {
    let mut cluster = Cluster::with([networked_node(1)]);
    let public = Some("${meta.edge}lic");
    cluster.run(with_ports("a", &[(None, Some(80)), (public, Some(80)), (None, Some(22))]));
    let addresses = Vec::from_iter(cluster.only("a").grant.ports.iter().map(|port| port.address));
    assert_eq!(addresses, [[127, 0, 0, 1], PUBLIC, [127, 0, 0, 1]].map(IpAddr::from));
    for (ports, text) in [
        (&[(public, Some(80))][..], "reserved port collision p0=80"),
        (&[(public, Some(22))], "reserved port collision p0=22"),
        (&[(public, Some(81)), (Some("public"), Some(81))], "reserved port collision p1=81"),
        (&[(public, None); 3], "dynamic port selection failed"),
    ] {
        assert_eq!(cause(&mut cluster, with_ports("b", ports)), format!("network: {text}"));
    }

    // A number is on two addresses only once there is no other.
    let numbers = |cluster: &Cluster, job| {
        BTreeSet::from_iter(cluster.only(job).grant.ports.iter().map(|port| port.number))
    };
    cluster.run(with_ports("b", &[(public, None); 2]));
    cluster.run(with_ports("c", &[(None, None); 2]));
    cluster.run(with_ports("d", &[(None, None); 2]));
    assert_eq!(numbers(&cluster, "b"), [20_002, 20_003].into());
    assert_eq!(numbers(&cluster, "c"), [20_000, 20_001].into());
    assert_eq!(numbers(&cluster, "d"), [20_002, 20_003].into());
}

#[test]
fn a_port_stays_taken_when_its_node_changes_address() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(with_ports("a", &[(None, Some(80))]));
    let mut moved = node(1);
    moved.capacity.address = PUBLIC.into();
    cluster.join(moved);
    assert!(cause(&mut cluster, with_ports("b", &[(None, Some(80))])).contains("collision"));
}

#[test]
fn a_change_of_config_or_network_replaces_the_allocation() {
    let mut cluster = Cluster::with([networked_node(1)]);
    let mut ids = BTreeSet::new();
    let named = docker(None).group(|group| group.network.dns.searches.push("test".into()));
    for spec in [docker(Some(ContainerNetworkMode::Host)), docker(None), named] {
        cluster.run(spec);
        assert!(ids.insert(cluster.only("web").id));
    }
}

/// With containers, networks and host networks. A field that is no longer read would be left out.
#[test]
fn the_third_format_is_read() {
    let pairs = || include_str!("store-v3.txt").lines().map(|line| line.split_once(' ').unwrap());
    let state = State::load(pairs()).unwrap();
    let alloc = state.allocations(..).next().unwrap();
    assert_eq!(state.node(alloc.node).unwrap().info.networks, networked_node(1).networks);
    assert_eq!(alloc.grant.ports[0].address, IpAddr::from(PUBLIC));

    let (_, stored) = pairs().find(|(key, _)| key.starts_with("version/")).unwrap();
    let stored: serde_json::Value = serde_json::from_str(stored).unwrap();
    let read = serde_json::json!(state.version(alloc.job_index).unwrap().spec.groups[0]);
    for part in ["/network", "/ports", "/tasks/0/driver", "/tasks/1/driver"] {
        assert_eq!(read.pointer(part).unwrap(), stored["spec"]["groups"][0].pointer(part).unwrap());
    }
}
