//! Storage profiles and pools, which are Tentpeg's own.

use std::collections::BTreeMap;

use model::AccessMode;

use crate::{CsiTopology, VolumeCapability};

/// CSI's names, in the order of their numbers, which start at 1.
pub const ACCESS_MODES: [(&str, AccessMode); 7] = [
    ("SINGLE_NODE_WRITER", AccessMode::SingleNodeWriter),
    ("SINGLE_NODE_READER_ONLY", AccessMode::SingleNodeReaderOnly),
    ("MULTI_NODE_READER_ONLY", AccessMode::MultiNodeReaderOnly),
    ("MULTI_NODE_SINGLE_WRITER", AccessMode::MultiNodeSingleWriter),
    ("MULTI_NODE_MULTI_WRITER", AccessMode::MultiNodeMultiWriter),
    ("SINGLE_NODE_SINGLE_WRITER", AccessMode::SingleNodeSingleWriter),
    ("SINGLE_NODE_MULTI_WRITER", AccessMode::SingleNodeMultiWriter),
];

wire_types! {
    /// `/v1/storage/profiles`: Mesos's document, and one more field, which Mesos would ignore.
    ProfileSet {
        "profile_matrix" profile_matrix: BTreeMap<String, ProfileManifest>,
        "tentpeg" status: ProfileStatus,
    }

    /// Where a set came from.
    ProfileStatus {
        /// `built-in`, `api`, `uri`, or `stored` while a URI has yet to give a good document.
        "source" source: String,
        /// Without its credentials and query.
        "uri" uri: Option<String>,
        "last_error" last_error: Option<String>,
        /// The names of earlier sets, whose meanings are still fixed.
        "removed" removed: Vec<String>,
    }

    /// It has one of the two selectors.
    ProfileManifest {
        #[if_empty(Absent)]
        "csi_plugin_type_selector" plugin_selector: Option<PluginSelector>,
        #[if_empty(Absent)]
        "resource_provider_selector" provider_selector: Option<ProviderSelector>,
        "volume_capabilities" capability: ProfileCapability,
        #[if_empty(Absent)]
        "create_parameters" parameters: BTreeMap<String, String>,
    }

    PluginSelector {
        "plugin_type" plugin_type: String,
    }

    ProviderSelector {
        "resource_providers" providers: Vec<SelectedProvider>,
    }

    SelectedProvider {
        "type" r#type: String,
        "name" name: String,
    }

    /// It has `mount` or `block`.
    ProfileCapability {
        #[if_empty(Absent)]
        "mount" mount: Option<ProfileMount>,
        #[if_empty(Absent)]
        "block" block: Option<ProfileBlock>,
        "access_mode" access_mode: ProfileAccess,
    }

    ProfileMount {
        #[if_empty(Absent)]
        "fs_type" fs_type: String,
        /// `[REDACTED]` stands for all of them.
        #[if_empty(Absent)]
        "mount_flags" mount_flags: Vec<String>,
    }

    ProfileBlock {}

    ProfileAccess {
        "mode" mode: String,
    }

    /// The answer to a write of profiles.
    ProfilesApplied {
        "Index" index: u64,
        "Warnings" warnings: String,
    }

    /// An entry of `/v1/storage/pools`: space that is on offer, or with `all=true` any pool.
    StoragePool {
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        "PluginID" plugin_id: String,
        "Profile" profile: String,
        "FreeBytes" free_bytes: u64,
        /// The size of the volumes that were made from it.
        "UsedBytes" used_bytes: u64,
        /// The two together. Profiles that share a disk share its free bytes.
        "TotalBytes" total_bytes: u64,
        /// The part of the free bytes that reservations hold, on this pool or on one of its disk.
        "ReservedBytes" reserved_bytes: u64,
        "Version" version: String,
        "Reservations" reservations: Vec<Reservation>,
        /// Why the plugin has lately refused to make a volume here, or cannot make any.
        "Trouble" trouble: String,
    }

    /// An entry of `/v1/storage/providers`: a plugin on a node, whether or not it has space.
    StorageProvider {
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        "PluginID" plugin_id: String,
        "Version" version: String,
        "Reservations" reservations: Vec<Reservation>,
        /// Why it offers nothing at all.
        "Trouble" trouble: String,
        "ProfileTroubles" profile_troubles: BTreeMap<String, String>,
        /// Why its pre-existing volumes are stale or incomplete.
        "ListingTrouble" listing_trouble: String,
    }

    /// Space that is set aside for a namespace.
    Reservation {
        "Profile" profile: String,
        "Namespace" namespace: String,
        "Bytes" bytes: u64,
        "UsedBytes" used_bytes: u64,
        /// Its profile is gone, so it holds nothing.
        "Dormant" is_dormant: bool,
    }

    /// A write that adds to a reservation, or takes from it.
    ReservationRequest {
        "NodeID" node_id: String,
        "PluginID" plugin_id: String,
        "Profile" profile: String,
        "Namespace" namespace: String,
        /// An unreserve with none gives up all of it.
        "Bytes" bytes: Option<u64>,
    }

    /// An entry of `/v1/storage/pools/volumes`.
    PreexistingVolume {
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        "PluginID" plugin_id: String,
        "ExternalID" external_id: String,
        "CapacityBytes" capacity_bytes: u64,
        "VolumeContext" volume_context: BTreeMap<String, String>,
        "Topologies" topologies: Vec<CsiTopology>,
    }

    /// A write that makes a volume of a pre-existing one.
    ImportRequest {
        "NodeID" node_id: String,
        "PluginID" plugin_id: String,
        "ExternalID" external_id: String,
        /// The volume's, from now on.
        "ID" id: String,
        "Namespace" namespace: String,
        "Profile" profile: String,
        /// Only without a profile. It is single-node-writer on a file system, unless it says.
        "Capability" capability: Option<VolumeCapability>,
    }

    /// The instance that always returns to a pool volume.
    VolumeOwner {
        "JobID" job_id: String,
        "TaskGroup" task_group: String,
        "Index" index: u32,
        /// What the group calls the volume.
        "Label" label: String,
    }
}

impl ProfileManifest {
    /// The ids of the plugins that it selects.
    pub fn plugins(&self) -> impl Iterator<Item = &str> {
        let named = self.provider_selector.iter().flat_map(|selector| &selector.providers);
        let by_type = self.plugin_selector.iter().map(|selector| selector.plugin_type.as_str());
        by_type.chain(named.map(|provider| provider.name.as_str()))
    }
}
