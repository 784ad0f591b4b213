//! All that a plugin knows, in one file that its instances and the test take turns to change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use model::{BootId, Feature, Properties, Timestamp};
use serde::{Deserialize, Serialize};

use crate::fault::Rule;
use crate::gate::{Flight, Undo};

/// A running instance follows a change at its next call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// What the CSI plugin advertises. The Docker plugin's scope is local if it has `Topology`.
    pub features: BTreeSet<Feature>,
    pub is_ready: bool,
    /// Whether it implements `NodeGetInfo`.
    pub describes_nodes: bool,
    /// For each node. Zero for no limit.
    pub max_volumes: u64,
    pub capacity: u64,
    /// The value of the topology segment `zone`, by node. By default each is in a zone of its name.
    pub zones: BTreeMap<String, String>,
    /// What the Docker plugin says that it is.
    pub implements: String,
}

impl Default for Settings {
    fn default() -> Self {
        use Feature::*;
        let controller = [Controller, CreateDelete, Attach, AttachReadOnly, Expand, GetCapacity];
        let copies = [Snapshot, Clone, ListSnapshots, ListVolumes, ListAttachedNodes];
        let node = [Stage, NodeExpand, OnlineExpansion, SingleNodeMultiWriter];
        Self {
            features: controller.into_iter().chain(copies).chain(node).collect(),
            is_ready: true,
            describes_nodes: true,
            max_volumes: 0,
            capacity: 1 << 40,
            zones: BTreeMap::new(),
            implements: "VolumeDriver".into(),
        }
    }
}

impl Settings {
    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub(crate) fn zone_of(&self, node: &str) -> String {
        self.zones.get(node).map_or(node, String::as_str).to_owned()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    /// Its files. A block volume is the regular file `block` in here.
    pub directory: PathBuf,
    pub bytes: u64,
    /// The size that a node was last asked to grow it to.
    pub grown_to: u64,
    pub zone: Option<String>,
    pub parameters: Properties,
    pub attached: Vec<Mount>,
    pub staged: Vec<Mount>,
    /// For the Docker plugin, the IDs that it counts.
    pub published: Vec<Mount>,
    /// Of the request that created it. `None` if the test put it there.
    pub(crate) digest: Option<u64>,
}

impl Volume {
    pub fn is_released(&self) -> bool {
        self.attached.is_empty() && self.staged.is_empty() && self.published.is_empty()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub node: String,
    /// The staging path, the target or Docker's ID. It is empty for an attachment.
    pub place: String,
    pub read_only: bool,
    pub(crate) is_exclusive: bool,
    pub(crate) spans_nodes: bool,
    /// Only a Docker ID outlasts a reboot.
    pub(crate) is_from_earlier_boot: bool,
    pub(crate) digest: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub directory: PathBuf,
    pub source: String,
    pub bytes: u64,
    pub created_at: Timestamp,
}

/// Volumes and snapshots go by their names.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub is_docker: bool,
    pub settings: Settings,
    /// Digests, so that a test can search its files for a leaked secret and not find these.
    pub secrets: BTreeMap<String, u64>,
    pub volumes: BTreeMap<String, Volume>,
    pub snapshots: BTreeMap<String, Snapshot>,
    pub boots: BTreeMap<String, BootId>,
    /// The targets of nodes that the test has declared off, whose tasks may in truth still run.
    pub lost_targets: Vec<String>,
    pub undoing: BTreeSet<Undo>,
    pub flights: Vec<Flight>,
    /// The calls whose callers left before the answer.
    pub abandoned: BTreeSet<u64>,
    pub rules: Vec<Rule>,
    pub violations: Vec<String>,
}

impl State {
    /// The node's mounts are gone. Its attachments are not.
    pub fn lose_mounts_of(&mut self, node: &str) {
        self.undoing.retain(|undo| !undo.is_by(node));
        for volume in self.volumes.values_mut() {
            volume.staged.retain(|mount| mount.node != node);
            for mount in volume.published.iter_mut().filter(|mount| mount.node == node) {
                self.lost_targets.push(mount.place.clone());
                mount.is_from_earlier_boot = true;
            }
            volume.published.retain(|mount| self.is_docker || !mount.is_from_earlier_boot);
        }
    }

    pub fn has_secrets(&self, given: &Properties) -> bool {
        self.secrets.iter().all(|(key, wanted)| given.get(key).map(digest) == Some(*wanted))
    }
}

pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A plugin's directory.
#[derive(Debug, Clone)]
pub(crate) struct Store(pub PathBuf);

impl Store {
    pub fn read(&self) -> State {
        match fs::read(self.0.join("state.json")) {
            Err(error) if error.kind() == ErrorKind::NotFound => State::default(),
            bytes => serde_json::from_slice(&bytes.unwrap()).unwrap(),
        }
    }

    /// A change survives a power cut.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        fs::create_dir_all(&self.0).unwrap();
        let directory = File::open(&self.0).unwrap();
        directory.lock().unwrap();
        let before = self.read();
        let mut state = before.clone();
        let result = change(&mut state);
        if state != before {
            let mut draft = File::create(self.0.join("state.new")).unwrap();
            draft.write_all(&serde_json::to_vec_pretty(&state).unwrap()).unwrap();
            draft.sync_all().unwrap();
            fs::rename(self.0.join("state.new"), self.0.join("state.json")).unwrap();
            directory.sync_all().unwrap();
        }
        // A child that another thread has just forked would otherwise keep the lock for a while.
        directory.unlock().unwrap();
        result
    }

    /// Its name is unique, which is how a mount of it is recognised.
    pub fn new_directory(&self, copy_of: Option<&Path>) -> PathBuf {
        let directory = self.0.join("data").join(uuid::Uuid::new_v4().to_string());
        fs::create_dir_all(&directory).unwrap();
        if let Some(original) = copy_of {
            let mut copy = std::process::Command::new("/bin/cp");
            assert!(
                copy.arg("-a").arg(original.join(".")).arg(&directory).status().unwrap().success()
            );
        }
        directory
    }
}
