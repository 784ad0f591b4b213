//! Resolves the references in each driver's `config`.

use std::collections::BTreeMap;

use model::{Container, ContainerMount, Dns, Exec, GroupNetwork, MountSource, RawExec};

use super::template::Syntax;
use super::{Budget, Environment, Error, at};

impl Environment<'_> {
    pub fn raw_exec(&self, config: &RawExec) -> Result<RawExec, Error> {
        let (mut config, mut resolver) = (config.clone(), Resolver::new(self, "config"));
        resolver.text("command", &mut config.command)?;
        resolver.list("args", &mut config.args)?;
        resolver.optional("work_dir", &mut config.work_dir)?;
        Ok(config)
    }

    pub fn exec(&self, config: &Exec) -> Result<Exec, Error> {
        let (mut config, mut resolver) = (config.clone(), Resolver::new(self, "config"));
        resolver.text("command", &mut config.command)?;
        resolver.list("args", &mut config.args)?;
        resolver.optional("work_dir", &mut config.work_dir)?;
        Ok(config)
    }

    /// It leaves what a launch does not use: the image, which is pinned by then, and the labels.
    pub fn container(&self, config: &Container) -> Result<Container, Error> {
        let (mut config, mut resolver) = (config.clone(), Resolver::new(self, "config"));
        for (key, text) in [
            ("command", &mut config.command),
            ("work_dir", &mut config.work_dir),
            ("runtime", &mut config.runtime),
            ("volume_driver", &mut config.volume_driver),
            ("hostname", &mut config.network.hostname),
        ] {
            resolver.optional(key, text)?;
        }
        for (key, list) in [
            ("entrypoint", config.entrypoint.as_deref_mut().unwrap_or_default()),
            ("args", &mut config.args),
            ("group_add", &mut config.group_add),
            ("volumes", &mut config.volumes),
            ("security_opt", &mut config.security_opt),
            ("extra_hosts", &mut config.network.extra_hosts),
        ] {
            resolver.list(key, list)?;
        }
        for (key, map) in [
            ("env", &mut config.env),
            ("sysctl", &mut config.sysctl),
            ("ulimit", &mut config.ulimit),
        ] {
            resolver.values(key, map)?;
        }
        resolver.dns(&mut config.network.dns)?;
        config.mounts.iter_mut().try_for_each(|mount| resolver.mount(mount))?;
        for device in &mut config.devices {
            resolver.text("devices", &mut device.host_path)?;
            resolver.optional("devices", &mut device.container_path)?;
            resolver.text("devices", &mut device.permissions)?;
        }
        Ok(config)
    }

    /// The group's `network`, with its `hostname` and `dns` resolved.
    pub fn group_network(&self, network: &GroupNetwork) -> Result<GroupNetwork, Error> {
        let (mut network, mut resolver) = (network.clone(), Resolver::new(self, "network"));
        resolver.optional("hostname", &mut network.hostname)?;
        resolver.dns(&mut network.dns)?;
        Ok(network)
    }
}

/// Changes the values of one block in place, within one budget.
struct Resolver<'a> {
    environment: &'a Environment<'a>,
    block: &'static str,
    budget: Budget,
}

impl<'a> Resolver<'a> {
    fn new(environment: &'a Environment<'a>, block: &'static str) -> Self {
        Self { environment, block, budget: Budget::default() }
    }

    fn text(&mut self, key: &str, text: &mut String) -> Result<(), Error> {
        let resolved = self.environment.interpolate(text, Syntax::Config);
        let resolved = resolved.and_then(|text| self.budget.spend(text));
        *text = resolved.map_err(at(&format!("{}.{key}", self.block)))?;
        Ok(())
    }

    fn optional(&mut self, key: &str, text: &mut Option<String>) -> Result<(), Error> {
        text.as_mut().map_or(Ok(()), |text| self.text(key, text))
    }

    fn list(&mut self, key: &str, list: &mut [String]) -> Result<(), Error> {
        let mut texts = list.iter_mut().enumerate();
        texts.try_for_each(|(index, text)| self.text(&format!("{key}[{index}]"), text))
    }

    fn values(&mut self, key: &str, map: &mut BTreeMap<String, String>) -> Result<(), Error> {
        map.iter_mut().try_for_each(|(name, text)| self.text(&format!("{key}[{name:?}]"), text))
    }

    fn dns(&mut self, dns: &mut Dns) -> Result<(), Error> {
        self.list("dns.servers", &mut dns.servers)?;
        self.list("dns.searches", &mut dns.searches)?;
        self.list("dns.options", &mut dns.options)
    }

    fn mount(&mut self, mount: &mut ContainerMount) -> Result<(), Error> {
        self.text("mount.target", &mut mount.target)?;
        match &mut mount.source {
            MountSource::Bind { path, .. } => self.text("mount.source", path),
            MountSource::Volume(volume) => {
                self.text("mount.source", &mut volume.name)?;
                self.optional("mount.driver_config.name", &mut volume.driver)?;
                self.values("mount.driver_config.options", &mut volume.options)
            }
            MountSource::Tmpfs { .. } => Ok(()),
        }
    }
}
