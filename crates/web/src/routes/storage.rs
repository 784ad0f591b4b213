//! Volumes, plugins and storage pools.

use super::row::*;
use crate::handlers::storage::{
    external, operations, plugins, pools, profiles, provision, releases, volumes,
};
use crate::handlers::why;

pub const LIST_VOLUMES: Need = Any(&[Namespace(CsiListVolume), Namespace(HostVolumeRead)]);
const READ_VOLUMES: Need = Any(&[Namespace(CsiReadVolume), Namespace(HostVolumeRead)]);

routes! {
    VOLUMES: "Volumes", "CSI volumes, host volumes, their snapshots and their plugins.";

    /// List volumes of one type.
    list_volumes: Get "volumes" [VOLUME_TYPE, PREFIX, ON_NODE, NODE_POOL, OF_PLUGIN, CLAIMS]
        -> Page<Either<api::CsiVolumeListStub, api::HostVolumeStub>>
        = LIST_VOLUMES => read(volumes::changed, volumes::list);

    /// List the volumes that a plugin has.
    list_external_volumes: Get "volumes/external" [PLUGIN_ID, PER_PAGE, NEXT_TOKEN, SECRETS]
        -> api::CsiExternalVolumes
        = Namespace(CsiListVolume) => server!(external::volumes);

    /// List the snapshots that a plugin has.
    list_volume_snapshots: Get "volumes/snapshot" [PLUGIN_ID, PER_PAGE, NEXT_TOKEN, SECRETS]
        -> api::CsiSnapshots
        = Namespace(CsiListVolume) => server!(external::snapshots);

    /// Take snapshots of volumes.
    create_volume_snapshots: Put "volumes/snapshot" (api::CsiSnapshots) [SECRETS, PATIENCE]
        -> api::CsiSnapshots
        = Namespace(CsiWriteVolume) => server!(provision::create_snapshots);

    /// Delete a snapshot.
    delete_volume_snapshot: Delete "volumes/snapshot" [PLUGIN_ID, SNAPSHOT_ID, SECRETS, PATIENCE]
        -> Empty
        = Namespace(CsiWriteVolume) => server!(provision::delete_snapshot);

    /// List the claims of sticky host volumes.
    list_sticky_claims: Get "volumes/claims" -> Refused
        = Namespace(HostVolumeRead) => UNSUPPORTED;

    /// Delete the claim of a sticky host volume.
    delete_sticky_claim: Delete "volumes/claim/*" -> Refused
        = Namespace(HostVolumeWrite) => UNSUPPORTED;

    /// Read a CSI volume.
    read_csi_volume: Get "volume/csi/*" -> api::CsiVolume
        = Namespace(CsiReadVolume) => read(volumes::changed, volumes::read_csi);

    /// Register a volume that a plugin already has.
    register_csi_volume: Put "volume/csi/*" (api::CsiVolumeRequest) [PATIENCE]
        -> api::CsiVolumeResponse
        = Somewhere(CsiWriteVolume) => server!(provision::register_csi);

    /// Forget a CSI volume, and keep its data.
    deregister_csi_volume: Delete "volume/csi/*" [FORCE_DEREGISTER, PATIENCE] -> Empty
        = Namespace(CsiWriteVolume) => server!(provision::deregister);

    /// Create or grow a CSI volume.
    create_csi_volume: Put "volume/csi/*/create" (api::CsiVolumeRequest) [PATIENCE]
        -> api::CsiVolumeResponse
        = Somewhere(CsiWriteVolume) => server!(provision::create_csi);

    /// Delete a CSI volume and its data.
    delete_csi_volume: Delete "volume/csi/*/delete" [SECRETS, PATIENCE] -> Empty
        = Namespace(CsiWriteVolume) => server!(provision::delete_csi);

    /// Detach a CSI volume from a node.
    detach_csi_volume: Delete "volume/csi/*/detach" [NODE, PATIENCE] -> Empty
        = Namespace(CsiWriteVolume) => server!(provision::detach);

    /// Say who holds a CSI volume, and what waits.
    explain_csi_volume: Get "volume/csi/*/why" -> api::Why
        = Namespace(CsiReadVolume) => compute(why::csi_volume);

    /// Create or grow a host volume.
    create_host_volume: Put "volume/host/create" (api::HostVolumeRequest) [PATIENCE]
        -> api::HostVolumeResponse
        = Somewhere(HostVolumeCreate) => server!(provision::create_host);

    /// Register a node's directory as a host volume.
    register_host_volume: Put "volume/host/register" (api::HostVolumeRequest) [PATIENCE]
        -> api::HostVolumeResponse
        = Somewhere(HostVolumeRegister) => server!(provision::register_host);

    /// Read a host volume.
    read_host_volume: Get "volume/host/*" -> api::HostVolume
        = Namespace(HostVolumeRead) => read(volumes::changed, volumes::read_host);

    /// Delete a host volume.
    delete_host_volume: Delete "volume/host/*" [FORCE_DELETE, PATIENCE] -> api::IndexResponse
        = Namespace(HostVolumeDelete) => server!(provision::delete_host);

    /// Delete a host volume.
    delete_host_volume_by_suffix: Delete "volume/host/*/delete" [FORCE_DELETE, PATIENCE]
        -> api::IndexResponse
        = Namespace(HostVolumeDelete) => server!(provision::delete_host);

    /// Say who holds a host volume, and what waits.
    explain_host_volume: Get "volume/host/*/why" -> api::Why
        = Namespace(HostVolumeRead) => compute(why::host_volume);

    /// List CSI plugins.
    list_plugins: Get "plugins" [PLUGIN_TYPE, PREFIX] -> Page<api::CsiPluginListStub>
        = Plugin(List) => read(plugins::any_changed, plugins::list);

    /// Read a CSI plugin.
    read_plugin: Get "plugin/csi/*" -> api::CsiPlugin
        = Plugin(Read) => read(plugins::changed, plugins::read);
}

routes! {
    POOLS: "Storage pools", "Profiles, the space that each node has for them, and operations on volumes.";

    /// List operations on volumes.
    list_storage_operations: Get "storage/operations" [PREFIX, STATUS]
        -> Page<api::StorageOperation>
        = Namespace(CsiReadVolume) => read(operations::any_changed, operations::list);

    /// List the volumes that have yet to be unmounted or detached.
    list_pending_releases: Get "storage/releases" -> Page<api::PendingRelease>
        = READ_VOLUMES => read(volumes::changed, releases::list);

    /// Read the set of storage profiles.
    read_storage_profiles: Get "storage/profiles" -> api::ProfileSet
        = Plugin(Read) => read(profiles::changed, profiles::read);

    /// Replace the set of storage profiles.
    /// The body is a file of profiles, in HCL or JSON.
    apply_storage_profiles: Put "storage/profiles" (Text) [FILENAME] -> api::ProfilesApplied
        = Operator(Write) => write(profiles::apply, profiles::acknowledge);

    /// List the plugins that offer pools, by node.
    list_storage_providers: Get "storage/providers" [ON_NODE, OF_PLUGIN]
        -> Page<api::StorageProvider>
        = Plugin(Read) => read(pools::changed, pools::providers);

    /// List storage pools.
    list_storage_pools: Get "storage/pools" [ON_NODE, OF_PLUGIN, PROFILE, ALL_POOLS]
        -> Page<api::StoragePool>
        = Plugin(Read) => read(pools::changed, pools::list);

    /// Set a pool's space aside for a namespace.
    reserve_storage: Put "storage/pools/reserve" (api::ReservationRequest) [NAMESPACE, PATIENCE]
        -> Empty
        = Operator(Write) => server!(pools::reserve);

    /// Give reserved space back.
    unreserve_storage: Put "storage/pools/unreserve" (api::ReservationRequest) [NAMESPACE, PATIENCE]
        -> Empty
        = Operator(Write) => server!(pools::unreserve);

    /// List the volumes that providers have and the server does not.
    list_preexisting_volumes: Get "storage/pools/volumes" [PREFIX, ON_NODE, OF_PLUGIN]
        -> Page<api::PreexistingVolume>
        = Operator(Read) => read(pools::changed, pools::preexisting);

    /// Take a pre-existing volume in.
    /// The token also needs `csi-write-volume` in the volume's namespace.
    import_volume: Put "storage/pools/import" (api::ImportRequest) [NAMESPACE, PATIENCE]
        -> api::CsiVolume
        = Operator(Write) => server!(pools::import);
}
