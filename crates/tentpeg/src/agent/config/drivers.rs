//! The `config` blocks of the drivers' plugins. A plugin's block replaces any earlier one.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use jobspec::hcl1::Body;
use jobspec::{Diagnostic, Diagnostics};
use model::{Container, Driver, Exec, NamespaceMode, RawExec, capability};
use node::{DockerConfig, ExecConfig, RawExecConfig};

use super::reading::{NO_MEANING, NOT_YET, Unhonoured, parsed, set};
use super::{images, value};

/// They are about a daemon, or about what Tentpeg does in its own way.
const MEANINGLESS: &[&str] = &[
    "client_http_timeout",
    "container_exists_attempts",
    "disable_log_collection",
    "endpoint",
    "extra_labels",
    "infra_image",
    "infra_image_pull_timeout",
    "logging",
    "nvidia_runtime",
    "recover_stopped",
    "socket",
    "socket_path",
    "tls",
    "windows_allow_insecure_container_admin",
];

pub(super) fn read_plugin(
    name: &str,
    mut body: Body,
    node: &mut node::Config,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostics> {
    if !Driver::NAMES.contains(&name) && name != DockerConfig::PODMAN_PLUGIN {
        unhonoured.ignore_path(format!("plugin.{name}"), NOT_YET);
        return Ok(());
    }
    reset(name, node);
    let mut config = body.block("config")?;
    if let Some(config) = &mut config {
        match name {
            RawExec::NAME => read_raw_exec(config, &mut node.raw_exec, unhonoured)?,
            Exec::NAME => read_exec(config, &mut node.drivers.exec, unhonoured)?,
            Container::DOCKER => {
                images::read(config, &mut node.images, unhonoured)?;
                read_docker(config, &mut node.drivers.docker, unhonoured)?;
            }
            _ => {
                unhonoured.ignore(config, &["auth", "gc"], "images follow plugin \"docker\"");
                read_docker(config, node.drivers.podman.get_or_insert_default(), unhonoured)?;
            }
        }
    }
    config.map(Body::finish).transpose()?;
    unhonoured.ignore(&mut body, &["args"], NO_MEANING);
    body.finish()
}

fn reset(name: &str, node: &mut node::Config) {
    let defaults = node::Config::new(PathBuf::new());
    match name {
        RawExec::NAME => node.raw_exec = defaults.raw_exec,
        Exec::NAME => node.drivers.exec = defaults.drivers.exec,
        Container::DOCKER => {
            (node.drivers.docker, node.images) = (defaults.drivers.docker, defaults.images);
        }
        // That is the default of Nomad's podman plugin.
        _ => {
            node.drivers.podman = Some(DockerConfig { allow_volumes: true, ..Default::default() });
        }
    }
}

fn read_raw_exec(
    config: &mut Body,
    raw_exec: &mut RawExecConfig,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostic> {
    set(&mut raw_exec.enabled, config.bool("enabled")?);
    set(&mut raw_exec.denied_envvars, config.list("denied_envvars")?);
    set(&mut raw_exec.denied_host_uids, ids(config, "denied_host_uids")?);
    set(&mut raw_exec.denied_host_gids, ids(config, "denied_host_gids")?);
    set(&mut raw_exec.pids_limit, pids_limit(config)?);
    unhonoured.ignore(config, &["no_cgroups"], "every task has a cgroup");
    Ok(())
}

fn read_exec(
    config: &mut Body,
    exec: &mut ExecConfig,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostic> {
    set(&mut exec.default_pid_mode, parsed(config, "default_pid_mode", namespace_mode)?);
    set(&mut exec.default_ipc_mode, parsed(config, "default_ipc_mode", namespace_mode)?);
    set(&mut exec.allow_caps, allowed_capabilities(config)?);
    set(&mut exec.denied_host_uids, ids(config, "denied_host_uids")?);
    set(&mut exec.denied_host_gids, ids(config, "denied_host_gids")?);
    set(&mut exec.pids_limit, pids_limit(config)?);
    unhonoured.ignore(config, &["no_pivot_root"], NO_MEANING);
    Ok(())
}

fn read_docker(
    config: &mut Body,
    docker: &mut DockerConfig,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostics> {
    set(&mut docker.allow_privileged, config.bool("allow_privileged")?);
    set(&mut docker.allow_caps, allowed_capabilities(config)?);
    set(&mut docker.allow_runtimes, config.list("allow_runtimes")?);
    if let Some(limit) = pids_limit(config)? {
        (docker.pids_limit, docker.max_pids_limit) = (limit, limit);
    }
    if let Some(mut volumes) = config.block("volumes")? {
        set(&mut docker.allow_volumes, volumes.bool("enabled")?);
        unhonoured.ignore(&mut volumes, &["selinuxlabel"], "containers get no SELinux label");
        volumes.finish()?;
    }
    unhonoured.ignore(config, MEANINGLESS, NO_MEANING);
    Ok(())
}

/// Reads `client.chroot_env`, which adds to what earlier files said.
pub(super) fn read_chroot(client: &mut Body, node: &mut node::Config) -> Result<(), Diagnostic> {
    for (source, destination) in client.map("chroot_env")? {
        let refuse = |mistake: String| client.error("chroot_env", mistake);
        let source = value::absolute_path(&source).map_err(|it| refuse(it.to_string()))?;
        // Nomad takes a relative destination as starting at the root.
        let place = PathBuf::from("/").join(&destination);
        if place.parent().is_none() || place.iter().any(|name| name == "..") {
            return Err(refuse(format!("{destination:?} is not a place inside a task's root")));
        }
        node.drivers.chroot_env.insert(source, place);
    }
    Ok(())
}

fn ids(config: &mut Body, key: &str) -> Result<Option<Vec<RangeInclusive<u32>>>, Diagnostic> {
    parsed(config, key, value::ranges::<u32>)
}

/// Zero is no limit.
fn pids_limit(config: &mut Body) -> Result<Option<Option<u32>>, Diagnostic> {
    Ok(config.integer::<u32>("pids_limit")?.map(|limit| (limit > 0).then_some(limit)))
}

fn allowed_capabilities(config: &mut Body) -> Result<Option<Vec<&'static str>>, Diagnostic> {
    let Some(names) = config.list("allow_caps")? else { return Ok(None) };
    let mut allowed = Vec::new();
    for name in names {
        let unknown = || config.error("allow_caps", format!("{name:?} is not a capability"));
        allowed.extend(capability::named(&name).ok_or_else(unknown)?);
    }
    Ok(Some(allowed))
}

fn namespace_mode(text: &str) -> Result<NamespaceMode, String> {
    match text {
        "private" => Ok(NamespaceMode::Private),
        "host" => Ok(NamespaceMode::Host),
        _ => Err(format!("{text:?} is not \"private\" or \"host\"")),
    }
}
