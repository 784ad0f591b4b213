//! The `exec` driver: a task whose root is its own directory, with parts of the host bound in it.

use std::path::{Path, PathBuf};

use keeper::Root;
use linux::Credentials;
use model::{CapabilityChanges, ContainerNetwork, Dns, Exec, NamespaceMode, capability};
use oci::bundle::{
    Capabilities, NamespaceKind, Process, SYSTEM_MOUNT_POINTS, User, process, seccomp,
    system_mounts,
};

use super::chroot::{Chroot, Place, find_command};
use super::draft::{Draft, source};
use super::mounts::VolumeBind;
use super::network::RESOLV_CONF;
use super::{Built, Error, Starting, consent, read_optional};
use crate::host::HostError;
use crate::task_dirs::{self, LOCAL, SHARED};

const COMMAND_DIRECTORIES: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// They are hidden whatever their modes, and even from a task that is root.
const HOST_SECRETS: [&str; 10] = [
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/nomad.d",
    "/etc/tentpeg",
    "/etc/tentpeg.d",
];

impl Starting<'_> {
    pub(in crate::host) fn exec(&self, job: &Exec, user: Credentials) -> Result<Built, HostError> {
        let job = self.environment.exec(job).map_err(Error::from)?;
        let config = &self.host.config().drivers.exec;
        let capabilities = self.exec_capabilities(&job)?;
        let runtime = self.default_runtime().map_err(Error::from)?;
        let volumes = self.volume_binds(&capabilities)?;
        let (chroot, command) = self.prepare_root(&job.command, &volumes)?;

        let variables = self.environment.variables().iter();
        let process = Process {
            capabilities: held_by(user.uid, &capabilities, &job.capabilities),
            user: User { uid: user.uid, gid: user.gid, additional_gids: user.groups },
            args: [command].into_iter().chain(job.args).collect(),
            env: process::environment(variables.map(|(name, value)| (&**name, &**value))),
            cwd: Path::new("/").join(job.work_dir.unwrap_or_default()),
            rlimits: Vec::new(),
            no_new_privileges: true,
        };
        let mut draft = Draft::new(&self.host.layout.mount_root, process);
        draft.specification.linux.seccomp = Some(seccomp::default_profile(&capabilities));
        let ipc_mode = job.ipc_mode.unwrap_or(config.default_ipc_mode);
        draft.set_namespace(NamespaceKind::Pid, job.pid_mode.unwrap_or(config.default_pid_mode));
        draft.set_namespace(NamespaceKind::Ipc, ipc_mode);
        self.join_group_network(&mut draft)?;

        draft.add_volumes(volumes)?;
        self.add_plugin_mounts(&mut draft)?;
        self.add_shared_directory(&mut draft)?;
        self.add_resolv_conf(&mut draft, &chroot)?;
        self.add_chroot(&mut draft, &chroot)?;
        if ipc_mode == NamespaceMode::Host {
            draft.bind_if_free(source("/dev/shm", false), "/dev/shm")?;
        }
        draft.add_system_mounts(system_mounts(None, false));
        let container = draft.finish(runtime, Root::Directory(self.task_dir()))?;
        Ok(Built { container, stop_signal: None })
    }

    fn exec_capabilities(&self, job: &Exec) -> Result<Vec<&'static str>, Error> {
        let allowed = &self.host.config().drivers.exec.allow_caps;
        let capabilities = consent::capabilities(&job.capabilities, Exec::NAME, allowed)?;
        // It is given every volume of the node, which is the operator's to allow.
        let mounts_volumes = self.task.plugin.as_ref().is_some_and(|it| it.role.serves_node());
        if mounts_volumes && !capabilities.contains(&"sys_admin") {
            let why = r#"a csi_plugin that mounts volumes needs "sys_admin""#.to_owned();
            return Err(Error::Unusable { field: "config.cap_add", why });
        }
        Ok(capabilities)
    }

    /// It keeps the host's name, unless its group has one.
    fn join_group_network(&self, draft: &mut Draft) -> Result<(), Error> {
        let Some(pin) = self.network.namespace() else { return Ok(()) };
        draft.join_network(&pin);
        if self.network.group.hostname.is_some() {
            draft.set_namespace(NamespaceKind::Uts, NamespaceMode::Private);
            draft.specification.hostname = Some(self.hostname(&ContainerNetwork::default(), true)?);
        }
        Ok(())
    }

    /// Returns what is to be bound in the task's directory, and its command as it will see that.
    fn prepare_root(
        &self,
        command: &str,
        volumes: &[VolumeBind],
    ) -> Result<(Chroot, String), Error> {
        let (wanted, task_dir) = (self.host.config().drivers.chroot(), self.task_dir());
        let place = |on_host: PathBuf, in_task: &Path| Place { on_host, in_task: in_task.into() };
        let own = [
            place(task_dir.join(LOCAL), &Path::new("/").join(LOCAL)),
            place(task_dir.clone(), Path::new("/")),
        ];
        let volumes = volumes.iter().map(|it| place(it.source.path.clone(), &it.target));
        let (mut others, command): (Vec<_>, _) = (volumes.collect(), command.to_owned());
        linux::apart(move || {
            let chroot = Chroot::survey(&wanted)?;
            let mut mount_points = [&SYSTEM_MOUNT_POINTS[..], &[SHARED]].concat();
            mount_points.extend(chroot.top_directories());
            task_dirs::furnish_root(&task_dir, &mount_points, &chroot.links)?;
            let system = COMMAND_DIRECTORIES.map(Path::new).into_iter();
            others.extend(system.filter_map(|path| Some(place(chroot.on_host(path)?, path))));
            let found = find_command(&command, &own, &others);
            Ok((chroot, found.map_or(command, |path| path.to_string_lossy().into_owned())))
        })
    }

    /// The host's own file is left in sight where it will do, so that the task sees it change.
    fn add_resolv_conf(&self, draft: &mut Draft, chroot: &Chroot) -> Result<(), Error> {
        let own = self.network.resolv_conf(&Dns::default())?;
        let bound = chroot.on_host(RESOLV_CONF.as_ref()).map(|path| path.symlink_metadata());
        let text = match (own, bound) {
            // No mount point can be made in a read-only `/etc`.
            (_, Some(Err(_))) => return Ok(()),
            (Some(own), _) => own,
            (None, Some(Ok(file))) if !file.is_symlink() => return Ok(()),
            // A symlink there usually leads to `/run`, which the task does not see.
            (None, _) => read_optional(RESOLV_CONF)?,
        };
        draft.add_etc_file("resolv.conf", text);
        Ok(())
    }

    fn add_chroot(&self, draft: &mut Draft, chroot: &Chroot) -> Result<(), Error> {
        let layout = &self.host.layout;
        let agents = [
            layout.data_dir().into(),
            layout.data_sibling(),
            layout.run_dir.clone(),
            layout.secrets_root.clone(),
        ];
        let secrets = HOST_SECRETS.map(PathBuf::from).into_iter().chain(agents);
        for secret in secrets {
            draft.specification.linux.masked_paths.extend(chroot.sightings(&secret));
        }
        let mut binds = chroot.binds.iter();
        binds.try_for_each(|place| draft.bind_if_free(source(&place.on_host, true), &place.in_task))
    }
}

/// With `setuid` or `dac_override`, any user is as good as root. So one that is not root holds only
/// what its job has asked for, and the right to listen on a low port.
fn held_by(uid: u32, bounding: &[&str], changes: &CapabilityChanges) -> Capabilities {
    if uid == 0 {
        return Capabilities::for_root(bounding);
    }
    let asked = changes.add.iter().filter_map(|name| capability::named(name)).flatten();
    let asked: Vec<&str> = asked.copied().chain(["net_bind_service"]).collect();
    let held: Vec<_> = bounding.iter().copied().filter(|name| asked.contains(name)).collect();
    Capabilities::ambient(&held, bounding)
}
