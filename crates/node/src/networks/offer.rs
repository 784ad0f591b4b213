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
    let (usable, troubles) = cni_networks(config, &plugins);
    troubles.iter().for_each(|trouble| tracing::warn!("{trouble}"));
    networks.modes.extend(usable.into_iter().chain([NetworkMode::None]));
    let bridge = match config.bridge.require(&plugins) {
        Ok(()) => {
            for overlap in overlaps(config, &addresses) {
                tracing::warn!("{overlap}; set client.bridge_network_subnet");
            }
            networks.modes.insert(NetworkMode::Bridge);
            attribute("nomad.bridge.hairpin_mode", config.bridge.hairpin)
        }
        Err(error) => {
            tracing::warn!(%error, "this node has no bridge network");
            attribute("tentpeg.bridge.unavailable", error)
        }
    };
    Ok((networks, vec![bridge]))
}

fn attribute(name: &str, value: impl ToString) -> (String, String) {
    (name.to_owned(), value.to_string())
}

/// Those that are usable, and what is wrong with each of the rest.
fn cni_networks(config: &NetworksConfig, plugins: &Plugins) -> (Vec<NetworkMode>, Vec<String>) {
    let catalog = Catalog::read(&config.cni_config_dir);
    let ignored = |file| format!("ignoring the CNI configuration in {file}");
    let (mut usable, mut troubles) =
        (Vec::new(), Vec::from_iter(catalog.bad_files.iter().map(ignored)));
    for (name, chain) in catalog.networks {
        match plugins.require(&chain) {
            Ok(()) => usable.push(NetworkMode::Cni(name)),
            Err(error) => troubles.push(format!("this node has no network cni/{name}: {error}")),
        }
    }
    (usable, troubles)
}

/// What is wrong with the files in `cni_config_dir`.
pub fn cni_troubles(config: &Config) -> Vec<String> {
    cni_networks(&config.networks, &plugins(config)).1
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

/// Says of each subnet of the bridge that holds one of the host's `addresses` which that is.
pub fn overlaps(config: &NetworksConfig, addresses: &[HostAddress]) -> Vec<String> {
    let overlap = |cni::Subnet { bridge, range }| {
        let overlaps = |it: &&HostAddress| it.interface != bridge && range.contains(&it.ip);
        let HostAddress { interface, ip, .. } = addresses.iter().find(overlaps)?;
        Some(format!(
            "the bridge's subnet {range} holds {ip} of interface {interface}, so tasks on it may \
             be out of reach"
        ))
    };
    config.bridge.subnets().filter_map(overlap).collect()
}
