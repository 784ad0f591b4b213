//! The top level of a configuration file, and the flags.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jobspec::hcl1::{self, Body, Document};
use jobspec::{Diagnostic, Diagnostics, Source};
use tracing::level_filters::LevelFilter;

use super::acl::AclSettings;
use super::client::ClientSettings;
use super::keys::Keys;
use super::reading::{NO_MEANING, NOT_YET, Unhonoured, merge, parsed, set};
use super::server::ServerSettings;
use super::telemetry::TelemetrySettings;
use super::value::{self, HostAndPort};
use super::{mistakes, tls};
use crate::agent::args::{Args, Recover};

const MEANINGLESS: &[&str] = &[
    "autopilot",
    "disable_anonymous_signature",
    "disable_update_check",
    "enable_debug",
    "eventlog",
    "leave_on_interrupt",
    "leave_on_terminate",
    "plugin_dir",
    "reporting",
    "rpc",
];

const UNBUILT: &[&str] = &["consul", "http_api_response_headers", "vault"];

const OTHER_LOGS: &[&str] = &[
    "enable_syslog",
    "log_file",
    "log_include_location",
    "log_rotate_bytes",
    "log_rotate_duration",
    "log_rotate_max_files",
    "syslog_facility",
];

pub(super) const UNPROTECTED: &str =
    "Tentpeg cannot give this protection yet, and will not run as though it did";

/// What the defaults, the files and the flags have said so far.
#[derive(Debug)]
pub(super) struct Settings {
    pub dev: bool,
    pub data_dir: Option<PathBuf>,
    pub name: Option<String>,
    pub region: String,
    pub datacenter: String,
    pub log_level: LevelFilter,
    pub log_json: bool,
    pub telemetry: TelemetrySettings,
    pub recover: Recover,
    pub bind_addr: Option<IpAddr>,
    pub allow_insecure: bool,
    pub http: ServiceSettings,
    pub rpc: ServiceSettings,
    pub tls: transport::Settings,
    pub acl: AclSettings,
    pub has_ui: bool,
    pub server: ServerSettings,
    pub client: ClientSettings,
    pub unhonoured: Unhonoured,
    pub keys: Keys,
}

#[derive(Debug, Default)]
pub(super) struct ServiceSettings {
    pub addresses: Option<Vec<IpAddr>>,
    pub port: Option<u16>,
    pub advertise: Option<HostAndPort>,
    pub limits: transport::Limits,
}

impl ServiceSettings {
    pub fn addresses_or(&self, bind_addr: Option<IpAddr>) -> Vec<IpAddr> {
        let bound = || vec![bind_addr.unwrap_or(Ipv4Addr::LOCALHOST.into())];
        self.addresses.clone().unwrap_or_else(bound)
    }
}

impl Settings {
    pub fn new(dev: bool) -> Self {
        let client = ClientSettings::new(dev);
        Self {
            dev,
            data_dir: None,
            name: None,
            region: client.node.region.clone(),
            datacenter: client.node.datacenter.clone(),
            log_level: LevelFilter::INFO,
            log_json: false,
            telemetry: TelemetrySettings::default(),
            recover: Recover::default(),
            bind_addr: None,
            allow_insecure: false,
            http: ServiceSettings::default(),
            rpc: ServiceSettings::default(),
            tls: transport::Settings::default(),
            acl: AclSettings::default(),
            has_ui: true,
            server: ServerSettings { enabled: dev, ..ServerSettings::default() },
            client,
            unhonoured: Unhonoured::default(),
            keys: Keys::default(),
        }
    }

    /// Takes what is sound in a file, and returns what is not.
    pub fn read(&mut self, source: Source) -> Vec<Diagnostic> {
        let mut document = match hcl1::parse(source) {
            Ok(document) => document,
            Err(errors) => return errors.iter().cloned().collect(),
        };
        let mut found = mistakes::weed(&mut document, |it| Self::new(self.dev).read_document(it));
        self.keys.add(&document);
        found.extend(
            self.read_document(&document).err().iter().flat_map(Diagnostics::iter).cloned(),
        );
        found
    }

    /// As in Nomad, what a disabled block says does not matter.
    pub fn unhonoured(&self) -> impl Iterator<Item = &Unhonoured> {
        let (server, client) = (&self.server, &self.client);
        let in_force = [
            Some(&self.unhonoured),
            server.enabled.then_some(&server.unhonoured),
            server.enabled.then_some(server.unhonoured_of_peers()),
            client.enabled.then_some(&client.unhonoured),
        ];
        in_force.into_iter().flatten()
    }

    pub fn refusals(&self) -> impl Iterator<Item = Diagnostic> {
        self.unhonoured().flat_map(|block| block.refusals(self.data_dir.as_deref()))
    }

    fn read_document(&mut self, document: &Document) -> Result<(), Diagnostics> {
        let mut body = document.body();
        set(&mut self.data_dir, parsed(&mut body, "data_dir", value::absolute_path)?);
        merge(&mut self.name, body.string("name")?);
        merge(&mut self.region, body.string("region")?);
        set(&mut self.datacenter, parsed(&mut body, "datacenter", value::datacenter)?);
        set(&mut self.log_level, parsed(&mut body, "log_level", value::log_level)?);
        merge(&mut self.log_json, body.bool("log_json")?);
        self.telemetry.read(&mut body, &mut self.unhonoured);
        self.read_network(&mut body)?;
        if let Some(block) = body.block("acl")? {
            self.acl.read(block, &mut self.server.core.acl, &mut self.unhonoured)?;
        }
        super::ui::read(&mut body, &mut self.has_ui, &mut self.unhonoured);
        if let Some(block) = body.block("server")? {
            self.server.read(block)?;
        }
        if let Some(block) = body.block("client")? {
            self.client.read(block)?;
        }
        for (name, block) in body.labelled_blocks("plugin")? {
            self.client.read_plugin(&name, block)?;
        }
        self.read_unhonoured(&mut body)?;
        body.finish()
    }

    fn read_network(&mut self, body: &mut Body) -> Result<(), Diagnostics> {
        set(&mut self.bind_addr, parsed(body, "bind_addr", value::ip_address)?);
        // Unlike Nomad's switches, this one can be turned off again by a later file.
        set(&mut self.allow_insecure, body.bool("allow_insecure")?);
        tls::read(body, &mut self.tls, &mut self.unhonoured)?;
        tls::read_limits(body, &mut self.http.limits, &mut self.rpc.limits)?;
        self.read_services(body, "addresses", |service, block, key| {
            set(&mut service.addresses, parsed(block, key, value::ip_addresses)?);
            Ok(())
        })?;
        self.read_services(body, "ports", |service, block, key| {
            merge(&mut service.port, block.integer::<u16>(key)?);
            Ok(())
        })?;
        self.read_services(body, "advertise", |service, block, key| {
            set(&mut service.advertise, parsed(block, key, value::host_and_port)?);
            Ok(())
        })
    }

    /// Reads a block that has a key for each service.
    fn read_services(
        &mut self,
        body: &mut Body,
        name: &str,
        read: impl Fn(&mut ServiceSettings, &mut Body, &str) -> Result<(), Diagnostics>,
    ) -> Result<(), Diagnostics> {
        let Some(mut block) = body.block(name)? else { return Ok(()) };
        read(&mut self.http, &mut block, "http")?;
        read(&mut self.rpc, &mut block, "rpc")?;
        self.unhonoured.ignore(&mut block, &["serf"], NO_MEANING);
        block.finish()
    }

    fn read_unhonoured(&mut self, body: &mut Body) -> Result<(), Diagnostics> {
        let unhonoured = &mut self.unhonoured;
        unhonoured.ignore(body, MEANINGLESS, NO_MEANING);
        unhonoured.ignore(body, UNBUILT, NOT_YET);
        unhonoured.ignore(body, OTHER_LOGS, "Tentpeg logs to standard error");
        unhonoured.refuse(body, &["keyring", "sentinel"], UNPROTECTED);
        if let Some(mut block) = body.block("audit")? {
            unhonoured.refuse(&mut block, &["enabled"], UNPROTECTED);
            // Any other key might be a misspelt switch, so each is named in the log.
            unhonoured.ignore_rest(&block, NOT_YET);
        }
        Ok(())
    }

    pub fn apply(&mut self, args: Args) -> Result<()> {
        let data_dir = args.options.data_dir.map(std::path::absolute).transpose();
        set(&mut self.data_dir, data_dir.context("cannot use -data-dir")?);
        merge(&mut self.name, args.node);
        merge(&mut self.region, args.region);
        merge(&mut self.datacenter, args.dc);
        set(&mut self.log_level, args.options.log_level);
        self.log_json |= args.log_json;
        self.recover = args.recover;
        set(&mut self.bind_addr, args.bind);
        self.server.enabled |= args.server;
        let expects_peers = args.bootstrap_expect.is_some_and(|count| count > 1);
        anyhow::ensure!(
            !expects_peers || self.server.etcd.is_some(),
            "-bootstrap-expect: {}",
            super::server::ONE_SERVER
        );

        let ClientSettings { enabled, servers, node, .. } = &mut self.client;
        *enabled |= args.client;
        servers.extend(args.servers);
        merge(&mut node.class, args.node_class);
        set(&mut node.pool, args.node_pool);
        node.meta.extend(args.meta);
        merge(&mut node.network_interface, args.network_interface);
        Ok(())
    }
}
