//! The keys of the `client` block that are about networks.

use jobspec::Diagnostics;
use jobspec::hcl1::Body;

use super::reading::{NOT_YET, Unhonoured};

// SCAFFOLD
const UNBUILT: &[&str] = &[
    "bind_wildcard_default_host_network",
    "bridge_network_hairpin_mode",
    "bridge_network_name",
    "bridge_network_subnet",
    "bridge_network_subnet_ipv6",
    "cni_config_dir",
    "cni_path",
    "host_network",
    "preferred_address_family",
];

pub(super) fn read(
    body: &mut Body,
    _networks: &mut node::NetworksConfig,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostics> {
    unhonoured.ignore(body, UNBUILT, NOT_YET);
    Ok(())
}
