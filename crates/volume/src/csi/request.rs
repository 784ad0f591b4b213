//! `model`'s terms in CSI's, within what a plugin has said that it understands.

use std::path::Path;

use model::controller::{Code, Fault, Shape};
use model::{
    AccessMode, AttachmentMode, Capability, Content, Feature, MountOptions, PluginFacts, SizeRange,
    Topology, TopologyRequest, Usage,
};

use super::wire::{self, Mode};

/// `name` is CSI's for the feature.
pub(super) fn require(facts: &PluginFacts, feature: Feature, name: &str) -> Result<(), Fault> {
    if facts.has(feature) {
        return Ok(());
    }
    Err(Fault::new(Code::Unimplemented, format!("the plugin lacks the capability {name}")))
}

pub(super) fn id(field: &str, value: &str) -> Result<String, Fault> {
    if value.is_empty() {
        return Err(Fault::new(Code::Invalid, format!("the {field} is empty")));
    }
    Ok(value.to_owned())
}

pub(super) fn path(path: &Path) -> Result<String, Fault> {
    let text = path.to_str().filter(|_| path.is_absolute()).map(str::to_owned);
    text.ok_or_else(|| Fault::new(Code::Invalid, format!("{path:?} is no absolute UTF-8 path")))
}

/// CSI wants no range rather than one that is open at both ends.
pub(super) fn range(size: SizeRange) -> Result<Option<wire::CapacityRange>, Fault> {
    let signed = |bytes: u64| {
        let too_large = |_| Fault::new(Code::OutOfRange, format!("{bytes} bytes is too large"));
        i64::try_from(bytes).map_err(too_large)
    };
    let (required_bytes, limit_bytes) = (signed(size.min)?, signed(size.max)?);
    let range = wire::CapacityRange { required_bytes, limit_bytes };
    Ok(Some(range).filter(|_| size != SizeRange::default()))
}

pub(super) fn is_read_only(usage: &Usage) -> bool {
    usage.read_only || usage.capability.access.is_read_only()
}

pub(super) fn usage(usage: &Usage, facts: &PluginFacts) -> Result<wire::VolumeCapability, Fault> {
    capability(usage.capability, &usage.mount_options, facts)
}

pub(super) fn capabilities(
    shape: &Shape,
    facts: &PluginFacts,
) -> Result<Vec<wire::VolumeCapability>, Fault> {
    shape.capabilities.iter().map(|it| capability(*it, &shape.mount_options, facts)).collect()
}

fn capability(
    capability: Capability,
    options: &MountOptions,
    facts: &PluginFacts,
) -> Result<wire::VolumeCapability, Fault> {
    let access_type = match capability.attachment {
        AttachmentMode::BlockDevice => wire::AccessType::Block(wire::BlockVolume {}),
        AttachmentMode::FileSystem => wire::AccessType::Mount(wire::MountVolume {
            fs_type: options.fs_type.clone().unwrap_or_default(),
            mount_flags: options.flags.clone(),
        }),
    };
    let access_mode = wire::AccessMode { mode: mode(capability.access, facts)?.into() };
    Ok(wire::VolumeCapability { access_type: Some(access_type), access_mode: Some(access_mode) })
}

fn mode(access: AccessMode, facts: &PluginFacts) -> Result<Mode, Fault> {
    Ok(match access {
        AccessMode::SingleNodeReaderOnly => Mode::SingleNodeReaderOnly,
        AccessMode::SingleNodeSingleWriter if facts.has(Feature::SingleNodeMultiWriter) => {
            Mode::SingleNodeSingleWriter
        }
        // The older mode also allows one target. No older mode allows several on just one node.
        AccessMode::SingleNodeWriter | AccessMode::SingleNodeSingleWriter => Mode::SingleNodeWriter,
        AccessMode::SingleNodeMultiWriter => {
            require(facts, Feature::SingleNodeMultiWriter, "SINGLE_NODE_MULTI_WRITER")?;
            Mode::SingleNodeMultiWriter
        }
        AccessMode::MultiNodeReaderOnly => Mode::MultiNodeReaderOnly,
        AccessMode::MultiNodeSingleWriter => Mode::MultiNodeSingleWriter,
        AccessMode::MultiNodeMultiWriter => Mode::MultiNodeMultiWriter,
    })
}

pub(super) fn content(
    content: &Content,
    facts: &PluginFacts,
) -> Result<wire::VolumeContentSource, Fault> {
    let kind = match content {
        Content::Snapshot(snapshot) => {
            require(facts, Feature::Snapshot, "CREATE_DELETE_SNAPSHOT")?;
            let snapshot_id = id("snapshot id", snapshot)?;
            wire::ContentKind::Snapshot(wire::SnapshotSource { snapshot_id })
        }
        Content::Volume(volume) => {
            require(facts, Feature::Clone, "CLONE_VOLUME")?;
            wire::ContentKind::Volume(wire::VolumeSource { volume_id: id("volume id", volume)? })
        }
    };
    Ok(wire::VolumeContentSource { kind: Some(kind) })
}

pub(super) fn topology(topology: &Topology) -> wire::Topology {
    wire::Topology { segments: topology.0.clone() }
}

pub(super) fn requirement(
    TopologyRequest { required, preferred }: &TopologyRequest,
    facts: &PluginFacts,
) -> Result<Option<wire::TopologyRequirement>, Fault> {
    if !required.is_empty() {
        require(facts, Feature::Topology, "VOLUME_ACCESSIBILITY_CONSTRAINTS")?;
    } else if preferred.is_empty() || !facts.has(Feature::Topology) {
        return Ok(None);
    }
    // CSI wants each preferred place to be among the required ones too. One that lies within a
    // required place can be added to them without allowing anything more.
    let is_allowed =
        |place: &&Topology| required.is_empty() || required.iter().any(|it| it.contains(place));
    let preferred: Vec<_> = preferred.iter().filter(is_allowed).collect();
    let narrower = preferred.iter().filter(|it| !required.is_empty() && !required.contains(it));
    Ok(Some(wire::TopologyRequirement {
        requisite: required.iter().chain(narrower.copied()).map(topology).collect(),
        preferred: preferred.into_iter().map(topology).collect(),
    }))
}
