//! Disks and plugins that have left the configuration, and that a volume or a network still needs
//! for its release. Each is kept until an agent starts and finds it unneeded.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use linux::files::names_in;
use model::{BootId, PluginId, VolumeHandle};
use serde::{Deserialize, Serialize};

use super::notes;
use crate::layout::Layout;
use crate::storage::{self, Disks};
use crate::{Config, Disk, PluginSocket, networks};

const NOTE: &str = "providers";

/// The capacity of a disk that is kept, in bytes: the least there is, so that it gets no new volume.
const FULL: u64 = 1;

/// A disk that takes longer to list is hung, and may well hold a volume.
const DISK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(PartialEq, Serialize, Deserialize)]
struct Providers {
    disks: Disks,
    csi_plugins: BTreeMap<PluginId, PluginSocket>,
    docker_plugin_dirs: Vec<PathBuf>,
    cni_path: Vec<PathBuf>,
}

impl Providers {
    fn of(config: &Config, disks: &Disks) -> Self {
        Self {
            disks: disks.clone(),
            csi_plugins: config.csi_plugins.clone(),
            docker_plugin_dirs: config.docker_plugin_dirs.clone(),
            cni_path: networks::plugins(config).directories().to_vec(),
        }
    }
}

/// Adds to `config` and `disks` what the last agent had, if it is in use.
pub(crate) fn retain(config: &mut Config, disks: &mut Disks, layout: &Layout, boot: BootId) {
    let current = Providers::of(config, disks);
    if let Some(former) = notes::read(&layout.run_dir, NOTE).filter(|it| current != *it) {
        let Providers { disks: former_disks, csi_plugins, docker_plugin_dirs, cni_path } = former;
        let volumes = storage::marked_volumes(layout, boot).unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot tell which former disks and plugins are in use");
            BTreeSet::new()
        });
        retain_disks(disks, former_disks, &volumes);
        for (id, socket) in csi_plugins {
            if !config.csi_plugins.contains_key(&id) && volumes.iter().any(|it| it.plugin == id) {
                announce("CSI plugin", &socket.path);
                config.csi_plugins.insert(id, socket);
            }
        }
        if volumes.iter().any(|it| it.plugin.starts_with(PluginId::DOCKER_PREFIX)) {
            let dirs = &mut config.docker_plugin_dirs;
            retain_directories("directory of Docker plugins", dirs, docker_plugin_dirs);
        }
        if networks::are_any(layout) {
            config.networks.cni_path = current.cni_path;
            retain_directories("directory of CNI plugins", &mut config.networks.cni_path, cni_path);
        }
    }
    notes::write(&layout.run_dir, NOTE, &Providers::of(config, disks));
}

fn retain_disks(disks: &mut Disks, former: Disks, volumes: &BTreeSet<VolumeHandle>) {
    let local = volumes.iter().filter(|it| it.plugin.as_str() == PluginId::LOCAL);
    let ids: BTreeSet<_> = local.map(|it| it.id.as_str()).collect();
    for (mut name, disk) in former {
        if disks.values().all(|it| it.path != disk.path) && holds_any(&disk.path, &ids) {
            announce("disk", &disk.path);
            while disks.contains_key(&name) {
                name.push_str("-former");
            }
            disks.insert(name, Disk { capacity: Some(FULL), ..disk });
        }
    }
}

/// A volume's files are named by its id.
fn holds_any(disk: &Path, ids: &BTreeSet<&str>) -> bool {
    if ids.is_empty() {
        return false;
    }
    let (directory, (sender, listing)) = (disk.join("volumes"), mpsc::channel());
    let list = move || drop(sender.send(linux::apart(move || names_in(&directory))));
    drop(std::thread::Builder::new().name("former disk".into()).spawn(list));
    let is_held = |name: &String| name.split('.').next().is_some_and(|id| ids.contains(id));
    match listing.recv_timeout(DISK_PATIENCE) {
        Ok(Ok(names)) => names.iter().any(is_held),
        Ok(Err(_)) | Err(_) => true,
    }
}

/// They come last, so that what the configuration names now is found first.
fn retain_directories(kind: &str, directories: &mut Vec<PathBuf>, former: Vec<PathBuf>) {
    for directory in former {
        if !directories.contains(&directory) {
            announce(kind, &directory);
            directories.push(directory);
        }
    }
}

fn announce(kind: &str, path: &Path) {
    tracing::warn!(
        "keeping the {kind} at {}: it has left the configuration, but allocations may still use \
         it; stop them and restart the agent to be rid of it",
        path.display()
    );
}
