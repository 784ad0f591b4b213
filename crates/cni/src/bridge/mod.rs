//! The built-in network: Nomad's chain of plugins, and the rules for its subnets.
//!
//! Its name and the place of its leases are Nomad's too. So every agent on a host, of either kind,
//! draws from one set of addresses, and no lease outlasts a reboot.

mod device;
mod rules;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, thread};

use ipnet::IpNet;
use linux::Context;
use linux::files::{if_present, names_in, remove_file};
use serde_json::json;

use self::device::Use;
use self::rules::{ADMIN_CHAIN, Rules};
use crate::chain::Plugin;
use crate::mark::{Mark, Progress, make_directory, remove_directory};
use crate::{Attachments, Chain, Plugins, PortMapping, Request, Result};

const NETWORK: &str = "nomad";
const LEASES: &str = "/run/cni";
/// The oldest that the firewall plugin takes.
const VERSION: &str = "0.4.0";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BridgeConfig {
    /// Of the interface.
    pub name: String,
    pub subnet: IpNet,
    pub subnet_ipv6: Option<IpNet>,
    /// Lets a namespace reach itself through the host's address.
    pub hairpin: bool,
}

impl Default for BridgeConfig {
    fn default() -> Self {
        let subnet = IpNet::new_assert([172, 26, 64, 0].into(), 20);
        Self { name: NETWORK.to_owned(), subnet, subnet_ipv6: None, hairpin: false }
    }
}

impl BridgeConfig {
    /// Fails, and names what to install, unless the host has all that it takes. It runs nothing.
    pub fn require(&self, plugins: &Plugins) -> Result<()> {
        plugins.require(&self.chain(true, false))?;
        self.subnets().try_for_each(|subnet| rules::program(subnet.range).map(drop))
    }

    pub fn subnets(&self) -> impl Iterator<Item = Subnet> {
        let ranges = [self.subnet].into_iter().chain(self.subnet_ipv6);
        ranges.map(|range| Subnet { bridge: self.name.clone(), range })
    }

    /// There is no `ipMasq`, whose rules DEL leaves behind if the namespace has gone.
    fn chain(&self, has_ports: bool, may_renumber: bool) -> Chain {
        let ranges =
            Vec::from_iter(self.subnets().map(|it| json!([{"subnet": it.range.to_string()}])));
        let anywhere = |it: Subnet| if it.range.addr().is_ipv4() { "0.0.0.0/0" } else { "::/0" };
        let routes = Vec::from_iter(self.subnets().map(|it| json!({"dst": anywhere(it)})));
        let bridge = json!({
            "type": "bridge",
            "bridge": self.name,
            "isGateway": true,
            "forceAddress": may_renumber,
            "hairpinMode": self.hairpin,
            "ipam": {"type": "host-local", "ranges": ranges, "routes": routes, "dataDir": LEASES},
        });
        let firewall = json!({"type": "firewall", "backend": "iptables", "iptablesAdminChainName": ADMIN_CHAIN});
        let portmap =
            json!({"type": "portmap", "capabilities": {"portMappings": true}, "snat": true});
        let plugins = [bridge, firewall].into_iter().chain(has_ports.then_some(portmap));
        let (name, version) = (NETWORK.to_owned(), Some(VERSION.to_owned()));
        Chain { name, version, choices: Vec::new(), plugins: plugins.map(Plugin).collect() }
    }
}

/// A range of addresses on a bridge, for which an agent has firewall rules.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Subnet {
    pub bridge: String,
    pub range: IpNet,
}

impl Subnet {
    /// Those in a [`Bridge`]'s `records`.
    pub fn recorded_in(records: &Path) -> linux::Result<Vec<Self>> {
        Ok(names_in(records)?.iter().filter_map(|name| Self::from_file_name(name)).collect())
    }

    fn file_name(&self) -> String {
        format!("{},{},{}", self.bridge, self.range.addr(), self.range.prefix_len())
    }

    fn from_file_name(name: &str) -> Option<Self> {
        let (bridge, range) = name.split_once(',')?;
        Some(Self { bridge: bridge.to_owned(), range: range.replace(',', "/").parse().ok()? })
    }
}

#[derive(Debug)]
pub struct Bridge {
    config: BridgeConfig,
    attachments: Attachments,
    /// Has an empty file for each subnet, which is made before its rules.
    records: PathBuf,
    /// The comment on this agent's rules.
    owner: String,
    /// Held while rules change, so that none is added twice.
    changing: Mutex<()>,
}

impl Bridge {
    /// `records` must go with a reboot.
    pub fn new(
        config: BridgeConfig,
        attachments: Attachments,
        records: PathBuf,
        owner: String,
    ) -> Self {
        Self { config, attachments, records, owner, changing: Mutex::default() }
    }

    /// As [`Attachments::attach`], with the bridge's chain in place of the request's.
    pub fn attach(&self, name: &str, request: Request) -> Result<()> {
        self.plug_in(name, request, self.config.hairpin)
    }

    /// The namespace reaches its own mapped ports, whatever the configuration says.
    pub fn attach_with_hairpin(&self, name: &str, request: Request) -> Result<()> {
        self.plug_in(name, request, true)
    }

    fn plug_in(&self, name: &str, request: Request, hairpin: bool) -> Result<()> {
        self.config.require(&self.attachments.plugins)?;
        self.drop_former_subnets()?;
        make_directory(&self.records)?;
        for record in self.config.subnets().map(|it| self.records.join(it.file_name())) {
            fs::write(&record, "").context("create", &record)?;
        }
        let device = Use::begin(&self.config.name)?;
        let config = BridgeConfig { hairpin, ..self.config.clone() };
        let chain = config.chain(!request.ports.is_empty(), device.may_renumber);
        // A reload of the host's firewall drops the rules, so they are checked every time. That
        // costs no time beside the plugins.
        thread::scope(|scope| {
            let check = || self.config.subnets().all(|subnet| self.rules(subnet).are_in_place());
            let check = thread::Builder::new().name("rules".into()).spawn_scoped(scope, check);
            self.attachments.attach_and(name, Request { chain, ..request }, || {
                if check.is_ok_and(|check| check.join().unwrap_or(false)) {
                    return Ok(());
                }
                let _changing = self.lock();
                self.config.subnets().try_for_each(|subnet| self.rules(subnet).install())
            })
        })
    }

    /// Writes a lost mark again, if the leases show that `container_id` is on the bridge.
    pub fn salvage(&self, name: &str, container_id: &str) -> Result<()> {
        if self.attachments.mark(name)?.is_some() {
            return Ok(());
        }
        let leased = leased_to(container_id)?.into_iter().map(|address| {
            let version = if address.is_ipv4() { "4" } else { "6" };
            json!({"version": version, "address": IpNet::from(address).to_string()})
        });
        let ips = Vec::from_iter(leased);
        if ips.is_empty() {
            return Ok(());
        }
        let chain = self.config.chain(true, false);
        let (owed, result) =
            (chain.plugins.len(), Some(json!({"cniVersion": VERSION, "ips": ips})));
        let progress = Progress { owed, added: owed, result, is_up: true, ..Progress::default() };
        // Given any mapping at all, portmap removes every rule of the container.
        let ports = vec![PortMapping { address: None, host: 1, inside: 1 }];
        let request =
            Request { container_id: container_id.into(), chain, ports, ..Request::default() };
        Ok(self.attachments.write_mark(name, &Mark::new(request, progress))?)
    }

    /// Those that this agent may have rules for.
    pub fn subnets(&self) -> linux::Result<Vec<Subnet>> {
        Subnet::recorded_in(&self.records)
    }

    /// Removes what is left of an earlier configuration, once no namespace can be using it.
    pub fn drop_former_subnets(&self) -> Result<()> {
        let mut former = self.subnets()?;
        former.retain(|subnet| self.config.subnets().all(|current| current != *subnet));
        if former.is_empty() || !self.attachments.traces()?.is_empty() {
            return Ok(());
        }
        former.into_iter().try_for_each(|subnet| self.drop_subnet(subnet))
    }

    /// Removes this agent's rules, and the bridge if Tentpeg made it and nobody is on it.
    pub fn vacate(&self) -> Result<()> {
        self.subnets()?.into_iter().try_for_each(|subnet| self.drop_subnet(subnet))?;
        Ok(remove_directory(&self.records)?)
    }

    fn drop_subnet(&self, subnet: Subnet) -> Result<()> {
        let _changing = self.lock();
        device::remove_if_idle(&subnet.bridge)?;
        let record = self.records.join(subnet.file_name());
        self.rules(subnet).remove()?;
        Ok(remove_file(&record)?)
    }

    fn rules(&self, subnet: Subnet) -> Rules<'_> {
        Rules { subnet, owner: &self.owner, timeout: self.attachments.plugins.timeout }
    }

    fn lock(&self) -> MutexGuard<'_, ()> {
        self.changing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// host-local keeps a file for each address, whose first line is its holder.
fn leased_to(container_id: &str) -> linux::Result<Vec<IpAddr>> {
    let (directory, mut leased) = (Path::new(LEASES).join(NETWORK), Vec::new());
    for name in names_in(&directory)? {
        let (Ok(address), path) = (name.parse(), directory.join(&name)) else { continue };
        let lease = if_present(fs::read_to_string(&path).context("read", &path))?;
        if lease.is_some_and(|lease| lease.lines().next() == Some(container_id)) {
            leased.push(address);
        }
    }
    leased.sort();
    Ok(leased)
}
