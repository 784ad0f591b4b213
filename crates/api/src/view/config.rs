//! A task's `config`, in the shapes that HCL gives it: a block or a map is a list of one object.

use std::collections::BTreeMap;

use model::{
    CapabilityChanges, Container, ContainerMount, ContainerNetwork, ContainerNetworkMode, Device,
    Driver, Exec, ImageRequest, MountSource, NamedVolume, NamespaceMode, Propagation, RawExec,
    RegistryLogin,
};
use serde_json::{Map, Value, json};

use crate::duration;

type Entries = Map<String, Value>;

pub(super) fn config(driver: &Driver) -> Entries {
    match driver {
        Driver::RawExec(config) => raw_exec(config),
        Driver::Exec(config) => exec(config),
        Driver::Docker(config) | Driver::Podman(config) => container(config),
    }
}

/// Leaves out what is unset, false or empty.
fn given<const N: usize>(entries: [(&str, Value); N]) -> Entries {
    let says_nothing = |value: &Value| {
        value.is_null()
            || *value == false
            || *value == ""
            || value.as_array().is_some_and(Vec::is_empty)
    };
    let entries = entries.into_iter().filter(|(_, value)| !says_nothing(value));
    entries.map(|(key, value)| (key.to_owned(), value)).collect()
}

fn block<const N: usize>(entries: [(&str, Value); N]) -> Value {
    let entries = given(entries);
    if entries.is_empty() { Value::Null } else { json!([entries]) }
}

fn map(entries: &BTreeMap<String, impl serde::Serialize>) -> Value {
    if entries.is_empty() { Value::Null } else { json!([entries]) }
}

fn raw_exec(config: &RawExec) -> Entries {
    let RawExec { command, args, work_dir, oom_score_adj, denied_envvars, pids_limit } = config;
    given([
        ("command", json!(command)),
        ("args", json!(args)),
        ("work_dir", json!(work_dir)),
        ("oom_score_adj", json!(oom_score_adj)),
        ("denied_envvars", json!(denied_envvars)),
        ("pids_limit", json!(pids_limit)),
    ])
}

fn exec(config: &Exec) -> Entries {
    let Exec { command, args, work_dir, pid_mode, ipc_mode, capabilities, pids_limit } = config;
    let CapabilityChanges { add, drop } = capabilities;
    given([
        ("command", json!(command)),
        ("args", json!(args)),
        ("work_dir", json!(work_dir)),
        ("pid_mode", json!(pid_mode.map(namespace))),
        ("ipc_mode", json!(ipc_mode.map(namespace))),
        ("cap_add", json!(add)),
        ("cap_drop", json!(drop)),
        ("pids_limit", json!(pids_limit)),
    ])
}

const fn namespace(mode: NamespaceMode) -> &'static str {
    match mode {
        NamespaceMode::Private => "private",
        NamespaceMode::Host => "host",
    }
}

fn container(config: &Container) -> Entries {
    #[rustfmt::skip]
    let Container {
        image: request, entrypoint, command, args, work_dir, env, labels, group_add, interactive,
        init, runtime, network: own_network, volumes, volume_driver, mounts, devices,
        readonly_rootfs, shm_bytes, privileged, capabilities: CapabilityChanges { add, drop },
        security_opt, pid_mode, ipc_mode, uts_mode, sysctl, ulimit, pids_limit, oom_score_adj,
    } = config;
    let shared = |mode| json!((mode == NamespaceMode::Host).then(|| namespace(mode)));
    let mut entries = given([
        ("command", json!(command)),
        ("args", json!(args)),
        ("work_dir", json!(work_dir)),
        ("env", map(env)),
        ("labels", map(labels)),
        ("group_add", json!(group_add)),
        ("interactive", json!(interactive)),
        ("init", json!(init)),
        ("runtime", json!(runtime)),
        ("volumes", json!(volumes)),
        ("volume_driver", json!(volume_driver)),
        ("mount", mounts.iter().map(mount).collect()),
        ("devices", devices.iter().map(device).collect()),
        ("readonly_rootfs", json!(readonly_rootfs)),
        ("shm_size", json!(shm_bytes)),
        ("privileged", json!(privileged)),
        ("cap_add", json!(add)),
        ("cap_drop", json!(drop)),
        ("security_opt", json!(security_opt)),
        ("pid_mode", shared(*pid_mode)),
        ("ipc_mode", shared(*ipc_mode)),
        ("uts_mode", shared(*uts_mode)),
        ("sysctl", map(sysctl)),
        ("ulimit", map(ulimit)),
        ("pids_limit", json!(pids_limit)),
        ("oom_score_adj", json!(oom_score_adj)),
    ]);
    // Even an empty one says something.
    entries.extend(entrypoint.as_ref().map(|words| ("entrypoint".to_owned(), json!(words))));
    entries.extend(image(request).into_iter().chain(network(own_network)));
    entries
}

fn image(request: &ImageRequest) -> Entries {
    let ImageRequest { name, load, force_pull, pull_timeout, login, auth_soft_fail } = request;
    let RegistryLogin { username, password, server_address } = login.clone().unwrap_or_default();
    let auth = block([
        ("username", username.into()),
        ("password", password.into()),
        ("server_address", server_address.into()),
    ]);
    given([
        ("image", json!(name)),
        ("load", json!(load)),
        ("force_pull", json!(force_pull)),
        ("image_pull_timeout", json!(pull_timeout.map(duration::format))),
        ("auth", auth),
        ("auth_soft_fail", json!(auth_soft_fail)),
    ])
}

fn network(network: &ContainerNetwork) -> Entries {
    // Its own ports are shown in its `resources`.
    let ContainerNetwork { mode, ports, port_map, own_ports: _, hostname, dns, extra_hosts } =
        network;
    let mode = mode.map(|mode| match mode {
        ContainerNetworkMode::Bridge => "bridge",
        ContainerNetworkMode::Host => "host",
        ContainerNetworkMode::None => "none",
    });
    given([
        ("network_mode", json!(mode)),
        ("ports", json!(ports)),
        ("port_map", map(port_map)),
        ("hostname", json!(hostname)),
        ("dns_servers", json!(dns.servers)),
        ("dns_search_domains", json!(dns.searches)),
        ("dns_options", json!(dns.options)),
        ("extra_hosts", json!(extra_hosts)),
    ])
}

fn mount(ContainerMount { source, target, read_only }: &ContainerMount) -> Entries {
    let (kind, source, options) = match source {
        MountSource::Bind { path, propagation } => {
            let mode = (*propagation != Propagation::Private).then(|| propagation.docker_name());
            ("bind", path.as_str(), block([("propagation", json!(mode))]))
        }
        MountSource::Volume(NamedVolume { name, driver, options, no_copy }) => {
            let driver = block([("name", json!(driver)), ("options", map(options))]);
            (
                "volume",
                name.as_str(),
                block([("no_copy", json!(no_copy)), ("driver_config", driver)]),
            )
        }
        MountSource::Tmpfs { bytes, mode } => {
            ("tmpfs", "", block([("size", json!(bytes)), ("mode", json!(mode))]))
        }
    };
    given([
        ("type", json!(kind)),
        ("source", json!(source)),
        ("target", json!(target)),
        ("readonly", json!(read_only)),
        (&format!("{kind}_options"), options),
    ])
}

fn device(Device { host_path, container_path, permissions }: &Device) -> Entries {
    given([
        ("host_path", json!(host_path)),
        ("container_path", json!(container_path)),
        ("cgroup_permissions", json!(permissions)),
    ])
}
