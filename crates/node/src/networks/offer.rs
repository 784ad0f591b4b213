//! Which networks a node can offer. It looks at files and runs no plugin, so it costs no time.

use std::collections::BTreeMap;

use cni::{Catalog, Plugins};
use model::{HostNetwork, NetworkMode, NodeNetworks};

use super::{Error, plugins};
use crate::{Config, HostAddress, NetworksConfig, host_addresses};

/// The networks, and the attributes that tell of them.
pub(crate) fn fingerprint(config: &Config) -> Result<(NodeNetworks, Vec<(String, String)>), Error> {
    let (plugins, config) = (plugins(config), &config.networks);
    let addresses = host_addresses().map_err(Error::Addresses)?;
    let host_networks = host_networks(config, &addresses);
    let mut networks = NodeNetworks { host_networks, ..NodeNetworks::default() };
    if !linux::is_root() {
        return Ok((networks, vec![attribute("tentpeg.bridge.unavailable", Error::NotRoot)]));
    }
    networks.modes.extend(cni_networks(config, &plugins).into_iter().chain([NetworkMode::None]));
    let bridge = match config.bridge.require(&plugins) {
        Ok(()) => {
            warn_of_overlap(config, &addresses);
            networks.modes.insert(NetworkMode::Bridge);
            attribute("nomad.bridge.hairpin_mode", config.bridge.hairpin)
        }
        Err(error) => {
            tracing::warn!("this node has no bridge network: {error}");
            attribute("tentpeg.bridge.unavailable", error)
        }
    };
    Ok((networks, vec![bridge]))
}

fn attribute(name: &str, value: impl ToString) -> (String, String) {
    (name.to_owned(), value.to_string())
}

fn cni_networks(config: &NetworksConfig, plugins: &Plugins) -> Vec<NetworkMode> {
    let catalog = Catalog::read(&config.cni_config_dir);
    for file in &catalog.bad_files {
        tracing::warn!("ignoring the CNI configuration in {file}");
    }
    let usable = catalog.networks.into_iter().filter_map(|(name, chain)| {
        let warn = |error| tracing::warn!("this node has no network cni/{name}: {error}");
        plugins.require(&chain).map_err(warn).ok()?;
        Some(NetworkMode::Cni(name))
    });
    usable.collect()
}

fn host_networks(
    config: &NetworksConfig,
    addresses: &[HostAddress],
) -> BTreeMap<String, HostNetwork> {
    let found = config.host_networks.iter().filter_map(|(name, wanted)| {
        let Some(found) = wanted.choose(addresses, config.preferred_family) else {
            tracing::warn!("this node has no host network {name:?}: none of its addresses fits");
            return None;
        };
        let (interface, reserved_ports) = (found.interface.clone(), wanted.reserved_ports.clone());
        Some((name.clone(), HostNetwork { address: found.ip, interface, reserved_ports }))
    });
    found.collect()
}

fn warn_of_overlap(config: &NetworksConfig, addresses: &[HostAddress]) {
    for cni::Subnet { bridge, range } in config.bridge.subnets() {
        let overlaps = |it: &&HostAddress| it.interface != bridge && range.contains(&it.ip);
        if let Some(HostAddress { interface, ip, .. }) = addresses.iter().find(overlaps) {
            tracing::warn!(
                "the bridge's subnet {range} holds {ip} of interface {interface}, so tasks on it \
                 may be out of reach; set client.bridge_network_subnet"
            );
        }
    }
}
