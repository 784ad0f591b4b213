//! The free space of each plugin on each node, and what is made from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Backing, Index, JobKey, NamespaceName, NodeId, PluginId, PoolVersion, ProfileName, Slot,
    Stamps, VolumeId, VolumeKey, VolumeLabel,
};

/// A plugin on a node where it both has a controller and serves the node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProviderKey {
    pub node: NodeId,
    pub plugin: PluginId,
}

/// What rounds have found at a provider, and what is reserved there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Provider {
    pub key: ProviderKey,
    pub version: PoolVersion,
    pub pools: BTreeMap<ProfileName, Pool>,
    /// Bytes, toward which the namespace's volumes of the profile count. They outlast the profile.
    pub reservations: BTreeMap<ProfileName, BTreeMap<NamespaceName, u64>>,
    pub listing: Arc<Listing>,
    pub stamps: Stamps,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    /// As last measured, less what the provider has made since.
    pub free_bytes: u64,
    /// Pools that seem to share a disk have the same one of their names here.
    pub disk: ProfileName,
    /// Why it could not be measured. It then has no free space.
    pub trouble: Option<String>,
    pub refusal: Option<Refusal>,
}

/// Volumes that the plugin would not make, although the pool had room. For a while, no more of
/// their sizes are planned there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub sizes: BTreeSet<u64>,
    pub reason: String,
}

impl Refusal {
    /// A plugin that has refused this many is taken to refuse all.
    pub const MAX_SIZES: usize = 16;

    pub fn covers(&self, bytes: u64) -> bool {
        self.sizes.contains(&bytes) || self.sizes.len() >= Self::MAX_SIZES
    }
}

/// The volumes that a plugin listed, and that had no record then.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// By the plugin's ids.
    pub volumes: BTreeMap<String, Backing>,
    /// There were more than can be stored.
    pub is_cut_short: bool,
    /// Why the last try failed. `volumes` are then those of an earlier one.
    pub trouble: Option<String>,
    /// The commit in which a round last changed it.
    pub index: Index,
}

/// What a pending operation may take from the pools of its plugin on one node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub node: NodeId,
    /// Zero for one that gives space back.
    pub bytes: u64,
    /// `None` for a volume that is not from a pool.
    pub profile: Option<ProfileName>,
    /// What it was planned against. `None` while it waits to be planned again.
    pub version: Option<PoolVersion>,
}

/// Marks a volume that was made from a pool, or imported. Its `home` is the provider's node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolTie {
    /// `None` for one that was imported without. Such a one is never destroyed.
    pub profile: Option<ProfileName>,
    pub owner: Option<Owner>,
}

/// The instance that always returns to a volume, and what it calls that.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub slot: Slot,
    pub label: VolumeLabel,
}

impl Owner {
    pub fn volume_key(&self) -> VolumeKey {
        let Slot { job, group, index } = &self.slot;
        let id = format!("{}{index}", VolumeId::stem(job, group, &self.label));
        VolumeKey { namespace: job.namespace.clone(), id: id.into() }
    }
}

impl VolumeId {
    /// The id of an instance's pool volume but for its index, as in `db.main.data.`.
    ///
    /// Names that cannot stand in it as they are get a hash as a fourth part, so that no two
    /// requests have the same stem.
    pub fn stem(job: &JobKey, group: &str, label: &str) -> String {
        const MAX_PART: usize = 48;
        let names = [job.id.as_str(), group, label];
        let safe = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
        let parts = names.map(|name| name.chars().take(MAX_PART).map(safe).collect::<String>());
        let mut stem = parts.join(".") + ".";
        if parts != names {
            let mut hash = Sha256::new();
            for name in names {
                hash.update((name.len() as u64).to_be_bytes());
                hash.update(name);
            }
            stem.extend(hash.finalize()[..10].iter().map(|byte| format!("{byte:02x}")));
            stem.push('.');
        }
        stem
    }
}

/// Shows a size to people, rounded down, as in `1.5 GiB`.
#[derive(Debug, Clone, Copy)]
pub struct Bytes(pub u64);

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog(1024);
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        let tenths = (u128::from(self.0) * 10) >> (10 * power);
        match tenths % 10 {
            0 => write!(f, "{} {unit}", tenths / 10),
            fraction => write!(f, "{}.{fraction} {unit}", tenths / 10),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn id([job, group, label]: [&str; 3], index: u32) -> VolumeId {
        let job = JobKey { namespace: NamespaceName::default(), id: job.into() };
        Owner { slot: Slot { job, group: group.into(), index }, label: label.into() }
            .volume_key()
            .id
    }

    /// Stored volumes are found by these, so they can never change.
    #[test]
    fn a_pool_volume_is_named_after_its_instance() {
        assert_eq!(&*id(["my-db", "main", "data"], 12), "my-db.main.data.12");
        assert_eq!(&*id(["a/b", "main", "data"], 0), "a-b.main.data.7916e837d0ac07614564.0");
    }

    proptest! {
        #[test]
        fn ids_are_safe_in_a_url_and_all_differ(names in prop::collection::btree_set(
            prop::array::uniform3("(x{48})?[-./0é]{0,2}"), 40,
        )) {
            let ids = names.iter().map(|names| id(names.each_ref().map(String::as_str), 0));
            let ids: BTreeSet<_> = ids.collect();
            prop_assert_eq!(ids.len(), names.len());
            let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            prop_assert!(ids.iter().all(|id| id.chars().all(is_safe) && id.len() <= 256));
        }
    }

    #[test]
    fn a_size_is_never_shown_as_more_than_it_is() {
        let shown = [0, 1023, 3 << 29, (1 << 30) - 1, u64::MAX].map(|it| Bytes(it).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "1.5 GiB", "1023.9 MiB", "15.9 EiB"]);
    }
}
