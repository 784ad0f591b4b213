//! Writes to volumes and snapshots. Each is answered once its plugin has done the work.

use std::sync::Arc;
use std::time::Duration;

use api::{
    AdmittedSnapshot, AdmittedVolume, CsiSnapshot, CsiSnapshots, CsiVolumeRequest,
    CsiVolumeResponse, HostVolumeRequest, HostVolumeResponse, Intent, view,
};
use axum::response::Response;
use model::acl::NamespaceCapability::{HostVolumeCreate, HostVolumeRegister};
use model::{
    Claim, ClaimPhase, NodeStatus, OperationKind, OperationStatus, Secrets, Volume, VolumeKey,
};

use server::{Command, Handle, State};
use tokio::time::Instant;

use super::commands::{Commands, Done, answer, run, until};
use super::volumes::{self, Type};

use crate::access;
use crate::error::{Error, Result};
use crate::request::Request;

/// Volumes or snapshots in one request.
const MAX_BATCH: usize = 32;
/// How long the nodes get to grow their file systems, before a warning says that they have not.
const GROWTH_PATIENCE: Duration = Duration::from_secs(10);

pub async fn create_csi(server: Handle, request: Request) -> Result<Response> {
    write_csi(&server, request, Intent::Create).await
}

pub async fn register_csi(server: Handle, request: Request) -> Result<Response> {
    write_csi(&server, request, Intent::Register).await
}

pub async fn create_host(server: Handle, request: Request) -> Result<Response> {
    write_host(&server, request, Intent::Create).await
}

pub async fn register_host(server: Handle, request: Request) -> Result<Response> {
    write_host(&server, request, Intent::Register).await
}

async fn write_csi(server: &Handle, request: Request, intent: Intent) -> Result<Response> {
    let (admitted, request) = request
        .off_thread(move |request| {
            let CsiVolumeRequest { mut volumes } = request.decode()?;
            check_batch("Volumes", volumes.len())?;
            volumes[0].id = request.agreed("Volumes[0].ID", &volumes[0].id)?.to_owned();
            let namespace = request.namespace()?;
            let admit = |volume| api::admit_csi_volume(volume, intent, &namespace);
            let admitted: Result<Vec<_>, _> = volumes.into_iter().map(admit).collect();
            admitted.map_err(Error::invalid)
        })
        .await?;
    let judge = |volume: &AdmittedVolume| {
        access::volume::judge(&request.permissions, &server.state(), &volume.spec)
    };
    admitted.iter().try_for_each(judge)?;
    let commands = Commands::new(server, &request)?;
    let (mut volumes, mut warnings) = (Vec::new(), Vec::new());
    for volume in admitted {
        // The state has moved on while those before it were made.
        judge(&volume)?;
        let (state, volume) = write(server, &commands, volume, &mut warnings).await?;
        volumes.push(volumes::csi(&state, &volume));
    }
    answer(
        server,
        &request,
        &CsiVolumeResponse { volumes, warnings: api::warnings_text(&warnings) },
    )
}

async fn write_host(server: &Handle, request: Request, intent: Intent) -> Result<Response> {
    let (admitted, request) = request
        .off_thread(move |request| {
            let HostVolumeRequest { volume } = request.decode()?;
            let volume = volume.ok_or_else(|| Error::invalid("Volume: is required"))?;
            let admitted = api::admit_host_volume(volume, intent, &request.namespace()?);
            admitted.map_err(Error::invalid)
        })
        .await?;
    let capability = match intent {
        Intent::Create => HostVolumeCreate,
        Intent::Register => HostVolumeRegister,
    };
    request.require(&admitted.spec.key.namespace, capability)?;
    let (commands, mut warnings) = (Commands::new(server, &request)?, Vec::new());
    let (state, volume) = write(server, &commands, admitted, &mut warnings).await?;
    let (volume, warnings) = (volumes::host(&state, &volume), api::warnings_text(&warnings));
    answer(server, &request, &HostVolumeResponse { volume, warnings })
}

async fn write(
    server: &Handle,
    commands: &Commands<'_>,
    admitted: AdmittedVolume,
    warnings: &mut Vec<String>,
) -> Result<(State, Arc<Volume>)> {
    let (key, spec) = (admitted.spec.key.clone(), Box::new(admitted.spec));
    let command = match admitted.backing {
        None => Command::CreateVolume(spec),
        Some(backing) => Command::RegisterVolume { spec, backing },
    };
    let Done { reply, operation, mut state } = commands.run(command).await?;
    let key = reply.volume.unwrap_or(key);
    warnings.extend(admitted.warnings.into_iter().chain(reply.warnings));
    if operation.is_some_and(|it| matches!(it.kind, OperationKind::Expand { .. })) {
        let is_settled = |state: &State| ungrown(state, &key).all(|it| it.status.trouble.is_some());
        state = until(server, Instant::now() + GROWTH_PATIENCE, is_settled).await?;
        warnings.extend(ungrown(&state, &key).map(|claim| {
            let cause = claim.status.trouble.as_deref().unwrap_or("its node has yet to report");
            let alloc = claim.id.alloc.short();
            format!("the volume has grown, but not yet where allocation {alloc} has it: {cause}")
        }));
    }
    let volume = state.volume(&key).cloned().ok_or_else(|| Error::not_found("volume"))?;
    Ok((state, volume))
}

/// The mounted claims whose nodes have yet to follow the volume's growth.
fn ungrown<'a>(state: &'a State, key: &VolumeKey) -> impl Iterator<Item = &'a Arc<Claim>> {
    let growing = state.volume(key).filter(|volume| volume.grows_on_nodes);
    let bytes = growing.and_then(|volume| volume.backing.as_ref()).map_or(0, |it| it.bytes);
    let claims = state.volume_claims(key).filter(|it| it.status.phase == ClaimPhase::Mounted);
    claims.filter(move |claim| claim.status.grown_to < bytes)
}

pub async fn deregister(server: Handle, request: Request) -> Result<Response> {
    let (volume, force) = (existing(&server, &request, Type::Csi)?, request.query.flag("force")?);
    run(&server, &request, Command::DeregisterVolume { volume, force }).await
}

pub async fn delete_csi(server: Handle, request: Request) -> Result<Response> {
    let (volume, secrets) = (existing(&server, &request, Type::Csi)?, request.secrets()?);
    run(&server, &request, Command::DeleteVolume { volume, secrets }).await
}

/// With `force`, a volume whose node cannot be asked is only forgotten.
pub async fn delete_host(server: Handle, request: Request) -> Result<Response> {
    let (volume, force) = (request.volume_key()?, request.query.flag("force")?);
    let is_in_reach = {
        let state = server.state();
        let home = Type::Host.find(&state, &volume)?.home.and_then(|node| state.node(node));
        home.is_some_and(|node| node.status == NodeStatus::Ready)
    };
    let command = if force && !is_in_reach {
        Command::DeregisterVolume { volume, force }
    } else {
        Command::DeleteVolume { volume, secrets: Secrets::default() }
    };
    let index = Commands::new(&server, &request)?.run(command).await?.state.index();
    // Nomad's client decodes this answer, unlike that of a CSI volume's delete.
    answer(&server, &request, &api::IndexResponse { index: index.0 })
}

pub async fn detach(server: Handle, request: Request) -> Result<Response> {
    let node = request.query.parsed("node")?;
    let node = node.ok_or_else(|| Error::parameter("node", "is required"))?;
    let volume = existing(&server, &request, Type::Csi)?;
    run(&server, &request, Command::DetachVolume { volume, node }).await
}

pub async fn create_snapshots(server: Handle, request: Request) -> Result<Response> {
    let (admitted, request) = request
        .off_thread(move |request| {
            let CsiSnapshots { snapshots, .. } = request.decode()?;
            check_batch("Snapshots", snapshots.len())?;
            let admitted: Result<Vec<_>, _> =
                snapshots.into_iter().map(api::admit_snapshot).collect();
            admitted.map_err(Error::invalid)
        })
        .await?;
    let (commands, mut answered) = (Commands::new(&server, &request)?, CsiSnapshots::default());
    for AdmittedSnapshot { volume: id, plugin, name, parameters, mut secrets } in admitted {
        let volume = VolumeKey { namespace: request.namespace()?, id: id.clone() };
        let own = Type::Csi.find(&server.state(), &volume)?.spec.plugin.clone();
        if let Some(other) = plugin.filter(|plugin| *plugin != own) {
            return Err(Error::invalid(format!("PluginID: {other:?} is not the volume's {own:?}")));
        }
        secrets.0.extend(request.secrets()?.0);
        let name = name.unwrap_or_default();
        let command = Command::CreateSnapshot { volume, name, parameters, secrets };
        let operation = commands.run(command).await?.operation;
        let Some((
            OperationKind::CreateSnapshot { name, parameters, .. },
            OperationStatus::Finished { snapshot: Some(snapshot) },
        )) = operation.as_ref().map(|it| (&it.kind, &it.status))
        else {
            return Err(Error::unexpected_answer());
        };
        answered.snapshots.push(CsiSnapshot {
            name: name.clone(),
            source_volume_id: id.to_string(),
            parameters: parameters.clone(),
            ..view::snapshot(snapshot, &own)
        });
    }
    answer(&server, &request, &answered)
}

pub async fn delete_snapshot(server: Handle, request: Request) -> Result<Response> {
    let plugin = request.query.required("plugin_id")?.into();
    let snapshot = request.query.required("snapshot_id")?.to_owned();
    if snapshot.len() > api::limits::MAX_EXTERNAL_ID_BYTES {
        return Err(Error::parameter("snapshot_id", "is too long to be a snapshot's"));
    }
    let secrets = request.secrets()?;
    run(&server, &request, Command::DeleteSnapshot { plugin, snapshot, secrets }).await
}

fn existing(server: &Handle, request: &Request, r#type: Type) -> Result<VolumeKey> {
    Ok(r#type.find(&server.state(), &request.volume_key()?)?.spec.key.clone())
}

fn check_batch(field: &str, count: usize) -> Result<()> {
    if (1..=MAX_BATCH).contains(&count) {
        return Ok(());
    }
    Err(Error::invalid(format!("{field}: must hold from 1 to {MAX_BATCH}, not {count}")))
}
