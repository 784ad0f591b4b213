//! What a group needs its node to offer: drivers, kinds of network, and addresses.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use model::{Fixture, Group, NetworkMode, NodeInfo, PortRequest};

use crate::ports;

pub(crate) struct Needs {
    drivers: BTreeSet<&'static str>,
    /// Each with what to say of a node that lacks it.
    modes: BTreeMap<NetworkMode, String>,
    /// Those that name a host network.
    ports: Vec<PortRequest>,
}

impl Needs {
    pub fn of(group: &Group) -> Self {
        let networks = group.tasks.iter().filter_map(|task| Fixture::network_of(group, task));
        Self {
            drivers: group.tasks.iter().map(|task| task.driver.name()).collect(),
            modes: networks.map(|(owner, mode)| (mode.clone(), missing(&owner, &mode))).collect(),
            ports: group.ports.iter().filter(|port| port.host_network.is_some()).cloned().collect(),
        }
    }

    /// An error begins with Nomad's words for what the node lacks, and goes on to say why.
    pub fn check(&self, node: &NodeInfo) -> Result<(), Cow<'_, str>> {
        for name in &self.drivers {
            let why = match node.drivers.get(*name) {
                Some(driver) if driver.usable => continue,
                Some(driver) => &driver.description,
                None => "the node does not have it",
            };
            return Err(format!("missing drivers: {name}: {why}").into());
        }
        let lacking = self.modes.iter().find(|(mode, _)| !node.networks.modes.contains(mode));
        if let Some((_, text)) = lacking {
            return Err(text.into());
        }
        self.ports
            .iter()
            .try_for_each(|port| ports::address(node, port).map(drop))
            .map_err(Cow::Owned)
    }
}

fn missing(owner: &Fixture, mode: &NetworkMode) -> String {
    let needs = match mode {
        NetworkMode::Host | NetworkMode::None => "an agent that runs as root",
        NetworkMode::Bridge => "root, iptables, and the CNI plugins in cni_path",
        NetworkMode::Cni(_) => "its configuration in cni_config_dir, and its plugins in cni_path",
    };
    let way_out = match owner {
        Fixture::TaskNetwork(task) => format!("; or give task {task:?} network_mode = \"host\""),
        Fixture::GroupNetwork | Fixture::Image(_) => String::new(),
    };
    format!("missing network: {mode} needs {needs}{way_out}")
}
