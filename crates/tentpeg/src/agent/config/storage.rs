//! The `client` block's keys for volumes. A labelled block replaces any earlier one of its name.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use jobspec::hcl1::Body;
use jobspec::{Diagnostic, Diagnostics};
use model::controller::CALL_DEADLINE;
use model::{HostVolume, PluginId, PluginRole};
use node::{Disk, PluginSocket};

use super::reading::{merge, parsed, set};
use super::value;

#[derive(Debug, Default)]
pub(super) struct StorageSettings {
    /// The start of an error about each disk's path, since a later file may set `data_dir`.
    disk_paths: BTreeMap<String, Diagnostic>,
}

impl StorageSettings {
    pub fn read(&mut self, body: &mut Body, node: &mut node::Config) -> Result<(), Diagnostics> {
        for (name, block) in body.labelled_blocks("host_volume")? {
            node.host_volumes.insert(name, host_volume(block)?);
        }
        for (name, block) in body.labelled_blocks("disk")? {
            self.disk_paths.insert(name.clone(), block.error("path", ""));
            value::disk_name(&name).map_err(|mistake| block.location().error(mistake))?;
            node.disks.insert(name, disk(block)?);
        }
        for (id, block) in body.labelled_blocks("csi_plugin")? {
            let id = PluginId::from(id.as_str());
            if id.is_empty() || id.is_reserved() {
                return Err(block.location().error(format!("plugin id {id:?} is reserved")).into());
            }
            node.csi_plugins.insert(id, plugin_socket(block)?);
        }
        if let Some(paths) = body.list("docker_plugin_dirs")? {
            let paths = paths.iter().map(|path| value::absolute_path(path));
            node.docker_plugin_dirs = paths
                .collect::<Result<_, _>>()
                .map_err(|mistake| body.error("docker_plugin_dirs", mistake))?;
        }
        set(&mut node.host_volumes_dir, parsed(body, "host_volumes_dir", value::absolute_path)?);
        let timeout = body.duration("plugin_call_timeout")?;
        if timeout.is_some_and(|timeout| timeout > CALL_DEADLINE) {
            let most = CALL_DEADLINE.as_secs();
            let why = format!("the most is {most}s, after which a server takes a call to be over");
            return Err(body.error("plugin_call_timeout", why).into());
        }
        merge(&mut node.plugin_call_timeout, timeout);
        Ok(())
    }

    /// Refuses a disk that a wipe would reach, or whose space would be counted twice.
    pub fn check(&self, node: &node::Config, data_dir: Option<&Path>) -> Vec<Diagnostic> {
        let (data_dir, mut names) = (data_dir.map(resolved), BTreeMap::new());
        Vec::from_iter(node.disks.iter().filter_map(|(name, disk)| {
            let (path, mut error) = (resolved(&disk.path), self.disk_paths.get(name)?.clone());
            error.message += &match data_dir.as_ref().is_some_and(|it| path.starts_with(it)) {
                true => "it is inside data_dir, where a wipe would take its volumes".to_owned(),
                false => format!("disk {:?} has that path too", names.insert(path, name)?),
            };
            Some(error)
        }))
    }
}

fn host_volume(mut block: Body) -> Result<HostVolume, Diagnostics> {
    let path =
        required(&mut block, "path", |text| value::absolute_path(text).map(|_| text.into()))?;
    let read_only = block.bool("read_only")?.unwrap_or_default();
    block.finish().map(|()| HostVolume { path, read_only })
}

fn disk(mut block: Body) -> Result<Disk, Diagnostics> {
    let disk = Disk {
        path: required(&mut block, "path", value::absolute_path)?,
        capacity: parsed(&mut block, "capacity", value::bytes)?,
        is_shared: block.bool("shared")?.unwrap_or_default(),
    };
    block.finish().map(|()| disk)
}

fn plugin_socket(mut block: Body) -> Result<PluginSocket, Diagnostics> {
    let path = required(&mut block, "endpoint", value::socket)?;
    let role = parsed(&mut block, "type", value::plugin_role)?.unwrap_or(PluginRole::Monolith);
    block.finish().map(|()| PluginSocket { path, role })
}

fn required<T>(
    block: &mut Body,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, Diagnostic> {
    parsed(block, key, parse)?.ok_or_else(|| {
        let misspelt = block.unread().find(|it| api::suggest::nearest(&it.key, [key]).is_some());
        match misspelt {
            Some(item) => {
                let unknown = format!("unknown key {:?}", block.path_of(&item.key));
                item.location.error(unknown).suggesting(&item.key, [key])
            }
            None => block.error(key, "this is required"),
        }
    })
}

/// Where a path leads, or will once it is made.
fn resolved(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, part| {
        match part {
            Component::ParentDir => drop(so_far.pop()),
            _ => so_far.push(part),
        }
        so_far.canonicalize().unwrap_or(so_far)
    })
}
