//! Reads a volume specification, in HCL1 or in JSON with the same keys.
//!
//! The file may hold secrets, so an error gives its place and key, and never quotes a line.

use api::job::{Constraint, MountOptions};
use api::{CsiTopology, CsiTopologyRequest, CsiVolume, HostVolume, VolumeCapability};
use model::{AccessMode, AttachmentMode, Secrets};

use crate::hcl1::{self, Body};
use crate::job::SHORTHANDS;
use crate::source::Quoting;
use crate::{Diagnostic, Diagnostics, Source, parse_size};

type Result<T, E = Diagnostics> = std::result::Result<T, E>;

/// A volume, as the API takes it.
#[derive(Clone, Debug, PartialEq)]
pub enum Volume {
    Csi(Box<CsiVolume>),
    Host(Box<HostVolume>),
}

/// Reads what the file says. The server judges whether that suits a creation or a registration.
pub fn parse_volume(source: &Source) -> Result<Volume> {
    let document = hcl1::parse_with(source, Quoting::Forbidden)?;
    let mut body = document.body();
    match text(&mut body, "type")?.to_ascii_lowercase().as_str() {
        "csi" => Ok(Volume::Csi(csi(body)?.into())),
        "host" => Ok(Volume::Host(host(body)?.into())),
        "" => Err(body.error("type", r#"is required, and is "csi" or "host""#).into()),
        _ => Err(body.error("type", r#"must be "csi" or "host""#).into()),
    }
}

fn csi(mut body: Body) -> Result<CsiVolume> {
    let (requested_capacity_min, requested_capacity_max) = size_range(&mut body)?;
    let volume = CsiVolume {
        id: text(&mut body, "id")?,
        name: text(&mut body, "name")?,
        namespace: text(&mut body, "namespace")?,
        plugin_id: text(&mut body, "plugin_id")?,
        external_id: text(&mut body, "external_id")?,
        snapshot_id: text(&mut body, "snapshot_id")?,
        clone_id: text(&mut body, "clone_id")?,
        requested_capacity_min,
        requested_capacity_max,
        requested_capabilities: each(&mut body, "capability", capability)?,
        mount_options: body.block("mount_options")?.map(mount_options).transpose()?,
        requested_topologies: body.block("topology_request")?.map(topology_request).transpose()?,
        secrets: secrets(&mut body)?,
        parameters: body.map("parameters")?,
        context: body.map("context")?,
        ..CsiVolume::default()
    };
    let required = [("id", &volume.id), ("plugin_id", &volume.plugin_id)];
    let missing = required.into_iter().filter(|(_, value)| value.is_empty());
    let mut problems: Vec<_> = missing.map(|(key, _)| body.error(key, "is required")).collect();
    if !volume.snapshot_id.is_empty() && !volume.clone_id.is_empty() {
        problems.push(body.error("clone_id", "cannot be set together with snapshot_id"));
    }
    // A misspelt key is the likelier cause of a missing one.
    finish(body)?;
    Diagnostics::check(problems)?;
    Ok(volume)
}

fn host(mut body: Body) -> Result<HostVolume> {
    let (requested_capacity_min_bytes, requested_capacity_max_bytes) = size_range(&mut body)?;
    let volume = HostVolume {
        id: text(&mut body, "id")?,
        name: text(&mut body, "name")?,
        namespace: text(&mut body, "namespace")?,
        plugin_id: text(&mut body, "plugin_id")?,
        node_id: text(&mut body, "node_id")?,
        node_pool: text(&mut body, "node_pool")?,
        host_path: text(&mut body, "host_path")?,
        capacity_bytes: size(&mut body, "capacity")?,
        requested_capacity_min_bytes,
        requested_capacity_max_bytes,
        requested_capabilities: each(&mut body, "capability", capability)?,
        constraints: each(&mut body, "constraint", constraint)?,
        parameters: body.map("parameters")?,
        ..HostVolume::default()
    };
    let missing = volume.name.is_empty().then(|| body.error("name", "is required"));
    finish(body)?;
    Diagnostics::check(missing)?;
    Ok(volume)
}

/// Refuses unknown keys. Old files have their modes at the top, where Nomad now ignores them.
fn finish(body: Body) -> Result<()> {
    let is_mode = |key: &str| ["access_mode", "attachment_mode"].contains(&key);
    let misplaced = body.unread().filter(|item| is_mode(&item.key));
    Diagnostics::check(
        misplaced
            .map(|item| item.location.error(format!("{} belongs in a capability block", item.key))),
    )?;
    body.finish()
}

pub(crate) fn capability(mut body: Body) -> Result<VolumeCapability> {
    let access_mode = choice(&mut body, "access_mode", &AccessMode::ALL.map(AccessMode::name))?;
    let attachment_mode =
        choice(&mut body, "attachment_mode", &AttachmentMode::ALL.map(AttachmentMode::name))?;
    body.finish()?;
    Ok(VolumeCapability { access_mode, attachment_mode })
}

pub(crate) fn mount_options(mut body: Body) -> Result<MountOptions> {
    let fs_type = text(&mut body, "fs_type")?;
    let mount_flags = body.list("mount_flags")?.unwrap_or_default();
    body.finish()?;
    Ok(MountOptions { fs_type, mount_flags })
}

fn topology_request(mut body: Body) -> Result<CsiTopologyRequest> {
    let mut topologies = |key| {
        let lists = each(&mut body, key, |mut list| {
            let topologies = each(&mut list, "topology", topology)?;
            list.finish().map(|()| topologies)
        });
        lists.map(|lists| lists.concat())
    };
    let (required, preferred) = (topologies("required")?, topologies("preferred")?);
    body.finish()?;
    Ok(CsiTopologyRequest { required, preferred })
}

fn topology(mut body: Body) -> Result<CsiTopology> {
    let segments = body.map("segments")?;
    body.finish()?;
    Ok(CsiTopology { segments })
}

/// A stray quote can turn part of a secret into a key, so the error names none.
fn secrets(body: &mut Body) -> Result<Secrets, Diagnostic> {
    body.map("secrets").map(Secrets).map_err(|error| Diagnostic {
        message: r#"secrets must be a block of name = "value" pairs"#.to_owned(),
        ..error
    })
}

fn constraint(mut body: Body) -> Result<Constraint> {
    let mut constraint = Constraint {
        l_target: text(&mut body, "attribute")?,
        operand: body.string("operator")?.filter(|it| !it.is_empty()).unwrap_or("=".to_owned()),
        r_target: text(&mut body, "value")?,
    };
    for operator in SHORTHANDS {
        if let Some(value) = body.string(operator)?.filter(|value| !value.is_empty()) {
            (constraint.operand, constraint.r_target) = (operator.to_owned(), value);
        }
    }
    body.finish()?;
    Ok(constraint)
}

fn size_range(body: &mut Body) -> Result<(u64, u64), Diagnostic> {
    match (size(body, "capacity_min")?, size(body, "capacity_max")?) {
        (min, max) if 0 < max && max < min => {
            let message = format!("{max} bytes is less than capacity_min, which is {min} bytes");
            Err(body.error("capacity_max", message))
        }
        range => Ok(range),
    }
}

/// Zero if absent.
fn size(body: &mut Body, key: &str) -> Result<u64, Diagnostic> {
    match text(body, key)?.as_str() {
        "" => Ok(0),
        size => parse_size(size).map_err(|problem| body.error(key, problem)),
    }
}

/// Empty if absent.
fn choice(body: &mut Body, key: &str, known: &[&str]) -> Result<String, Diagnostic> {
    let value = text(body, key)?;
    if value.is_empty() || known.contains(&value.as_str()) {
        return Ok(value);
    }
    let error = body.error(key, format!("must be one of {}", known.join(", ")));
    Err(error.suggesting(&value, known.iter().copied()))
}

fn text(body: &mut Body, key: &str) -> Result<String, Diagnostic> {
    Ok(body.string(key)?.unwrap_or_default())
}

fn each<T>(body: &mut Body, key: &str, read: fn(Body) -> Result<T>) -> Result<Vec<T>> {
    body.blocks(key)?.into_iter().map(read).collect()
}
