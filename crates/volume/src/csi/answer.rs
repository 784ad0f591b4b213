//! CSI's answers in `model`'s terms, once they have been checked.

use std::mem::discriminant;

use model::controller::{Fault, Listed};
use model::{Backing, Snapshot, Topology};

use super::wire;
use crate::limits::{count, id, map, maps, present};

pub(super) fn backing(volume: Option<wire::Volume>) -> Result<Backing, Fault> {
    let volume = present("volume", volume)?;
    let places = volume.accessible_topology;
    maps("accessible_topology", places.iter().map(|place| &place.segments))?;
    Ok(Backing {
        external_id: id("volume_id", volume.volume_id)?,
        bytes: count("capacity_bytes", volume.capacity_bytes)?,
        context: map("volume_context", volume.volume_context)?,
        topologies: places.into_iter().map(|place| Topology(place.segments)).collect(),
    })
}

pub(super) fn listed(entry: wire::VolumeEntry) -> Result<Listed, Fault> {
    let attached_nodes = entry.status.unwrap_or_default().published_node_ids;
    Ok(Listed { backing: backing(entry.volume)?, attached_nodes })
}

pub(super) fn snapshot(snapshot: Option<wire::Snapshot>) -> Result<Snapshot, Fault> {
    let snapshot = present("snapshot", snapshot)?;
    Ok(Snapshot {
        id: id("snapshot_id", snapshot.snapshot_id)?,
        source_id: crate::limits::text("source_volume_id", snapshot.source_volume_id)?,
        bytes: count("size_bytes", snapshot.size_bytes)?,
        created_at: snapshot.creation_time.unwrap_or_default().into(),
        is_ready: snapshot.ready_to_use,
    })
}

/// A plugin echoes what it has checked, and may have left out what it did not understand.
pub(super) fn confirms(confirmed: &wire::Confirmed, asked: &[wire::VolumeCapability]) -> bool {
    let gist = |it: &wire::VolumeCapability| (it.mode(), it.access_type.as_ref().map(discriminant));
    let agree = |echo: &wire::VolumeCapability, asked: &wire::VolumeCapability| {
        gist(echo) == gist(asked)
            && file_system(echo).zip(file_system(asked)).is_none_or(|(a, b)| a == b)
    };
    asked.iter().all(|asked| confirmed.volume_capabilities.iter().any(|echo| agree(echo, asked)))
}

fn file_system(capability: &wire::VolumeCapability) -> Option<&str> {
    match &capability.access_type {
        Some(wire::AccessType::Mount(mount)) if !mount.fs_type.is_empty() => Some(&mount.fs_type),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_file_system_confirms_nothing() {
        let with = |fs_type: &str| {
            let mount = wire::MountVolume { fs_type: fs_type.into(), mount_flags: Vec::new() };
            let access_type = Some(wire::AccessType::Mount(mount));
            vec![wire::VolumeCapability { access_type, access_mode: None }]
        };
        for (asked, echoed, expected) in
            [("xfs", "xfs", true), ("xfs", "", true), ("", "ext4", true), ("xfs", "ext4", false)]
        {
            let echo = wire::Confirmed { volume_capabilities: with(echoed), ..Default::default() };
            assert_eq!(confirms(&echo, &with(asked)), expected, "{asked:?} as {echoed:?}");
        }
    }

    #[test]
    fn a_senseless_volume_is_refused_and_leaves_doubt() {
        let sound = wire::Volume { volume_id: "v".into(), ..Default::default() };
        assert_eq!(backing(Some(sound.clone())).unwrap().external_id, "v");
        let huge = [("k".into(), "v".repeat(20_000))].into();
        let endless = vec![wire::Topology::default(); 20_000];
        for (volume, complaint) in [
            (None, "has no volume"),
            (Some(wire::Volume::default()), "has no volume_id"),
            (Some(wire::Volume { capacity_bytes: -1, ..sound.clone() }), "negative capacity_bytes"),
            (Some(wire::Volume { volume_id: "v".repeat(2000), ..sound.clone() }), "of volume_id"),
            (Some(wire::Volume { volume_context: huge, ..sound.clone() }), "of volume_context"),
            (Some(wire::Volume { accessible_topology: endless, ..sound }), "of accessible_topo"),
        ] {
            let fault = backing(volume).unwrap_err();
            assert!(fault.message.contains(complaint) && fault.code.leaves_doubt(), "{fault:?}");
        }
    }
}
