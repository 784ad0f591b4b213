//! What a job's `volume` block and a volume's specification have in common.

use model::{AccessMode, AttachmentMode, Capability, PluginId};

use super::Report;
use super::limits::{MAX_CSI_MAP_BYTES, MAX_CSI_TEXT_BYTES};
use crate::job::MountOptions;

pub(super) fn csi_capability(access: &str, attachment: &str, report: &mut Report) -> Capability {
    capability(&AccessMode::ALL, access, attachment, report)
}

/// A host volume is on one node.
pub(super) fn host_capability(access: &str, attachment: &str, report: &mut Report) -> Capability {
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
pub(super) fn mount_options(block: MountOptions, report: &mut Report) -> model::MountOptions {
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

pub(super) fn plugin_id(field: &str, id: String, report: &mut Report) -> PluginId {
    path_segment(field, &id, MAX_CSI_TEXT_BYTES, report);
    id.into()
}

/// A name that is one segment of a route.
pub(super) fn path_segment(field: &str, name: &str, max_bytes: usize, report: &mut Report) {
    report.name(field, name, max_bytes);
    // Clients drop these from a URL's path, escaped or not.
    report.require(!matches!(name, "." | ".."), format_args!(r#"{field} cannot be "." or "..""#));
}
