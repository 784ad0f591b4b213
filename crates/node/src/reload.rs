//! Gives a running node new settings. They are for what starts from then on.

use std::sync::Arc;

use model::NodeInfo;

use crate::fingerprint::fingerprint;
use crate::planner::now;
use crate::{Config, Handle, ImagesConfig, StartError};

/// Settings that the host has been found to meet.
#[must_use]
pub struct Reload {
    node: Handle,
    config: Config,
    info: Arc<NodeInfo>,
}

impl Handle {
    /// Takes of `new` what can change without a restart, and looks at the host again. It blocks, and
    /// changes nothing.
    pub fn prepare_reload(&self, new: Config) -> Result<Reload, StartError> {
        let (host, old) = (self.host(), Config::clone(&self.host().config()));
        let ImagesConfig { registries, pull_timeout, .. } = new.images;
        let config = Config {
            class: new.class,
            pool: new.pool,
            meta: new.meta,
            reserved: new.reserved,
            raw_exec: new.raw_exec,
            drivers: new.drivers,
            images: ImagesConfig { registries, pull_timeout, ..old.images },
            artifacts: new.artifacts,
            templates: new.templates,
            env_denylist: new.env_denylist,
            host_volumes: new.host_volumes,
            ..old
        };
        let info = fingerprint(&config, host.info.id, host.cgroup_facts())?;
        let info = Arc::new(NodeInfo { capacity: host.info.capacity.clone(), ..info });
        Ok(Reload { node: self.clone(), config, info })
    }
}

impl Reload {
    /// The host is ready for new work before the server hears that it may place any.
    pub fn apply(self) {
        self.node.host().reconfigure(self.config, self.info.clone());
        self.node.planner().change(|core| core.describe_node(&self.info, now()));
    }
}
