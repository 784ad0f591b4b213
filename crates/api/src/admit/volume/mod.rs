//! Volumes: a job's requests, the specifications of both kinds, and pools. What they have in common
//! is here.

pub(super) mod csi;
pub(super) mod host;
pub(super) mod pool;
pub(super) mod request;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use model::{
    AccessMode, AttachmentMode, Backing, Capability, PluginId, Properties, SizeRange, VolumeKey,
    VolumeSpec,
};

use super::Report;
use super::limits::{MAX_CSI_MAP_BYTES, MAX_CSI_TEXT_BYTES, MAX_NAME_BYTES};
use crate::VolumeCapability;
use crate::job::MountOptions;

/// CSI carries sizes as signed numbers.
const MAX_BYTES: u64 = i64::MAX.unsigned_abs();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Its plugin is to make it.
    Create,
    /// It exists already.
    Register,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AdmittedVolume {
    pub spec: VolumeSpec,
    /// What is registered. `None` for a volume that is to be created.
    pub backing: Option<Backing>,
    pub warnings: Vec<String>,
}

fn csi_capability(access: &str, attachment: &str, report: &mut Report) -> Capability {
    capability(&AccessMode::ALL, access, attachment, report)
}

/// A host volume is on one node.
fn host_capability(access: &str, attachment: &str, report: &mut Report) -> Capability {
    let modes = Vec::from_iter(AccessMode::ALL.into_iter().filter(|mode| !mode.spans_nodes()));
    capability(&modes, access, attachment, report)
}

fn capability(
    modes: &[AccessMode],
    access: &str,
    attachment: &str,
    report: &mut Report,
) -> Capability {
    let modes = Vec::from_iter(modes.iter().map(|mode| (mode.name(), *mode)));
    let attachments = AttachmentMode::ALL.map(|mode| (mode.name(), mode));
    Capability {
        access: report
            .choice("access_mode", access, &modes)
            .unwrap_or(AccessMode::SingleNodeMultiWriter),
        attachment: report
            .choice("attachment_mode", attachment, &attachments)
            .unwrap_or(AttachmentMode::FileSystem),
    }
}

/// Flags can hold passwords, so no problem shows one.
fn mount_options(block: MountOptions, report: &mut Report) -> model::MountOptions {
    let MountOptions { fs_type, mount_flags: flags } = block;
    report.within("mount_options", |report| {
        if !fs_type.is_empty() {
            report.name("fs_type", &fs_type, MAX_CSI_TEXT_BYTES);
        }
        report.require(
            flags.iter().map(String::len).sum::<usize>() <= MAX_CSI_MAP_BYTES,
            format_args!("mount_flags is longer than {MAX_CSI_MAP_BYTES} bytes in all"),
        );
        report.require(
            flags.iter().all(|flag| !flag.is_empty() && !flag.contains(char::is_control)),
            "mount_flags holds an empty flag or a control character",
        );
    });
    model::MountOptions { fs_type: Some(fs_type).filter(|name| !name.is_empty()), flags }
}

fn plugin_id(field: &str, id: String, report: &mut Report) -> PluginId {
    path_segment(field, &id, MAX_CSI_TEXT_BYTES, report);
    id.into()
}

/// A name that is one segment of a route.
fn path_segment(field: &str, name: &str, max_bytes: usize, report: &mut Report) {
    report.name(field, name, max_bytes);
    // Clients drop these from a URL's path, escaped or not.
    report.require(!matches!(name, "." | ".."), format_args!(r#"{field} cannot be "." or "..""#));
}

fn key(namespace: String, default: &str, id: String, report: &mut Report) -> VolumeKey {
    let namespace = if namespace.is_empty() { default } else { &namespace };
    report.name("namespace", namespace, MAX_NAME_BYTES);
    VolumeKey { namespace: namespace.into(), id: id.into() }
}

fn size(min: u64, max: u64, report: &mut Report) -> SizeRange {
    for (field, bytes) in [("capacity_min", min), ("capacity_max", max)] {
        report.require(bytes <= MAX_BYTES, format_args!("{field} is over {MAX_BYTES} bytes"));
    }
    report.require(
        max == 0 || min <= max,
        format_args!("capacity_min, {min} bytes, is over capacity_max, {max} bytes"),
    );
    SizeRange { min, max }
}

/// In the order written, and each once.
fn capabilities(
    blocks: Vec<VolumeCapability>,
    report: &mut Report,
    read: impl Fn(VolumeCapability, &mut Report) -> Capability,
) -> Vec<Capability> {
    let mut seen = BTreeSet::new();
    report.each("capability", blocks, |block, report| {
        Some(read(block, report)).filter(|capability| seen.insert(*capability))
    })
}

fn properties(field: &str, entries: &Properties, report: &mut Report) {
    let bytes: usize = entries.iter().map(|(key, value)| key.len() + value.len()).sum();
    report.require(
        bytes <= MAX_CSI_MAP_BYTES,
        format_args!("{field} is longer than {MAX_CSI_MAP_BYTES} bytes in all"),
    );
}
