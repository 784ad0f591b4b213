//! The looks that a starting node takes at its host, for one who only asks. None changes anything.

use std::path::PathBuf;

pub use cni::Error as NetworkError;
use linux::cgroup::Survey;
use model::{NodeId, NodeInfo};

pub use crate::fingerprint::Error as FingerprintError;
use crate::fingerprint::{CgroupFacts, fingerprint};
pub use crate::layout::default_disk;
pub use crate::networks::{cni_troubles, overlaps};
pub use crate::programs::{Missing, default_runtime as runtime, init};
use crate::{Config, networks};

/// What the node would say of itself. `existing` stands for its `data_dir`, which may not be made yet.
pub fn describe(
    config: &Config,
    existing: PathBuf,
    cgroups: Option<&Survey>,
) -> Result<NodeInfo, FingerprintError> {
    let facts = cgroups.map(|it| CgroupFacts::new(it.is_unified, &it.unenforced));
    fingerprint(&Config { data_dir: existing, ..config.clone() }, NodeId::MIN, facts)
}

/// Fails unless the bridge's plugins and firewall are installed.
pub fn bridge(config: &Config) -> Result<(), NetworkError> {
    config.networks.bridge.require(&networks::plugins(config))
}
