//! Storage profiles, and what an operator asks of a pool.

use model::{
    AccessMode, AttachmentMode, Capability, NamespaceName, NodeId, Profile, ProfileName,
    ProviderKey, VolumeKey,
};

use crate::admit::limits::{MAX_CSI_TEXT_BYTES, MAX_EXTERNAL_ID_BYTES, MAX_NAME_BYTES};
use crate::admit::{Invalid, Report};
use crate::canonical::fill;
use crate::job::MountOptions;
use crate::{ImportRequest, REDACTED, ReservationRequest, VolumeCapability};

#[derive(Debug, Clone, PartialEq)]
pub struct AdmittedReservation {
    pub provider: ProviderKey,
    pub profile: ProfileName,
    pub namespace: NamespaceName,
    pub bytes: Option<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AdmittedImport {
    pub provider: ProviderKey,
    pub external_id: String,
    pub volume: VolumeKey,
    pub profile: Option<ProfileName>,
    /// It counts only without a profile.
    pub capability: Capability,
}

/// What can be told of a profile by itself.
pub fn check_profile(profile: &Profile) -> Result<(), Invalid> {
    let Profile { name, selector, capability, mount_options: options, parameters } = profile;
    let mut report = Report::default();
    profile_name("name", name, &mut report);
    for plugin in selector.plugins() {
        super::plugin_id("the plugin's id", plugin.to_string(), &mut report);
    }
    report.require(
        capability.attachment == AttachmentMode::FileSystem || *options == Default::default(),
        "a block device cannot have mount_options",
    );
    let fs_type = options.fs_type.clone().unwrap_or_default();
    super::mount_options(MountOptions { fs_type, mount_flags: options.flags.clone() }, &mut report);
    report.require(
        !options.flags.iter().any(|flag| flag == REDACTED),
        format_args!(
            "{REDACTED} can stand only alone, for flags that this cluster has; write the flags out"
        ),
    );
    super::properties("parameters", parameters, &mut report);
    report.finish().map(drop)
}

pub(super) fn profile_name(field: &str, name: &str, report: &mut Report) {
    report.name(field, name, MAX_CSI_TEXT_BYTES);
    report.require(
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)),
        format_args!(r#"{field} can hold only letters, digits, "-", "_" and ".""#),
    );
}

/// `default_namespace` is for a request that names none.
pub fn admit_reservation(
    request: ReservationRequest,
    default_namespace: &str,
) -> Result<AdmittedReservation, Invalid> {
    let ReservationRequest { node_id, plugin_id, profile, mut namespace, bytes } = request;
    let mut report = Report::default();
    let provider = provider(&node_id, plugin_id, &mut report);
    profile_name("Profile", &profile, &mut report);
    fill(&mut namespace, default_namespace);
    report.name("Namespace", &namespace, MAX_NAME_BYTES);
    report.require(
        bytes.is_none_or(|bytes| i64::try_from(bytes).is_ok_and(i64::is_positive)),
        "Bytes must be above zero, and below 8 EiB",
    );
    report.finish()?;
    Ok(AdmittedReservation {
        provider,
        profile: profile.into(),
        namespace: namespace.into(),
        bytes,
    })
}

pub fn admit_import(
    request: ImportRequest,
    default_namespace: &str,
) -> Result<AdmittedImport, Invalid> {
    let ImportRequest { node_id, plugin_id, external_id, id, namespace, profile, capability } =
        request;
    let mut report = Report::default();
    let provider = provider(&node_id, plugin_id, &mut report);
    report.name("ExternalID", &external_id, MAX_EXTERNAL_ID_BYTES);
    super::path_segment("ID", &id, MAX_NAME_BYTES, &mut report);
    let volume = super::key(namespace, default_namespace, id, &mut report);
    if !profile.is_empty() {
        profile_name("Profile", &profile, &mut report);
        report.require(capability.is_none(), "Capability cannot be set, as the profile has one");
    }
    let VolumeCapability { mut access_mode, mut attachment_mode } = capability.unwrap_or_default();
    fill(&mut access_mode, AccessMode::SingleNodeWriter.name());
    fill(&mut attachment_mode, AttachmentMode::FileSystem.name());
    let capability = super::csi_capability(&access_mode, &attachment_mode, &mut report);
    report.finish()?;
    let profile = (!profile.is_empty()).then(|| profile.into());
    Ok(AdmittedImport { provider, external_id, volume, profile, capability })
}

fn provider(node: &str, plugin: String, report: &mut Report) -> ProviderKey {
    let node = node.parse().inspect_err(|_| report.problem("NodeID must be a node's whole id"));
    let plugin = super::plugin_id("PluginID", plugin, report);
    ProviderKey { node: node.unwrap_or(NodeId::MIN), plugin }
}
