//! Nomad's agent configuration: defaults, then each file in order, then the flags.

mod acl;
mod artifacts;
mod clashes;
mod client;
mod dns;
mod drivers;
mod files;
mod images;
mod keys;
mod mistakes;
mod networks;
mod profiles;
mod reading;
mod rendering;
mod scheduler;
mod server;
mod settings;
mod storage;
mod store;
mod telemetry;
mod template;
#[cfg(test)]
mod tests;
mod tls;
mod ui;
pub(super) mod value;

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Result;
use jobspec::{Diagnostic, Diagnostics};
use tracing::level_filters::LevelFilter;

pub(super) use self::keys::{Keys, is_within};
use self::reading::Unhonoured;
pub(super) use self::reading::without_excerpts;
use self::settings::{ServiceSettings, Settings};
use self::value::HostAndPort;
use super::args::Args;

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
    pub telemetry: web::Telemetry,
    pub http: Service,
    pub tls: transport::Settings,
    pub acl: acl::Acl,
    pub has_ui: bool,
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
        let own = || bound.map_or_else(|| HostAndPort::named(linux::host_name()), |&ip| ip.into());
        self.advertise.clone().unwrap_or_else(own).or_port(port)
    }
}

impl Config {
    pub fn load(args: Args) -> Result<Self> {
        let mut settings = Settings::new(args.dev);
        let mut mistakes = Vec::new();
        for file in args.options.config.iter().flat_map(|path| files::read(path)) {
            mistakes.extend(file.map_or_else(|unread| vec![unread], |it| settings.read(it)));
        }
        let flags = settings.apply(args);
        mistakes.extend(match mistakes.is_empty() {
            true => clashes::find(&settings),
            // Keys would seem to clash for want of those that could not be read.
            false => settings.refusals().collect(),
        });
        Diagnostics::check(mistakes)?;
        flags.map(|()| Self::of(settings))
    }

    /// Whether `key` is one of those that have no effect.
    pub fn ignores(&self, key: &str) -> bool {
        self.ignored_keys.iter().any(|ignored| is_within(key, ignored))
    }

    /// Places an error of [`transport::Tls::load`].
    pub fn blame_tls(&self, error: &transport::Error) -> Diagnostic {
        let is_at_fault = |file: &Option<PathBuf>| matches!(error, transport::Error::File { path, .. } if Some(path) == file.as_ref());
        let key = self.tls_files().into_iter().find(|(_, file)| is_at_fault(file));
        self.keys.blame(&[key.map_or("tls", |(key, _)| key)], error)
    }

    pub fn tls_files(&self) -> [(&'static str, &Option<PathBuf>); 3] {
        let transport::Settings { ca_file, cert_file, key_file, .. } = &self.tls;
        [("tls.ca_file", ca_file), ("tls.cert_file", cert_file), ("tls.key_file", key_file)]
    }

    fn of(settings: Settings) -> Self {
        let (server, client) = (&settings.server, &settings.client);
        let name = settings.name.clone().unwrap_or_else(linux::host_name);
        let node = client.enabled.then(|| client.node_config());
        let (region, is_server) = (settings.region.clone(), server.enabled);
        let tls = transport::Settings { region, is_server, ..settings.tls.clone() };
        Self {
            tls,
            ignored_keys: settings
                .unhonoured()
                .flat_map(Unhonoured::ignored_keys)
                .cloned()
                .collect(),
            ignored: settings.unhonoured().flat_map(Unhonoured::ignored).collect(),
            http: service(&settings, "HTTP", &settings.http, DEFAULT_HTTP_PORT),
            telemetry: settings.telemetry.finish(&name),
            acl: settings.acl.resolve(),
            has_ui: settings.has_ui,
            control_plane: control_plane(&settings),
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
        }
    }
}

fn control_plane(settings: &Settings) -> ControlPlane {
    if settings.server.enabled {
        let rpc = service(settings, "RPC", &settings.rpc, rpc::DEFAULT_PORT);
        return ControlPlane::Local { rpc, core: settings.server.core_config().into() };
    }
    ControlPlane::Remote { servers: settings.client.servers.clone() }
}

fn service(
    settings: &Settings,
    name: &'static str,
    chosen: &ServiceSettings,
    default_port: u16,
) -> Service {
    Service {
        name,
        addresses: chosen.addresses_or(settings.bind_addr),
        port: chosen.port.unwrap_or(default_port),
        may_move: settings.dev && chosen.port.is_none(),
        advertise: chosen.advertise.clone(),
        limits: chosen.limits,
    }
}
