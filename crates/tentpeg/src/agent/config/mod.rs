//! Nomad's agent configuration: defaults, then each file in order, then the flags.

mod acl;
mod artifacts;
mod client;
mod dns;
mod drivers;
mod files;
mod images;
mod keys;
mod networks;
mod profiles;
mod reading;
mod rendering;
mod scheduler;
mod server;
mod settings;
mod storage;
mod store;
mod template;
#[cfg(test)]
mod tests;
mod tls;
pub(super) mod value;

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use jobspec::Diagnostics;
use tracing::level_filters::LevelFilter;

pub(super) use self::keys::{Keys, is_within};
use self::reading::Unhonoured;
use self::settings::{ServiceSettings, Settings};
use self::value::HostAndPort;
use super::args::{Args, Recover};

const DEFAULT_HTTP_PORT: u16 = 4646;

/// All that an agent needs to start, checked.
#[derive(Debug, Clone)]
pub(super) struct Config {
    /// Stopping the agent stops its tasks.
    pub dev: bool,
    /// Only a dev agent may have none, and gets a temporary one.
    pub data_dir: Option<PathBuf>,
    pub name: String,
    pub region: String,
    pub datacenter: String,
    pub log_level: LevelFilter,
    pub log_json: bool,
    pub http: Service,
    pub tls: transport::Settings,
    pub acl: acl::Acl,
    pub control_plane: ControlPlane,
    /// The store of a server that is one of several.
    pub etcd: Option<::server::EtcdConfig>,
    pub key_file: Option<PathBuf>,
    pub profiles: Option<::server::ProfileWatch>,
    /// Its `data_dir` and `http_address` are not known until the agent starts.
    pub node: Option<node::Config>,
    /// A line for the log about each setting that has no effect.
    pub ignored: Vec<String>,
    ignored_keys: Vec<String>,
    pub keys: Keys,
}

#[derive(Debug, Clone)]
pub(super) enum ControlPlane {
    Local { rpc: Service, core: Box<::server::CoreConfig> },
    Remote { servers: Vec<String> },
}

/// Where to listen for one protocol.
#[derive(Debug, Clone)]
pub(super) struct Service {
    pub name: &'static str,
    pub addresses: Vec<IpAddr>,
    pub port: u16,
    /// Whether any free port will do if this one is taken.
    pub may_move: bool,
    pub advertise: Option<HostAndPort>,
    pub limits: transport::Limits,
}

impl Service {
    /// `HOST:PORT` at which others reach the service, once it listens on `port`.
    pub fn advertised(&self, port: u16) -> String {
        let bound = self.addresses.iter().find(|address| !address.is_unspecified());
        let own = || bound.map_or_else(|| HostAndPort::named(host_name()), |&ip| ip.into());
        self.advertise.clone().unwrap_or_else(own).or_port(port)
    }
}

impl Config {
    pub fn load(args: Args) -> Result<Self> {
        let mut settings = Settings::new(args.dev);
        for path in &args.options.config {
            for source in files::read(path)? {
                settings.read(source)?;
            }
        }
        settings.apply(args)?;
        Self::check(settings)
    }

    /// Whether `key` is one of those that have no effect.
    pub fn ignores(&self, key: &str) -> bool {
        self.ignored_keys.iter().any(|ignored| is_within(key, ignored))
    }

    fn check(settings: Settings) -> Result<Self> {
        let (server, client) = (&settings.server, &settings.client);
        ensure!(
            server.enabled || client.enabled,
            "the agent has nothing to do: pass -server, -client or -dev, or a -config that enables \
             the server or the client"
        );
        ensure!(
            settings.dev || settings.data_dir.is_some(),
            "the agent needs a directory for its state: set data_dir, or pass -data-dir"
        );

        // As in Nomad, what a disabled block says does not matter.
        let in_force = [
            Some(&settings.unhonoured),
            server.enabled.then_some(&server.unhonoured),
            server.enabled.then_some(server.unhonoured_of_peers()),
            client.enabled.then_some(&client.unhonoured),
        ];
        let in_force = || in_force.into_iter().flatten();
        let data_dir = settings.data_dir.as_deref();
        Diagnostics::check(in_force().flat_map(|block| block.refusals(data_dir)))?;
        if client.enabled {
            client.storage.check(&client.node, data_dir)?;
        }

        let name = settings.name.clone().unwrap_or_else(host_name);
        let node = client.enabled.then(|| client.node_config()).transpose()?;
        let (region, is_server) = (settings.region.clone(), server.enabled);
        let tls = transport::Settings { region, is_server, ..settings.tls.clone() };
        Ok(Self {
            tls,
            ignored_keys: in_force().flat_map(Unhonoured::ignored_keys).cloned().collect(),
            ignored: in_force().flat_map(Unhonoured::ignored).collect(),
            http: service(&settings, "HTTP", &settings.http, settings.tls.http, DEFAULT_HTTP_PORT)?,
            acl: settings.acl.check(&server.core.acl)?,
            control_plane: control_plane(&settings)?,
            etcd: server.etcd.clone(),
            key_file: server.key_file.clone(),
            profiles: server.profiles.clone(),
            node: node.map(|node| node::Config {
                name: Some(name.clone()),
                serves_https: settings.tls.http,
                region: settings.region.clone(),
                datacenter: settings.datacenter.clone(),
                ..node
            }),
            name,
            keys: settings.keys,
            dev: settings.dev,
            data_dir: settings.data_dir,
            region: settings.region,
            datacenter: settings.datacenter,
            log_level: settings.log_level,
            log_json: settings.log_json,
        })
    }
}

fn control_plane(settings: &Settings) -> Result<ControlPlane> {
    if settings.server.enabled {
        let rpc = service(settings, "RPC", &settings.rpc, settings.tls.rpc, rpc::DEFAULT_PORT)?;
        return Ok(ControlPlane::Local { rpc, core: settings.server.core_config().into() });
    }
    let servers = settings.client.servers.clone();
    let needs_none = settings.recover == Recover::Cleanup;
    ensure!(
        needs_none || !servers.is_empty(),
        "the node has no server: set client.servers, or pass -servers"
    );
    Ok(ControlPlane::Remote { servers })
}

fn service(
    settings: &Settings,
    name: &'static str,
    chosen: &ServiceSettings,
    has_tls: bool,
    default_port: u16,
) -> Result<Service> {
    let bind = settings.bind_addr.unwrap_or(Ipv4Addr::LOCALHOST.into());
    let addresses = chosen.addresses.clone().unwrap_or_else(|| vec![bind]);
    let exposed = addresses.iter().find(|address| !address.to_canonical().is_loopback());
    let tls = (!has_tls).then(|| format!("tls.{}", name.to_lowercase()));
    let acl = (!settings.acl.enabled).then(|| "acl.enabled".to_owned());
    let lacking = Vec::from_iter(tls.into_iter().chain(acl)).join(" and ");
    if let Some(address) = exposed.filter(|_| !settings.allow_insecure && !lacking.is_empty()) {
        bail!(
            "refusing to listen for {name} on {address}: without {lacking}, a stranger on that \
             network could run code as root on every node\n\
             Turn on TLS and ACLs, bind to 127.0.0.1 or, on a network that you trust, set \
             allow_insecure = true in a configuration file."
        );
    }
    Ok(Service {
        name,
        addresses,
        port: chosen.port.unwrap_or(default_port),
        may_move: settings.dev && chosen.port.is_none(),
        advertise: chosen.advertise.clone(),
        limits: chosen.limits,
    })
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
