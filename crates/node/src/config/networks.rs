//! The networks that a node offers.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;

pub use cni::{BridgeConfig, IpNet};
pub use dns::{Config as DnsConfig, STANDARD_PORT as DNS_PORT};

#[derive(Debug, Clone)]
pub struct NetworksConfig {
    /// Where CNI plugins are looked for. `CNI_PATH` and the usual places, if it is empty.
    pub cni_path: Vec<PathBuf>,
    pub cni_config_dir: PathBuf,
    pub bridge: BridgeConfig,
    /// Maps a group's ports on every address of the host, unless there are `host_networks`.
    pub bind_wildcard: bool,
    pub preferred_family: AddressFamily,
    pub host_networks: BTreeMap<String, HostNetworkConfig>,
    pub dns: DnsConfig,
}

impl Default for NetworksConfig {
    fn default() -> Self {
        Self {
            cni_path: Vec::new(),
            cni_config_dir: "/opt/cni/config".into(),
            bridge: BridgeConfig::default(),
            bind_wildcard: true,
            preferred_family: AddressFamily::Ipv4,
            host_networks: BTreeMap::new(),
            dns: DnsConfig::default(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressFamily {
    Ipv4,
    Ipv6,
}

impl AddressFamily {
    pub const fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::Ipv4 } else { Self::Ipv6 }
    }
}

/// Picks one of the host's addresses.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct HostNetworkConfig {
    pub cidr: Option<IpNet>,
    pub interface: Option<String>,
    pub reserved_ports: BTreeSet<u16>,
}
