//! SIGHUP: reads the configuration again, and applies what a running agent can take.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use transport::Tls;

use super::config::{Keys, is_within};
use super::{Args, Config};

/// The keys and blocks that a reload applies. Any other needs a restart.
const RELOADED: &[&str] = &["tls"];

/// The running parts that a reload reaches.
#[derive(Clone)]
pub(super) struct Parts {
    pub tls: Tls,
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
}

impl Reloader {
    pub fn new(args: Args, started: Config, parts: Parts) -> Self {
        let applied = started.keys.clone();
        Self(Arc::new(Mutex::new(State { args, parts, started, applied })))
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
        match Config::load(self.args.clone()).and_then(|new| self.apply(&new).map(|()| new)) {
            Ok(new) => {
                self.report(&new);
                self.applied = new.keys;
            }
            Err(error) => tracing::error!("keeping the old configuration: {error:#}"),
        }
    }

    /// All that can fail comes first, so that a reload is applied whole or not at all.
    fn apply(&self, new: &Config) -> Result<()> {
        if self.keeps_tls_switches(new) {
            let (region, is_server) = (self.started.tls.region.clone(), self.started.tls.is_server);
            self.parts.tls.reload(&transport::Settings { region, is_server, ..new.tls.clone() })?;
        }
        Ok(())
    }

    fn keeps_tls_switches(&self, new: &Config) -> bool {
        (new.tls.http, new.tls.rpc) == (self.started.tls.http, self.started.tls.rpc)
    }

    fn reloads(&self, key: &str, new: &Config) -> bool {
        RELOADED.iter().any(|block| is_within(key, block))
            && (!is_within(key, "tls") || self.keeps_tls_switches(new))
    }

    /// It names keys and never values, which may be secrets.
    fn report(&self, new: &Config) {
        let counts = |key: &&str| !new.ignores(key) && !self.started.ignores(key);
        let waiting = new.keys.changed_since(&self.started.keys).into_iter().filter(counts);
        for key in waiting.filter(|key| !self.reloads(key, new)) {
            tracing::warn!("setting {key:?} has changed, and needs a restart of the agent");
        }
        for line in new.ignored.iter().filter(|line| !self.started.ignored.contains(line)) {
            tracing::warn!("{line}");
        }
        let changed = new.keys.changed_since(&self.applied).into_iter().filter(counts);
        let mut applied: Vec<_> = changed.filter(|key| self.reloads(key, new)).collect();
        if (new.tls.http || new.tls.rpc) && self.keeps_tls_switches(new) {
            applied.push("certificates");
        }
        let applied = if applied.is_empty() { "no change".to_owned() } else { applied.join(", ") };
        tracing::info!("reloaded the configuration: applied {}", applied.escape_debug());
    }
}
