//! The networks of groups and of containers.

mod offer;
mod request;
mod resolver;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use cni::{Attachments, Bridge, Catalog, Plugins, Request};
use model::call::HoldingKind;
use model::{AttemptId, Dns, Fixture, FixtureId, NetworkMode};

pub(crate) use self::offer::fingerprint;
pub use self::offer::{cni_troubles, overlaps};
pub(crate) use self::request::{arguments, ports};
pub(crate) use self::resolver::{OwnResolver, listen};
use crate::Config;
use crate::layout::{Layout, digest};
use crate::sighting::{Owner, Sighting};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not up")]
    NotUp(FixtureId),
    #[error("no task uses {0}")]
    Unused(FixtureId),
    #[error("a network namespace needs an agent that runs as root")]
    NotRoot,
    #[error(
        "port {label:?} is on {address}, but the bridge has no IPv6 subnet; \
         set client.bridge_network_subnet_ipv6"
    )]
    NoIpv6 { label: String, address: IpAddr },
    #[error("cannot list the host's addresses: {0}")]
    Addresses(std::io::Error),
    #[error(transparent)]
    Cni(#[from] cni::Error),
    #[error(transparent)]
    System(#[from] linux::Error),
}

impl Error {
    /// Whether another try at the same job on this node is bound to fail too.
    pub(crate) const fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Unused(_)
                | Self::NotRoot
                | Self::NoIpv6 { .. }
                | Self::Cni(cni::Error::Argument { .. })
        )
    }
}

/// A network that a task can join.
#[derive(Debug, Clone)]
pub(crate) struct Attached {
    /// Where its namespace is pinned.
    pub namespace: PathBuf,
    /// The name of the interface that has the addresses.
    pub interface: Option<String>,
    pub addresses: Vec<IpAddr>,
    /// What its plugins said to use.
    pub dns: Dns,
}

impl Layout {
    /// Holds a directory for each namespace, with its pin and its mark.
    pub fn networks(&self) -> PathBuf {
        self.mount_root.join("networks")
    }

    /// Names the bridge's subnets that this agent has firewall rules for.
    fn subnets(&self) -> PathBuf {
        self.mount_root.join("subnets")
    }

    /// Holds the marks that must outlast both a reboot and a wipe of `data_dir`.
    fn lasting_networks(&self) -> PathBuf {
        self.sibling("-networks")
    }
}

pub(crate) struct Networks {
    attachments: Attachments,
    bridge: Bridge,
    config_dir: PathBuf,
}

impl Networks {
    pub fn new(config: &Config, layout: &Layout) -> Self {
        let attachments =
            Attachments::new(layout.networks(), layout.lasting_networks(), plugins(config));
        let (bridge, owner) =
            (config.networks.bridge.clone(), format!("tentpeg.{}", layout.instance));
        Self {
            bridge: Bridge::new(bridge, attachments.clone(), layout.subnets(), owner),
            attachments,
            config_dir: config.networks.cni_config_dir.clone(),
        }
    }

    /// It reads only the host, and calls no plugin.
    pub fn attached(&self, id: &FixtureId) -> Result<Attached, Error> {
        let found = self.attachments.attached(&name(id))?;
        let cni::Attached { namespace, outcome } = found.ok_or_else(|| Error::NotUp(id.clone()))?;
        let cni::Outcome { interface, addresses, dns } = outcome;
        Ok(Attached { namespace, interface, addresses, dns })
    }

    /// Says whether it is up, after restoring a mark or a pin that a stranger has removed.
    /// `residents` lists the processes of the tasks that joined it.
    pub fn revive(
        &self,
        id: &FixtureId,
        residents: impl FnOnce() -> linux::Result<Vec<u32>>,
    ) -> Result<bool, Error> {
        if !linux::is_root() {
            return Err(Error::NotRoot);
        }
        self.bridge.salvage(&name(id), &container_id(id))?;
        Ok(self.attachments.revive(&name(id), residents)?)
    }

    /// Makes it anew, in place of whatever there is of it.
    pub fn make(
        &self,
        id: &FixtureId,
        mode: &NetworkMode,
        arguments: cni::Arguments,
        ports: Vec<cni::PortMapping>,
    ) -> Result<(), Error> {
        let (name, container_id) = (name(id), container_id(id));
        let request = Request { container_id, arguments, ports, ..Request::default() };
        Ok(match mode {
            // Under Docker, a container reaches the ports that it publishes.
            NetworkMode::Bridge if id.fixture != Fixture::GroupNetwork => {
                self.bridge.attach_with_hairpin(&name, request)
            }
            NetworkMode::Bridge => self.bridge.attach(&name, request),
            NetworkMode::Cni(network) => {
                let chain = Catalog::read(&self.config_dir).into_network(network)?;
                self.attachments.attach(&name, Request { chain, outlasts_boot: true, ..request })
            }
            NetworkMode::None | NetworkMode::Host => self.attachments.attach(&name, request),
        }?)
    }

    pub fn release(&self, id: &FixtureId) -> Result<(), Error> {
        if !linux::is_root() {
            return Ok(());
        }
        self.bridge.salvage(&name(id), &container_id(id))?;
        self.attachments.detach(&name(id))?;
        // They are not the allocation's, so they do not hold up its end.
        if let Err(error) = self.bridge.drop_former_subnets() {
            tracing::warn!(%error, "cannot remove the rules of the bridge's former subnet");
        }
        Ok(())
    }

    /// It reads only names.
    pub fn marked(&self) -> Result<BTreeSet<FixtureId>, Error> {
        Ok(self.attachments.traces()?.iter().filter_map(|(name, _)| named(name)).collect())
    }

    pub fn survey(&self) -> linux::Result<Vec<Sighting>> {
        let sighting = |owner, name| Sighting { owner, kind: HoldingKind::Network, name };
        let namespaces = self.attachments.traces()?.into_iter().map(|(name, directory)| {
            let owner = named(&name).map_or(Owner::Nobody, Owner::Fixture);
            sighting(owner, directory.display().to_string())
        });
        let subnets = self.bridge.subnets()?.into_iter().map(|subnet| {
            sighting(Owner::Agent, format!("rules for {} on {}", subnet.range, subnet.bridge))
        });
        Ok(namespaces.chain(subnets).collect())
    }

    /// Removes what is the agent's own. No network may be left.
    pub fn vacate(&self) -> Result<(), Error> {
        self.attachments.vacate()?;
        Ok(self.bridge.vacate()?)
    }
}

/// Whether any may be up.
pub(crate) fn are_any(layout: &Layout) -> bool {
    !linux::files::names_in(&layout.networks()).is_ok_and(|names| names.is_empty())
}

pub(crate) fn plugins(config: &Config) -> Plugins {
    Plugins::new(&config.networks.cni_path, config.plugin_call_timeout)
}

/// A container's own network is spelled as an attempt numbered 0, which makes any task's name a
/// file's. These name what is on hosts, so they cannot change.
fn name(id: &FixtureId) -> String {
    match &id.fixture {
        Fixture::TaskNetwork(task) => {
            AttemptId { alloc: id.alloc, task: task.clone(), number: 0 }.to_string()
        }
        _ => id.alloc.to_string(),
    }
}

fn named(text: &str) -> Option<FixtureId> {
    let id = match text.parse::<AttemptId>() {
        Ok(it) => FixtureId { alloc: it.alloc, fixture: Fixture::TaskNetwork(it.task) },
        Err(_) => FixtureId { alloc: text.parse().ok()?, fixture: Fixture::GroupNetwork },
    };
    (name(&id) == text).then_some(id)
}

/// Plugins put it in firewall rules, and take few characters in it.
fn container_id(id: &FixtureId) -> String {
    match &id.fixture {
        Fixture::TaskNetwork(task) => format!("{}-{}", id.alloc, digest(task.as_bytes(), 16)),
        _ => id.alloc.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use model::AllocId;

    use super::*;

    #[test]
    fn a_networks_name_is_one_file_and_tells_its_owner() {
        let own = ["web", "../a b", "x.0", "%2F"].map(|task| Fixture::TaskNetwork(task.into()));
        for fixture in own.into_iter().chain([Fixture::GroupNetwork]) {
            let id = FixtureId { alloc: AllocId::MAX, fixture };
            assert!(!name(&id).contains('/'));
            assert_eq!(named(&name(&id)), Some(id));
        }
        assert_eq!(named(&format!("{}.web.1", AllocId::MAX)), None);
    }
}
