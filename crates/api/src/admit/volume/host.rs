//! The specification of a dynamic host volume.

use model::{
    AccessMode, AttachmentMode, Backing, Capability, NodeId, PluginId, Properties, Topology,
    VolumeKind, VolumeSpec,
};

use super::{AdmittedVolume, Intent};
use crate::admit::limits::{
    MAX_CSI_TEXT_BYTES, MAX_NAME_BYTES, MAX_PATH_BYTES, MAX_VOLUME_CONSTRAINTS,
};
use crate::admit::placement::node_constraints;
use crate::admit::{Invalid, Report};
use crate::suggest::{did_you_mean, quoted};
use crate::{HostVolume, VolumeCapability};

/// With the set-id and sticky bits.
const MAX_MODE: u32 = 0o7777;

/// `namespace` is for a volume that names none. A new volume's id is left empty.
pub fn admit_host_volume(
    volume: HostVolume,
    intent: Intent,
    namespace: &str,
) -> Result<AdmittedVolume, Invalid> {
    let mut report = Report::default();
    let place = format!("volume {}", quoted(&volume.name));
    let (spec, backing) = report.within(place, |report| fields(volume, intent, namespace, report));
    Ok(AdmittedVolume { spec, backing, warnings: report.finish()? })
}

fn fields(
    volume: HostVolume,
    intent: Intent,
    default_namespace: &str,
    report: &mut Report,
) -> (VolumeSpec, Option<Backing>) {
    #[rustfmt::skip]
    let HostVolume {
        id, name, namespace, plugin_id, node_pool, node_id, mut constraints,
        requested_capacity_min_bytes: min, requested_capacity_max_bytes: max, capacity_bytes,
        requested_capabilities, parameters, host_path,
        // Set by a server, and so present in a volume that was read back from one.
        state: _, allocations: _, claims: _, operations: _, create_index: _, modify_index: _,
        create_time: _, modify_time: _,
    } = volume;

    report.name("name", &name, MAX_CSI_TEXT_BYTES);
    report.require(id.len() <= MAX_NAME_BYTES, "id is not one that a server gave");
    report.require(node_pool.len() <= MAX_NAME_BYTES, "node_pool is not the name of a pool");
    let node = node_id.parse::<NodeId>().ok();
    report.require(
        node.is_some() || node_id.is_empty(),
        format_args!("node_id {} is not a node's id in full", quoted(&node_id)),
    );
    let size = super::size(min, max, report);
    super::properties("parameters", &parameters, report);
    let capabilities = super::capabilities(requested_capabilities, report, capability);

    // Nomad documents these as ignored, so that one file serves for both commands.
    let mut ignore = |verb: &str, fields: [(&str, bool); 2]| {
        for (field, _) in fields.iter().filter(|(_, given)| *given) {
            report.warn(format_args!("{field} has no effect on a volume that is {verb}"));
        }
    };
    let backing = match intent {
        Intent::Create => {
            let has_path = !host_path.is_empty();
            ignore("created", [("host_path", has_path), ("capacity", capacity_bytes != 0)]);
            check_plugin(&plugin_id, &parameters, report);
            None
        }
        Intent::Register => {
            let has_plugin = !matches!(plugin_id.as_str(), "" | PluginId::MKDIR);
            let has_constraint = !std::mem::take(&mut constraints).is_empty();
            ignore("registered", [("plugin_id", has_plugin), ("constraint", has_constraint)]);
            report.require(!node_id.is_empty(), "node_id is missing");
            check_path(&host_path, report);
            report.require(
                capacity_bytes == 0 || capacity_bytes >= min && (max == 0 || capacity_bytes <= max),
                "capacity must be between capacity_min and capacity_max",
            );
            Some(Backing {
                external_id: host_path,
                bytes: capacity_bytes,
                context: Properties::new(),
                topologies: node.into_iter().map(Topology::of_node).collect(),
            })
        }
    };

    if constraints.len() > MAX_VOLUME_CONSTRAINTS {
        let count = std::mem::take(&mut constraints).len();
        report.problem(format_args!(
            "has {count} constraints; the limit is {MAX_VOLUME_CONSTRAINTS}"
        ));
    }
    let pool = (!node_pool.is_empty()).then(|| node_pool.into());
    let spec = VolumeSpec {
        key: super::key(namespace, default_namespace, id, report),
        name,
        kind: VolumeKind::Host { node, pool, constraints: node_constraints(constraints, report) },
        plugin: PluginId::MKDIR.into(),
        size,
        capabilities,
        mount_options: Default::default(),
        parameters,
        secrets: Default::default(),
        topology: Default::default(),
        content: None,
    };
    (spec, backing)
}

fn capability(mut block: VolumeCapability, report: &mut Report) -> Capability {
    crate::canonical::fill(&mut block.access_mode, AccessMode::SingleNodeWriter.name());
    crate::canonical::fill(&mut block.attachment_mode, AttachmentMode::FileSystem.name());
    let capability = super::host_capability(&block.access_mode, &block.attachment_mode, report);
    if capability.attachment == AttachmentMode::BlockDevice {
        report.warn("no job can ask for a block-device, as a host volume is a directory");
    }
    capability
}

fn check_path(path: &str, report: &mut Report) {
    report.name("host_path", path, MAX_PATH_BYTES);
    report.require(
        path.is_empty() || path.starts_with('/') && !path.split('/').any(|step| step == ".."),
        r#"host_path must be an absolute path with no "..""#,
    );
}

fn check_plugin(id: &str, parameters: &Properties, report: &mut Report) {
    if id != PluginId::MKDIR {
        let id = quoted(id);
        return report.problem(format_args!(
            r#"plugin_id must be "mkdir", the only plugin of host volumes, not {id}"#
        ));
    }
    for (key, value) in parameters {
        let (is_valid, expected) = match key.as_str() {
            "mode" => (
                u32::from_str_radix(value, 8).is_ok_and(|mode| mode <= MAX_MODE),
                r#"in octal, like "0755""#,
            ),
            // To the kernel, the greatest means "unchanged".
            "uid" | "gid" => (value.parse().is_ok_and(|id: u32| id < u32::MAX), "a number"),
            _ => {
                let (hint, key) = (did_you_mean(key, ["mode", "uid", "gid"]), quoted(key));
                report.problem(format_args!("parameters: {key} is not one of mkdir's{hint}"));
                continue;
            }
        };
        let value = quoted(value);
        report.require(is_valid, format_args!("parameters: {key} must be {expected}, not {value}"));
    }
}
