//! The checks that a volume, or a change to one, must pass before any of it is stored.

use std::collections::BTreeSet;

use model::{
    Backing, Content, Group, JobKey, MountOptions, Properties, Secrets, SizeRange, Topology,
    VolumeKind, VolumeRequest, VolumeSpec,
};
use scheduler::{Stock, check_condition, describe};

use crate::limits::{self, MAX_CLAIMS_BYTES, MAX_NAME_BYTES, MAX_VOLUME_BYTES};
use crate::{Rejection, State};

/// CSI's limits on a string and on a map or a list of flags.
pub(crate) const MAX_CSI_STRING_BYTES: usize = 128;
const MAX_CSI_MAP_BYTES: usize = 4 << 10;
const MAX_ID_BYTES: usize = 256;
/// `PATH_MAX`. Plugins' own ids also run past CSI's limit, and are no less valid for it.
pub(crate) const MAX_EXTERNAL_ID_BYTES: usize = 4096;
/// The most that a claim, its attachment and its pin take, besides their names.
const CLAIM_BYTES: usize = 1200;

pub(crate) fn check_text(field: &str, text: &str, limit: usize) -> Result<(), Rejection> {
    if text.is_empty() {
        return Err(Rejection::invalid(field, "must be set"));
    }
    limits::check(field, text.len(), limit)
}

/// To CSI, keys that differ only in case are one.
fn check_topology(Topology(segments): &Topology) -> Result<(), Rejection> {
    const FIELD: &str = "topology_request";
    check_map(FIELD, segments)?;
    let mut seen = BTreeSet::new();
    match segments.keys().find(|key| !seen.insert(key.to_ascii_lowercase())) {
        Some(key) => {
            Err(Rejection::invalid(FIELD, format!("has the key {key:?} twice, in different case")))
        }
        None => Ok(()),
    }
}

pub(crate) fn check_map(field: &str, map: &Properties) -> Result<(), Rejection> {
    let bytes = map.iter().map(|(key, value)| key.len() + value.len()).sum();
    limits::check(field, bytes, MAX_CSI_MAP_BYTES)
}

pub(crate) fn check_secrets(secrets: &Secrets) -> Result<(), Rejection> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    // The key is not quoted: a malformed one may well be a misplaced value.
    if secrets.0.keys().any(|key| key.is_empty() || !key.chars().all(allowed)) {
        return Err(Rejection::invalid(
            "secrets",
            "a key must be letters, digits, '-', '_' or '.'",
        ));
    }
    check_map("secrets", &secrets.0)
}

pub(crate) fn check_mount_options(options: &MountOptions) -> Result<(), Rejection> {
    let fs_type = options.fs_type.as_ref().map_or(0, String::len);
    limits::check("fs_type", fs_type, MAX_CSI_STRING_BYTES)?;
    limits::check("mount_flags", options.flags.iter().map(String::len).sum(), MAX_CSI_MAP_BYTES)
}

pub(crate) fn check_spec(state: &State, spec: &VolumeSpec) -> Result<(), Rejection> {
    if state.namespace(&spec.key.namespace).is_none() {
        let reason = format!("nonexistent namespace {:?}", spec.key.namespace);
        return Err(Rejection::invalid("namespace", reason));
    }
    check_text("id", &spec.key.id, MAX_ID_BYTES)?;
    check_text("name", &spec.name, MAX_CSI_STRING_BYTES)?;
    check_text("plugin_id", &spec.plugin, MAX_CSI_STRING_BYTES)?;
    if spec.capabilities.is_empty() {
        return Err(Rejection::invalid("capability", "at least one is needed"));
    }
    let SizeRange { min, max } = spec.size;
    if max != 0 && max < min {
        return Err(Rejection::invalid(
            "capacity_max",
            format!("{max} is less than capacity_min, {min}"),
        ));
    }
    if i64::try_from(min.max(max)).is_err() {
        return Err(Rejection::invalid("capacity", "is more than CSI can express"));
    }
    check_mount_options(&spec.mount_options)?;
    check_map("parameters", &spec.parameters)?;
    check_secrets(&spec.secrets)?;
    spec.topology.required.iter().chain(&spec.topology.preferred).try_for_each(check_topology)?;
    match &spec.content {
        Some(Content::Snapshot(id)) => check_text("snapshot_id", id, MAX_EXTERNAL_ID_BYTES)?,
        Some(Content::Volume(id)) => check_text("clone_id", id, MAX_EXTERNAL_ID_BYTES)?,
        None => {}
    }
    if let VolumeKind::Host { constraints, .. } = &spec.kind {
        for rule in constraints {
            let field = format!("constraint `{}`", describe(rule));
            check_condition(rule).map_err(|error| Rejection::invalid(field, error.to_string()))?;
        }
    }
    limits::check(format!("volume {:?}", spec.key.id), limits::size(spec), MAX_VOLUME_BYTES)
}

pub(crate) fn check_backing(backing: &Backing) -> Result<(), Rejection> {
    check_text("external_id", &backing.external_id, MAX_EXTERNAL_ID_BYTES)?;
    limits::check("the volume's context and topologies", limits::size(backing), MAX_VOLUME_BYTES)
}

/// Of `new`, only the size, the capabilities, the mount options and the secrets may differ.
pub(crate) fn check_update(stock: &Stock, new: &VolumeSpec) -> Result<(), Rejection> {
    let old = &stock.volume.spec;
    let fixed = [
        ("plugin_id", old.plugin == new.plugin),
        ("name", old.name == new.name),
        ("parameters", old.parameters == new.parameters),
        ("topology_request", old.topology == new.topology),
        ("snapshot_id or clone_id", old.content == new.content),
    ];
    if let Some((field, _)) = fixed.iter().find(|(_, is_same)| !is_same) {
        return Err(Rejection::invalid(*field, "cannot be updated"));
    }
    if old.mount_options != new.mount_options && stock.attachments().next().is_some() {
        return Err(Rejection::invalid(
            "mount_options",
            "cannot be updated while the volume is in use",
        ));
    }
    if old.capabilities != new.capabilities
        && let Some(claim) =
            stock.claims().find(|it| !new.capabilities.contains(&it.usage.capability))
    {
        let (mode, alloc) = (claim.usage.capability.access.name(), claim.id.alloc.short());
        let reason = format!("{mode} cannot be removed while allocation {alloc} uses it");
        return Err(Rejection::invalid("capability", reason));
    }
    Ok(())
}

/// `asked` is the least that was last asked for, and `actual` is zero if unknown.
pub(crate) fn check_growth(asked: u64, actual: u64, new: SizeRange) -> Result<(), Rejection> {
    let shrinks = |field, to, from| {
        Err(Rejection::invalid(field, format!("a volume cannot shrink from {from} bytes to {to}")))
    };
    match new {
        SizeRange { min, .. } if min != 0 && min < asked => shrinks("capacity_min", min, asked),
        SizeRange { max, .. } if max != 0 && max < actual => shrinks("capacity_max", max, actual),
        _ => Ok(()),
    }
}

/// An allocation commits with its claims, so they must all fit in one step.
pub(crate) fn check_requests(job: &JobKey, group: &Group) -> Result<(), Rejection> {
    let place = format!("group {:?}", group.name);
    if group.volumes.len() > VolumeRequest::MAX_PER_GROUP {
        let reason = format!("has more than {} volumes", VolumeRequest::MAX_PER_GROUP);
        return Err(Rejection::Invalid { place, reason });
    }
    let mut bytes = 0;
    for request in &group.volumes {
        limits::check("a volume's label", request.label.len(), MAX_NAME_BYTES)?;
        check_mount_options(&request.mount_options)?;
        // Each is repeated in the keys and values of the records.
        bytes += CLAIM_BYTES + 4 * limits::size(&(job, &group.name)) + 5 * limits::size(request);
    }
    limits::check(format!("the list of volumes of {place}"), bytes, MAX_CLAIMS_BYTES)
}
