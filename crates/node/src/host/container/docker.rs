//! The `docker` and `podman` drivers: a task that runs from an image, as it would under Docker.

use std::collections::BTreeMap;

use model::{Container, NamespaceMode, Ulimit, check_sysctl};
use oci::bundle::root_files::RootFiles;
use oci::bundle::{Capabilities, NamespaceKind, Process, User, process, system_mounts};

use super::consent::{self, Consent};
use super::draft::{Draft, source};
use super::error::at;
use super::{Built, Error, Starting, layer};
use crate::host::HostError;
use crate::programs;

/// Where Docker puts it.
const INIT: &str = "/sbin/docker-init";

/// In a network of its own any user may take any port, and may ping.
const NETWORK_SYSCTLS: [(&str, &str); 2] =
    [("net.ipv4.ip_unprivileged_port_start", "0"), ("net.ipv4.ping_group_range", "0 2147483647")];

impl Starting<'_> {
    pub(in crate::host) fn docker(&self, job: &Container) -> Result<Built, HostError> {
        let job = &self.environment.container(job).map_err(Error::from)?;
        let drivers = &self.host.config().drivers;
        let (plugin, config) = drivers.of_images(self.task.driver.name());
        let consent = Consent { plugin, config };
        consent.check(job, self.task.plugin.as_ref())?;
        let capabilities = match job.privileged {
            true => consent::held_by_agent(),
            false => consent::capabilities(&job.capabilities, plugin, &config.allow_caps)?,
        };
        let runtime =
            job.runtime.as_deref().map_or_else(|| self.default_runtime(), programs::runtime_named);
        let runtime = runtime.map_err(Error::from)?;
        let image = self.host.images.pinned(self.attempt.alloc, &self.task.name)?;

        let hostname = self.hostname(&job.network, job.uts_mode == NamespaceMode::Private)?;
        let process = self.process(job, &image, &hostname, &capabilities)?;
        let mut draft = Draft::new(&self.host.layout.mount_root, process);
        draft.holds_input_open = job.interactive;
        draft.specification.root.readonly = job.readonly_rootfs;
        self.set_namespaces(&mut draft, job, &hostname)?;
        self.set_guards(&mut draft, job, &capabilities, consent)?;

        draft.add_volumes(self.volume_binds(&capabilities)?)?;
        self.add_job_mounts(&mut draft, job, &image, consent)?;
        self.add_plugin_mounts(&mut draft)?;
        self.add_shared_directory(&mut draft)?;
        self.add_own_directories(&mut draft)?;
        self.add_image_volumes(&mut draft, &image)?;
        self.add_name_files(&mut draft, &job.network, &hostname)?;
        self.add_system(&mut draft, job)?;

        let root = layer::make(&self.alloc_dir(), self.attempt, image.layers)?;
        let stop_signal = Some(process::stop_signal(&image.config));
        Ok(Built { container: draft.finish(runtime, root)?, stop_signal })
    }

    fn process(
        &self,
        job: &Container,
        image: &oci::Image,
        hostname: &str,
        capabilities: &[&str],
    ) -> Result<Process, Error> {
        let args = process::command_line(&image.config, job);
        if args.is_empty() {
            return Err(Error::NoCommand);
        }
        let (user, home) = self.user(job, image)?;
        let own = self.environment.variables();
        let variables = [("HOME", home.as_str()), ("HOSTNAME", hostname)]
            .into_iter()
            .chain(process::image_variables(&image.config))
            .chain(job.env.iter().chain(own).map(|(name, value)| (&**name, &**value)));
        let rlimits =
            job.ulimit.iter().map(|(name, value)| Ulimit::parse(name, value).map(Into::into));
        Ok(Process {
            user,
            args,
            env: process::environment(variables),
            cwd: process::working_directory(&image.config, job),
            capabilities: Capabilities::for_root(capabilities),
            rlimits: rlimits.collect::<Result<_, _>>().map_err(at("config.ulimit"))?,
            no_new_privileges: false,
        })
    }

    /// As the image's own files describe it, with its home.
    fn user(&self, job: &Container, image: &oci::Image) -> Result<(User, String), Error> {
        let name = self.environment.user()?.filter(|name| !name.is_empty());
        let files = RootFiles::new(&image.layers);
        let found = files.user(name.as_ref().or(image.config.user.as_ref()).map_or("", |it| it))?;
        let mut additional_gids = found.groups;
        for group in &job.group_add {
            additional_gids.push(files.group(group)?);
        }
        Ok((User { uid: found.uid, gid: found.gid, additional_gids }, found.home))
    }

    fn set_namespaces(&self, draft: &mut Draft, job: &Container, name: &str) -> Result<(), Error> {
        draft.set_namespace(NamespaceKind::Pid, job.pid_mode);
        draft.set_namespace(NamespaceKind::Ipc, job.ipc_mode);
        draft.set_namespace(NamespaceKind::Uts, job.uts_mode);
        draft.specification.hostname =
            (job.uts_mode == NamespaceMode::Private).then(|| name.into());
        let pin = self.network.namespace();
        draft.specification.linux.sysctl = sysctls(job, pin.is_some())?;
        pin.iter().for_each(|pin| draft.join_network(pin));
        Ok(())
    }

    /// Adds `/proc`, `/sys`, `/dev` and what is in it.
    fn add_system(&self, draft: &mut Draft, job: &Container) -> Result<(), Error> {
        if job.privileged {
            draft.add_every_device()?;
            // It must see the devices that appear as it attaches them.
            if self.task.plugin.is_some() {
                draft.bind_if_free(source("/dev", false), "/dev")?;
            }
        }
        job.devices.iter().try_for_each(|device| draft.add_device(device))?;
        if job.ipc_mode == NamespaceMode::Host && !draft.has_mount_at("/dev") {
            draft.bind_if_free(source("/dev/shm", false), "/dev/shm")?;
        }
        // In the host's pid namespace it would not be the first process, and a lease brings its own.
        if job.init && job.pid_mode == NamespaceMode::Private && self.work.lease().is_none() {
            draft.bind(source(programs::init()?, true), INIT)?;
            draft.specification.process.args.splice(..0, [INIT, "--"].map(str::to_owned));
        }
        draft.add_system_mounts(system_mounts(job.shm_bytes, job.privileged));
        Ok(())
    }
}

fn sysctls(job: &Container, has_own_network: bool) -> Result<BTreeMap<String, String>, Error> {
    const FIELD: &str = "config.sysctl";
    for (name, value) in &job.sysctl {
        check_sysctl(name, value).map_err(at(FIELD))?;
        let is_own = match name.as_str() {
            "kernel.domainname" => job.uts_mode == NamespaceMode::Private,
            name if name.starts_with("net.") => has_own_network,
            _ => job.ipc_mode == NamespaceMode::Private,
        };
        if !is_own {
            let why = format!("{name:?} is in a namespace that the task shares with the host");
            return Err(Error::Unusable { field: FIELD, why });
        }
    }
    let usual = NETWORK_SYSCTLS.into_iter().filter(|_| has_own_network);
    Ok(usual.map(|(name, value)| (name.into(), value.into())).chain(job.sysctl.clone()).collect())
}
