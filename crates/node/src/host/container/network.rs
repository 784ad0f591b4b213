//! The network that a task starts in, and the names that it resolves there.

use std::net::IpAddr;
use std::path::PathBuf;

use model::{ContainerNetwork, Dns, ExtraHost, Fixture, FixtureId, GroupNetwork, check_hostname};
use oci::bundle::names;

use super::draft::Draft;
use super::error::at;
use super::{Error, Starting, read_optional};
use crate::layout::digest;
use crate::networks::{Attached, OwnResolver};

pub(super) const RESOLV_CONF: &str = "/etc/resolv.conf";
/// The servers that systemd-resolved itself asks.
const RESOLVED_UPSTREAM: &str = "/run/systemd/resolve/resolv.conf";
const RESOLVED_STUB: &str = "127.0.0.53";
/// As many as in the name that Docker gives.
const HOSTNAME_DIGITS: usize = 12;

pub(in crate::host) struct Network {
    /// The group's block, with its references resolved.
    pub group: GroupNetwork,
    /// `None` is the host's network.
    pub joined: Option<(FixtureId, Attached)>,
    /// It is used unless the job or the CNI network names servers.
    pub resolver: Option<OwnResolver>,
}

impl Network {
    pub fn namespace(&self) -> Option<PathBuf> {
        self.joined.as_ref().map(|(_, attached)| attached.namespace.clone())
    }

    /// `own` is what the task's `config` says. `None` means that the host's file will do.
    pub fn resolv_conf(&self, own: &Dns) -> Result<Option<String>, Error> {
        let attached = self.joined.as_ref().map(|(_, attached)| attached);
        let none = Dns::default();
        let chosen =
            names::merge_dns(&[own, &self.group.dns, attached.map_or(&none, |it| &it.dns)]);
        let resolver = self.resolver.as_ref().filter(|_| chosen.servers.is_empty());
        if chosen == none && attached.is_none() && resolver.is_none() {
            return Ok(None);
        }
        chosen.check().map_err(at("dns"))?;
        let of_host = names::parse_resolv_conf(&read_optional(RESOLV_CONF)?);
        let mut usable = match attached {
            Some(_) => seen_from_namespace(of_host.clone())?,
            None => of_host.clone(),
        };
        resolver.iter().for_each(|resolver| resolver.lead(&mut usable));
        let merged = names::merge_dns(&[&chosen, &usable]);
        Ok((merged != of_host).then(|| names::resolv_conf(&merged)))
    }
}

fn seen_from_namespace(mut dns: Dns) -> linux::Result<Dns> {
    if dns.servers == [RESOLVED_STUB] {
        dns.servers = names::parse_resolv_conf(&read_optional(RESOLVED_UPSTREAM)?).servers;
    }
    dns.servers.retain(|server| names::is_reachable_from_namespace(server));
    Ok(dns)
}

impl Starting<'_> {
    /// Tasks in one network have one name, as under Docker. `has_own` is of its uts namespace.
    pub(super) fn hostname(&self, own: &ContainerNetwork, has_own: bool) -> Result<String, Error> {
        let joined = self.network.joined.as_ref().map(|(id, _)| id);
        let is_in_group = joined.is_some_and(|id| id.fixture == Fixture::GroupNetwork);
        let of_group = self.network.group.hostname.as_ref().filter(|_| is_in_group);
        let chosen = own.hostname.iter().chain(of_group).find(|name| has_own && !name.is_empty());
        Ok(match (chosen, joined) {
            (Some(name), _) => {
                check_hostname(name).map(|()| name.clone()).map_err(at("hostname"))?
            }
            (None, Some(id)) if has_own => digest(id.to_string().as_bytes(), HOSTNAME_DIGITS),
            (None, _) => linux::host_name(),
        })
    }

    /// Gives an image `resolv.conf`, `hosts` and `hostname`.
    pub(super) fn add_name_files(
        &self,
        draft: &mut Draft,
        own: &ContainerNetwork,
        hostname: &str,
    ) -> Result<(), Error> {
        let resolv_conf = self.network.resolv_conf(&own.dns)?;
        draft.add_etc_file(
            "resolv.conf",
            resolv_conf.map_or_else(|| read_optional(RESOLV_CONF), Ok)?,
        );
        draft.add_etc_file("hostname", format!("{hostname}\n"));

        let extra = own.extra_hosts.iter().map(|text| ExtraHost::parse(text));
        let extra = extra.collect::<Result<Vec<_>, _>>().map_err(at("config.extra_hosts"))?;
        let node = self.host.info.capacity.address;
        let extra = extra.iter().map(|host| (host.address.unwrap_or(node), host.name.as_str()));
        let (of_host, addresses): (_, &[IpAddr]) = match &self.network.joined {
            Some((_, attached)) => (None, &attached.addresses),
            None => (Some(read_optional("/etc/hosts")?), &[]),
        };
        let itself = addresses.iter().map(|address| (*address, hostname));
        draft.add_etc_file("hosts", names::hosts(of_host.as_deref(), extra.chain(itself)));
        Ok(())
    }
}
