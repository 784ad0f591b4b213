//! What a job may ask for only where the operator allows it. It is judged with every reference
//! resolved, so that none can hide a request.

use model::{CapabilityChanges, Container, NamespaceMode, PluginTask, capability};
use oci::bundle::process;

use super::Error;
use crate::DockerConfig;

/// The settings of `docker` or `podman`.
#[derive(Clone, Copy)]
pub(super) struct Consent<'a> {
    pub plugin: &'static str,
    pub config: &'a DockerConfig,
}

impl Consent<'_> {
    /// Judges all but capabilities and the paths of the host.
    pub fn check(self, job: &Container, storage: Option<&PluginTask>) -> Result<(), Error> {
        let privileges = [
            (job.privileged, "privileged = true"),
            (job.pid_mode == NamespaceMode::Host, r#"pid_mode = "host""#),
            (job.ipc_mode == NamespaceMode::Host, r#"ipc_mode = "host""#),
            (job.uts_mode == NamespaceMode::Host, r#"uts_mode = "host""#),
            (storage.is_some_and(|it| it.role.serves_node()), "a csi_plugin that mounts volumes"),
        ];
        let mut asked = privileges.into_iter().filter(|(is_asked, _)| *is_asked);
        asked.try_for_each(|(_, what)| self.privilege(what))?;
        if let Some(device) = job.devices.first().filter(|_| !self.config.allow_privileged) {
            self.host_path(&device.host_path)?;
        }
        if let Some(name) =
            job.runtime.as_ref().filter(|it| !self.config.allow_runtimes.contains(it))
        {
            let setting = format!("allow_runtimes = [..., {name:?}]");
            return Err(self.refusal(format!("the runtime {name:?}"), setting));
        }
        match job.pids_limit.zip(self.config.max_pids_limit) {
            Some((asked, most)) if asked > most => {
                Err(self
                    .refusal(format!("a pids_limit above {most}"), format!("pids_limit = {asked}")))
            }
            _ => Ok(()),
        }
    }

    pub fn privilege(self, what: &str) -> Result<(), Error> {
        match self.config.allow_privileged {
            true => Ok(()),
            false => Err(self.refusal(what.into(), "allow_privileged = true".into())),
        }
    }

    pub fn host_path(self, path: &str) -> Result<(), Error> {
        match self.config.allow_volumes {
            true => Ok(()),
            false => {
                let what = format!("the host's path {path:?}");
                Err(self.refusal(what, "volumes { enabled = true }".into()))
            }
        }
    }

    fn refusal(self, what: String, setting: String) -> Error {
        Error::Consent { what, setting, plugin: self.plugin }
    }
}

/// Those that a task gets, if `plugin` allows them all. It can get none that the agent lacks.
pub(super) fn capabilities(
    changes: &CapabilityChanges,
    plugin: &'static str,
    allowed: &[&str],
) -> Result<Vec<&'static str>, Error> {
    let mut wanted = process::capabilities(changes, allowed);
    if let Some(name) = wanted.iter().find(|name| !allowed.contains(name)) {
        let (what, setting) =
            (format!("the capability {name}"), format!("allow_caps = [..., {name:?}]"));
        return Err(Error::Consent { what, setting, plugin });
    }
    let held = held_by_agent();
    let mut named = changes.add.iter().filter_map(|name| capability::named(name));
    if let Some(&[name]) = named.find(|set| matches!(set, [name] if !held.contains(name))) {
        return Err(Error::NotHeld { name });
    }
    wanted.retain(|name| held.contains(name));
    Ok(wanted)
}

/// An agent that is itself in a container may lack some, and an old kernel does not know them all.
pub(super) fn held_by_agent() -> Vec<&'static str> {
    let bits = rustix::thread::capabilities(None).map_or(0, |sets| sets.permitted.bits());
    let numbered = capability::ALL.into_iter().enumerate();
    numbered.filter(|(number, _)| (bits >> number) & 1 == 1).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use model::Device;

    use super::*;

    #[test]
    fn a_refusal_names_the_setting_that_lifts_it() {
        type Case = (fn(&mut Container), fn(&mut DockerConfig), &'static str);
        let privileged: fn(&mut DockerConfig) = |config| config.allow_privileged = true;
        let device = |job: &mut Container| {
            let (host_path, permissions) = ("/dev/fuse".into(), "rw".into());
            job.devices.push(Device { host_path, container_path: None, permissions });
        };
        let cases: [Case; 7] = [
            (|job| job.privileged = true, privileged, "allow_privileged = true"),
            (|job| job.pid_mode = NamespaceMode::Host, privileged, "allow_privileged = true"),
            (|job| job.ipc_mode = NamespaceMode::Host, privileged, "allow_privileged = true"),
            (|job| job.uts_mode = NamespaceMode::Host, privileged, "allow_privileged = true"),
            (device, |config| config.allow_volumes = true, "volumes { enabled = true }"),
            (
                |job| job.runtime = Some("crun".into()),
                |config| config.allow_runtimes.push("crun".into()),
                r#"allow_runtimes = [..., "crun"]"#,
            ),
            (|job| job.pids_limit = Some(11), |it| it.max_pids_limit = None, "pids_limit = 11"),
        ];
        for (ask, allow, setting) in cases {
            let mut job = Container::default();
            let mut config = DockerConfig { max_pids_limit: Some(10), ..DockerConfig::default() };
            ask(&mut job);
            let check = |config: &_| Consent { plugin: "docker", config }.check(&job, None);
            let refusal = check(&config).unwrap_err();
            assert!(refusal.is_of_job() && refusal.to_string().contains(setting), "{refusal}");
            allow(&mut config);
            check(&config).unwrap();
        }
    }
}
