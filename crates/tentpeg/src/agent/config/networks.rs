//! The keys of the `client` block that are about networks.

use std::path::PathBuf;

use jobspec::Diagnostics;
use jobspec::hcl1::Body;
use node::{AddressFamily, BridgeConfig, HostNetworkConfig, IpNet, NetworksConfig};

use super::reading::{merge, parsed, set};
use super::template::expand;
use super::{dns, value};

/// The kernel's limit.
const LONGEST_INTERFACE_NAME: usize = 15;

pub(super) fn read(body: &mut Body, networks: &mut NetworksConfig) -> Result<(), Diagnostics> {
    set(&mut networks.cni_path, parsed(body, "cni_path", directories)?);
    set(
        &mut networks.cni_config_dir,
        parsed(body, "cni_config_dir", |it| std::path::absolute(it))?,
    );
    set(&mut networks.bind_wildcard, body.bool("bind_wildcard_default_host_network")?);
    set(&mut networks.preferred_family, parsed(body, "preferred_address_family", family)?);
    for (name, block) in body.labelled_blocks("host_network")? {
        networks.host_networks.insert(name, host_network(block)?);
    }
    if let Some(block) = body.block("dns")? {
        dns::read(block, &mut networks.dns)?;
    }
    read_bridge(body, &mut networks.bridge)
}

fn read_bridge(body: &mut Body, bridge: &mut BridgeConfig) -> Result<(), Diagnostics> {
    let of = |family| move |text: &str| subnet(text, family);
    set(&mut bridge.name, parsed(body, "bridge_network_name", bridge_name)?);
    set(&mut bridge.subnet, parsed(body, "bridge_network_subnet", of(AddressFamily::Ipv4))?);
    let subnet_ipv6 = parsed(body, "bridge_network_subnet_ipv6", of(AddressFamily::Ipv6))?;
    set(&mut bridge.subnet_ipv6, subnet_ipv6);
    merge(&mut bridge.hairpin, body.bool("bridge_network_hairpin_mode")?);
    Ok(())
}

fn host_network(mut block: Body) -> Result<HostNetworkConfig, Diagnostics> {
    let network = HostNetworkConfig {
        cidr: parsed(&mut block, "cidr", cidr)?,
        interface: parsed(&mut block, "interface", value::interface)?,
        reserved_ports: parsed(&mut block, "reserved_ports", value::numbers)?.unwrap_or_default(),
    };
    block.finish().map(|()| network)
}

fn directories(text: &str) -> std::io::Result<Vec<PathBuf>> {
    text.split(':').filter(|part| !part.is_empty()).map(std::path::absolute).collect()
}

fn family(text: &str) -> Result<AddressFamily, String> {
    match text {
        "ipv4" => Ok(AddressFamily::Ipv4),
        "ipv6" => Ok(AddressFamily::Ipv6),
        _ => Err(format!("{text:?} is not ipv4 or ipv6")),
    }
}

/// It goes into firewall rules, where a "+" would be a wildcard and a leading "-" an option.
fn bridge_name(text: &str) -> Result<String, String> {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    if is_plain && text.len() <= LONGEST_INTERFACE_NAME {
        return Ok(text.to_owned());
    }
    Err(format!(
        "{text:?} is not 1 to {LONGEST_INTERFACE_NAME} letters, digits, \"_\", \".\" and \"-\""
    ))
}

fn cidr(text: &str) -> Result<IpNet, String> {
    let range = expand(text)?.trim().parse().map(|range: IpNet| range.trunc());
    range.map_err(|_| format!("{text:?} is not a range of addresses, such as 10.0.0.0/24"))
}

fn subnet(text: &str, family: AddressFamily) -> Result<IpNet, String> {
    let range = cidr(text)?;
    if AddressFamily::of(range.addr()) != family {
        return Err(format!("{text:?} is of the other address family"));
    }
    // The network's own address, the gateway, a task and the broadcast address.
    if range.max_prefix_len() - range.prefix_len() < 2 {
        return Err(format!("{text:?} has no room for a gateway and a task"));
    }
    Ok(range)
}

#[cfg(test)]
mod tests {
    use super::super::tests::{BOTH, load, node};
    use super::*;

    #[test]
    fn the_keys_of_networks_reach_the_node() {
        let text = r#"client {
          cni_path = "/a::/b"
          bridge_network_name = "br-1"
          bridge_network_subnet = "10.9.0.1/24"
          bridge_network_subnet_ipv6 = "fd00::/112"
          bridge_network_hairpin_mode = true
          bind_wildcard_default_host_network = false
          preferred_address_family = "ipv6"
          host_network "lan" { cidr = "192.168.0.0/16", reserved_ports = "22,80-81" }
        }"#;
        let networks =
            node(&[text, r#"client { host_network "vpn" { interface = "wg0" } }"#]).networks;
        assert_eq!(networks.cni_path, ["/a", "/b"].map(PathBuf::from));
        let (subnet, subnet_ipv6) = ("10.9.0.0/24".parse().unwrap(), "fd00::/112".parse().ok());
        let bridge = BridgeConfig { name: "br-1".into(), subnet, subnet_ipv6, hairpin: true };
        assert_eq!(networks.bridge, bridge);
        assert_eq!(
            (networks.bind_wildcard, networks.preferred_family),
            (false, AddressFamily::Ipv6)
        );
        assert_eq!(networks.host_networks["lan"].reserved_ports, [22, 80, 81].into());
        assert_eq!(networks.host_networks["vpn"].interface.as_deref(), Some("wg0"));
    }

    #[test]
    fn a_bad_value_is_refused_with_its_key() {
        for (key, value, expected) in [
            ("bridge_network_name", "eth+", "letters, digits"),
            ("bridge_network_name", "sixteen-letters-", "1 to 15"),
            ("bridge_network_subnet", "10.0.0.0", "not a range"),
            ("bridge_network_subnet", "10.0.0.0/31", "no room"),
            ("bridge_network_subnet_ipv6", "10.0.0.0/24", "other address family"),
            ("preferred_address_family", "4", "not ipv4 or ipv6"),
        ] {
            let text = format!("client {{ {key} = {value:?} }}");
            let Err(error) = load(&[BOTH, &text], &[]) else { panic!("{text} was accepted") };
            assert!(
                error.contains(&format!("client.{key}")) && error.contains(expected),
                "{error}"
            );
        }
    }
}
