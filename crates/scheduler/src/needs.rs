//! What a group needs its node to offer: drivers, kinds of network, and addresses.

use std::collections::{BTreeMap, BTreeSet};

use model::{Dialect, Fixture, Group, NetworkMode, NodeInfo, PortRequest};

use crate::ports;

/// The attribute in which a node says why it has no bridge.
const WHY_NO_BRIDGE: &str = "tentpeg.bridge.unavailable";

const NO_LEASES: &str =
    "missing leases: stop_on_client_after needs an agent that runs as root, and is new enough";

const TOO_OLD: &str = "agent too old: it would ignore a part of the group; upgrade it";

const ABSENT: &str = "the node does not have it";

pub(crate) struct Needs {
    drivers: BTreeSet<&'static str>,
    /// Each with a namespace that is in it.
    modes: BTreeMap<NetworkMode, Fixture>,
    /// Those that name a host network.
    ports: Vec<PortRequest>,
    is_leased: bool,
    dialect: Dialect,
}

impl Needs {
    pub fn of(group: &Group) -> Self {
        let networks = group.tasks.iter().filter_map(|task| Fixture::network_of(group, task));
        Self {
            drivers: group.tasks.iter().map(|task| task.driver.name()).collect(),
            modes: networks.map(|(owner, mode)| (mode, owner)).collect(),
            ports: group.ports.iter().filter(|port| port.host_network.is_some()).cloned().collect(),
            is_leased: group.lease().is_some(),
            dialect: group.dialect(),
        }
    }

    pub fn is_understood_by(&self, node: &NodeInfo) -> bool {
        self.dialect == Dialect::First || self.dialect <= node.dialect()
    }

    /// An error begins with Nomad's words for what the node lacks, and goes on to say why.
    pub fn check(&self, node: &NodeInfo) -> Result<(), String> {
        for name in &self.drivers {
            let why = match node.drivers.get(*name) {
                Some(driver) if driver.usable => continue,
                Some(driver) => &driver.description,
                None => ABSENT,
            };
            return Err(format!("missing drivers: {name}: {why}"));
        }
        if !self.is_understood_by(node) {
            return Err(TOO_OLD.into());
        }
        if self.is_leased && !node.enforces_leases() {
            return Err(NO_LEASES.into());
        }
        let lacking = self.modes.iter().find(|(mode, _)| !node.networks.modes.contains(mode));
        if let Some((mode, owner)) = lacking {
            return Err(missing(node, mode, owner));
        }
        self.ports.iter().try_for_each(|port| ports::address(node, port).map(drop))
    }
}

fn missing(node: &NodeInfo, mode: &NetworkMode, owner: &Fixture) -> String {
    let why = match mode {
        NetworkMode::Host | NetworkMode::None => "it needs an agent that runs as root",
        NetworkMode::Bridge => node.attributes.get(WHY_NO_BRIDGE).map_or(ABSENT, String::as_str),
        NetworkMode::Cni(_) => "it needs a file in cni_config_dir, and its plugins in cni_path",
    };
    let way_out = match owner {
        Fixture::TaskNetwork(task) => format!("; or give task {task:?} network_mode = \"host\""),
        _ => String::new(),
    };
    format!("missing network: {mode}: {why}{way_out}")
}
