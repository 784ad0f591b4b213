//! The specification of a CSI volume that is to be created or registered, and of a snapshot.

use model::{
    Backing, Content, PluginId, Properties, Secrets, Topology, TopologyRequest, VolumeId,
    VolumeKind, VolumeSpec,
};

use super::{AdmittedVolume, Intent, capabilities, key, properties, size};
use crate::admit::limits::{
    MAX_CSI_TEXT_BYTES, MAX_EXTERNAL_ID_BYTES, MAX_NAME_BYTES, MAX_TOPOLOGIES,
};
use crate::admit::{Invalid, Report};
use crate::suggest::quoted;
use crate::{CsiSnapshot, CsiTopology, CsiTopologyRequest, CsiVolume, REDACTED};

#[derive(Debug, Clone, PartialEq)]
pub struct AdmittedSnapshot {
    pub volume: VolumeId,
    /// If given, it must be the volume's.
    pub plugin: Option<PluginId>,
    pub name: Option<String>,
    pub parameters: Properties,
    pub secrets: Secrets,
}

/// `namespace` is for a volume that names none.
pub fn admit_csi_volume(
    volume: CsiVolume,
    intent: Intent,
    namespace: &str,
) -> Result<AdmittedVolume, Invalid> {
    let mut report = Report::default();
    let place = format!("volume {}", quoted(&volume.id));
    let (spec, backing) = report.within(place, |report| csi(volume, intent, namespace, report));
    Ok(AdmittedVolume { spec, backing, warnings: report.finish()? })
}

fn csi(
    volume: CsiVolume,
    intent: Intent,
    default_namespace: &str,
    report: &mut Report,
) -> (VolumeSpec, Option<Backing>) {
    #[rustfmt::skip]
    let CsiVolume {
        id, name, namespace, external_id, plugin_id, requested_topologies, topologies,
        mount_options, secrets, parameters, context, capacity, requested_capacity_min,
        requested_capacity_max, requested_capabilities, clone_id, snapshot_id,
        // Set by a server, and so present in a volume that was read back from one.
        access_mode: _, attachment_mode: _, read_allocs: _, write_allocs: _, allocations: _,
        schedulable: _, provider: _, provider_version: _, controller_required: _,
        controllers_healthy: _, controllers_expected: _, nodes_healthy: _, nodes_expected: _,
        resource_exhausted: _, state: _, claims: _, attachments: _, operations: _, profile: _,
        owner: _, create_index: _, modify_index: _, create_time: _, modify_time: _,
    } = volume;

    super::path_segment("id", &id, MAX_NAME_BYTES, report);
    // Only a plugin that makes the volume has a use for its name.
    if intent == Intent::Create || !name.is_empty() {
        report.name("name", &name, MAX_CSI_TEXT_BYTES);
    }
    let plugin = super::plugin_id("plugin_id", plugin_id, report);
    report.require(plugin.is_csi(), r#"plugin_id "mkdir" needs type = "host""#);
    report.require(!requested_capabilities.is_empty(), "needs a capability block");
    let capabilities = capabilities(requested_capabilities, report, |block, report| {
        super::csi_capability(&block.access_mode, &block.attachment_mode, report)
    });
    let mount_options = super::mount_options(mount_options.unwrap_or_default(), report);
    report.require(
        !mount_options.flags.iter().any(|flag| flag == REDACTED),
        format_args!("mount_options: mount_flags holds {REDACTED}; write the flags out"),
    );
    properties("parameters", &parameters, report);
    properties("context", &context, report);
    check_secrets(&secrets, report);
    let CsiTopologyRequest { required, preferred } = requested_topologies.unwrap_or_default();
    let topology = report.within("topology_request", |report| TopologyRequest {
        required: places("required", required, report),
        preferred: places("preferred", preferred, report),
    });

    let mut only_for = |verb: &str, fields: &[(&str, bool)]| {
        for (field, given) in fields {
            report.require(!given, format_args!("{field} is only for a volume that is {verb}"));
        }
    };
    let backing = match intent {
        Intent::Create => {
            let has_id = !external_id.is_empty();
            only_for("registered", &[("external_id", has_id), ("context", !context.is_empty())]);
            None
        }
        Intent::Register => {
            let fields = [
                ("snapshot_id", !snapshot_id.is_empty()),
                ("clone_id", !clone_id.is_empty()),
                ("topology_request: preferred", !topology.preferred.is_empty()),
            ];
            only_for("created", &fields);
            report.name("external_id", &external_id, MAX_EXTERNAL_ID_BYTES);
            let topologies = match topology.required.as_slice() {
                [] => places("Topologies", topologies, report),
                required => required.to_vec(),
            };
            Some(Backing { external_id, bytes: capacity, context, topologies })
        }
    };
    let spec = VolumeSpec {
        key: key(namespace, default_namespace, id, report),
        name,
        kind: VolumeKind::Csi,
        plugin,
        size: size(requested_capacity_min, requested_capacity_max, report),
        capabilities,
        mount_options,
        parameters,
        secrets,
        topology,
        content: content(snapshot_id, clone_id, report),
    };
    (spec, backing)
}

pub fn admit_snapshot(snapshot: CsiSnapshot) -> Result<AdmittedSnapshot, Invalid> {
    #[rustfmt::skip]
    let CsiSnapshot {
        name, plugin_id, source_volume_id, secrets, parameters,
        // Set by the plugin.
        id: _, external_source_volume_id: _, size_bytes: _, create_time: _, is_ready: _,
    } = snapshot;
    let mut report = Report::default();
    report.name("SourceVolumeID", &source_volume_id, MAX_NAME_BYTES);
    let name = Some(name).filter(|name| !name.is_empty());
    name.iter().for_each(|name| report.name("Name", name, MAX_CSI_TEXT_BYTES));
    properties("Parameters", &parameters, &mut report);
    check_secrets(&secrets, &mut report);
    report.finish()?;
    let plugin = (!plugin_id.is_empty()).then(|| plugin_id.into());
    Ok(AdmittedSnapshot { volume: source_volume_id.into(), plugin, name, parameters, secrets })
}

/// Reads the value of [`SECRETS_HEADER`](crate::SECRETS_HEADER).
pub fn admit_secrets_header(header: &str) -> Result<Secrets, Invalid> {
    let mut report = Report::default();
    let pairs = header.split(',').filter(|pair| !pair.is_empty());
    let pairs =
        pairs.map(|pair| pair.split_once('=').map(|(key, value)| (key.into(), value.into())));
    let secrets = pairs.collect::<Option<_>>().map(Secrets);
    report.within(crate::SECRETS_HEADER, |report| match &secrets {
        Some(secrets) => check_secrets(secrets, report),
        None => report.problem("must be like key=value,key=value"),
    });
    report.finish().map(|_| secrets.unwrap_or_default())
}

fn content(snapshot_id: String, clone_id: String, report: &mut Report) -> Option<Content> {
    report.require(
        snapshot_id.is_empty() || clone_id.is_empty(),
        "snapshot_id and clone_id cannot both be set",
    );
    if !snapshot_id.is_empty() {
        report.name("snapshot_id", &snapshot_id, MAX_EXTERNAL_ID_BYTES);
        Some(Content::Snapshot(snapshot_id))
    } else if !clone_id.is_empty() {
        report.name("clone_id", &clone_id, MAX_EXTERNAL_ID_BYTES);
        Some(Content::Volume(clone_id))
    } else {
        None
    }
}

fn places(field: &str, blocks: Vec<CsiTopology>, report: &mut Report) -> Vec<Topology> {
    report.within(field, |report| {
        let count = blocks.len();
        report.require(
            count <= MAX_TOPOLOGIES,
            format_args!("has {count} topologies; the limit is {MAX_TOPOLOGIES}"),
        );
        report.each("topology", blocks, |CsiTopology { segments }, report| {
            report.require(!segments.is_empty(), "segments is missing");
            properties("segments", &segments, report);
            Some(Topology(segments))
        })
    })
}

/// A bad key may be part of a value that was split in the wrong place, so it is not shown.
fn check_secrets(secrets: &Secrets, report: &mut Report) {
    properties("secrets", &secrets.0, report);
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    report.require(
        secrets.0.keys().all(|key| !key.is_empty() && key.bytes().all(is_allowed)),
        r#"secrets: a key can hold only letters, digits, "-", "_" and ".""#,
    );
}
