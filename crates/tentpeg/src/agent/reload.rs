//! SIGHUP: reads the configuration again, and applies what a running agent can take.

use std::mem::discriminant;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use tokio::sync::watch;
use transport::Tls;

use super::config::{ControlPlane, Keys, is_within, without_excerpts};
use super::{Args, Config};

/// The keys and blocks that a reload applies. Any other needs a restart.
const RELOADED: &[&str] = &["log_level", "tls"];

/// Those that it applies to a node, but for [`NOT_OF_NODE`].
const OF_NODE: &[&str] = &[
    "client.artifact",
    "client.chroot_env",
    "client.host_volume",
    "client.meta",
    "client.node_class",
    "client.node_pool",
    "client.options",
    "client.reserved",
    "client.server_join",
    "client.servers",
    "client.template",
    "plugin",
];
const NOT_OF_NODE: &[&str] = &["plugin.docker.config.gc"];

/// The running parts that a reload reaches.
#[derive(Clone)]
pub(super) struct Parts {
    pub tls: Tls,
    /// Those that a node without a server of its own dials.
    pub servers: watch::Sender<Vec<String>>,
    pub node: Option<node::Handle>,
}

/// One reload runs at a time, so that an earlier one cannot finish after a later one.
pub(super) struct Reloader(Arc<Mutex<State>>);

struct State {
    args: Args,
    parts: Parts,
    /// What the agent started with.
    started: Config,
    /// What the files said at the last reload that succeeded.
    applied: Keys,
    /// Of this reload. Each line has it, or the log would hold an answer back as a repeat.
    number: u64,
}

impl Reloader {
    pub fn new(args: Args, started: Config, parts: Parts) -> Self {
        let applied = started.keys.clone();
        Self(Arc::new(Mutex::new(State { args, parts, started, applied, number: 0 })))
    }

    /// It does not wait, since the files may be on a disk that hangs. Call it within a runtime.
    pub fn request(&self) {
        let state = self.0.clone();
        tokio::task::spawn_blocking(move || {
            state.lock().unwrap_or_else(PoisonError::into_inner).reload();
        });
    }
}

impl State {
    fn reload(&mut self) {
        super::supervisor::reloading();
        self.number += 1;
        match Config::load(self.args.clone()).and_then(|new| self.apply(&new).map(|()| new)) {
            Ok(new) => {
                self.report(&new);
                self.applied = new.keys;
            }
            Err(error) => {
                let why = without_excerpts(error);
                tracing::error!(reload = self.number, "keeping the old configuration: {why:#}");
            }
        }
        super::supervisor::ready();
    }

    /// All that can fail comes first, so that a reload is applied whole or not at all.
    fn apply(&self, new: &Config) -> Result<()> {
        let node = self.parts.node.as_ref().zip(new.node.clone()).filter(|_| self.keeps_roles(new));
        let node = node.map(|(node, config)| node.prepare_reload(config)).transpose()?;
        if self.keeps_tls_switches(new) {
            let (region, is_server) = (self.started.tls.region.clone(), self.started.tls.is_server);
            self.parts.tls.reload(&transport::Settings { region, is_server, ..new.tls.clone() })?;
        }
        node.into_iter().for_each(node::Reload::apply);
        if let ControlPlane::Remote { servers } = &new.control_plane
            && self.keeps_roles(new)
        {
            self.parts.servers.send_replace(servers.clone());
        }
        crate::logging::set_level(new.log_level);
        Ok(())
    }

    fn keeps_roles(&self, new: &Config) -> bool {
        let roles = |it: &Config| (discriminant(&it.control_plane), it.node.is_some());
        roles(new) == roles(&self.started)
    }

    fn keeps_tls_switches(&self, new: &Config) -> bool {
        (new.tls.http, new.tls.rpc) == (self.started.tls.http, self.started.tls.rpc)
    }

    fn reloads(&self, key: &str, new: &Config) -> bool {
        let is_among = |blocks: &[&str]| blocks.iter().any(|block| is_within(key, block));
        match is_among(OF_NODE) {
            true => self.keeps_roles(new) && !is_among(NOT_OF_NODE),
            false if is_within(key, "tls") => self.keeps_tls_switches(new),
            false => is_among(RELOADED),
        }
    }

    /// It names keys and never values, which may be secrets.
    fn report(&self, new: &Config) {
        let reload = self.number;
        let has_node = new.node.is_some() || self.started.node.is_some();
        let counts = |key: &&str| {
            let is_of_node = is_within(key, "client") || is_within(key, "plugin");
            (has_node || !is_of_node) && !new.ignores(key) && !self.started.ignores(key)
        };
        let waiting = new.keys.changed_since(&self.started.keys).into_iter().filter(counts);
        for key in waiting.filter(|key| !self.reloads(key, new)) {
            tracing::warn!(reload, "setting {key:?} has changed, and needs a restart of the agent");
        }
        for line in new.ignored.iter().filter(|line| !self.started.ignored.contains(line)) {
            tracing::warn!(reload, "{line}");
        }
        let changed = new.keys.changed_since(&self.applied).into_iter().filter(counts);
        let mut applied: Vec<_> = changed.filter(|key| self.reloads(key, new)).collect();
        if (new.tls.http || new.tls.rpc) && self.keeps_tls_switches(new) {
            applied.push("certificates");
        }
        let applied = if applied.is_empty() { "no change".to_owned() } else { applied.join(", ") };
        tracing::info!(reload, "reloaded the configuration: applied {}", applied.escape_debug());
    }
}
