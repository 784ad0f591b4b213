//! The Docker volume plugin. Like rclone, it refuses every repeat.

use std::convert::Infallible;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use linux::mount::{bind, is_mount_point, unmount};
use model::controller::Code;
use model::{Feature, Properties};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::UnixListener;

use crate::gate::{Arrival, Instance, Refusal, Verdict, fail, forbid};
use crate::holders::forbid_holders;
use crate::state::State;
use crate::{Method, Mount, Volume};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Asked {
    name: String,
    #[serde(rename = "ID")]
    id: String,
    opts: Properties,
}

pub(crate) async fn serve(listener: UnixListener, instance: Arc<Instance>) -> anyhow::Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        let instance = instance.clone();
        let service = service_fn(move |request| respond(instance.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    instance: Arc<Instance>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let reply = |status, body: Value| {
        Ok(Response::builder().status(status).body(body.to_string().into()).unwrap())
    };
    let method = match request.uri().path() {
        "/Plugin.Activate" => Method::Probe,
        "/VolumeDriver.Create" => Method::Create,
        "/VolumeDriver.Remove" => Method::Delete,
        "/VolumeDriver.Get" => Method::Validate,
        "/VolumeDriver.List" => Method::ListVolumes,
        "/VolumeDriver.Mount" => Method::Publish,
        "/VolumeDriver.Unmount" => Method::Unpublish,
        "/VolumeDriver.Path" => Method::Path,
        "/VolumeDriver.Capabilities" => {
            let is_local = instance.store.read().settings.has(Feature::Topology);
            let scope = if is_local { "local" } else { "global" };
            return reply(StatusCode::OK, json!({ "Capabilities": { "Scope": scope } }));
        }
        _ => return reply(StatusCode::NOT_FOUND, json!({})),
    };
    let body = request.into_body().collect().await.map(|body| body.to_bytes());
    let asked: Asked = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
    let (volume, place) = (asked.name.clone(), asked.id.clone());
    let arrival = Arrival { method, volume, place, confidences: format!("{:?}", asked.opts) };
    match instance.serve(arrival, move |it, state| carry_out(it, state, method, asked)).await {
        Ok(body) => reply(StatusCode::OK, body),
        // Plugins use both ways of failing, and a client must know both.
        Err(Refusal::Failure(Code::Invalid, reason)) => {
            reply(StatusCode::OK, json!({ "Err": reason }))
        }
        Err(Refusal::Violation(reason) | Refusal::Failure(_, reason)) => {
            reply(StatusCode::INTERNAL_SERVER_ERROR, json!({ "Err": reason }))
        }
    }
}

fn carry_out(
    instance: &Instance,
    state: &mut State,
    method: Method,
    asked: Asked,
) -> Verdict<Value> {
    let describe = |name: &str, volume: &Volume| json!({ "Name": name, "Mountpoint": mountpoint(instance, volume) });
    match (method, state.volumes.get(&asked.name)) {
        (Method::Probe, _) if !state.settings.is_ready => fail(Code::Unavailable, "not ready"),
        (Method::Probe, _) => Ok(json!({ "Implements": [state.settings.implements] })),
        (Method::ListVolumes, _) => {
            let all: Vec<_> = state.volumes.iter().map(|(name, it)| describe(name, it)).collect();
            Ok(json!({ "Volumes": Some(all).filter(|all| !all.is_empty()) }))
        }
        (Method::Create, Some(_)) => fail(Code::AlreadyExists, "the volume exists already"),
        (Method::Create, None) => create(instance, state, asked),
        (_, None) => fail(Code::NotFound, "no such volume"),
        (Method::Delete, Some(volume)) => {
            forbid(!volume.is_released(), "it is still mounted")?;
            fs::remove_dir_all(&volume.directory).unwrap();
            state.volumes.remove(&asked.name);
            Ok(json!({}))
        }
        (Method::Publish, Some(_)) => mount(instance, state, asked),
        (Method::Unpublish, Some(_)) => release(instance, state, asked),
        (Method::Path, Some(volume)) => Ok(json!({ "Mountpoint": mountpoint(instance, volume) })),
        (_, Some(volume)) => Ok(json!({ "Volume": describe(&asked.name, volume), "Err": "" })),
    }
}

fn mountpoint(instance: &Instance, volume: &Volume) -> PathBuf {
    mountpoint_on(instance, &instance.node, volume)
}

fn mountpoint_on(instance: &Instance, node: &str, volume: &Volume) -> PathBuf {
    instance.store.0.join("mounts").join(node).join(volume.directory.file_name().unwrap())
}

fn create(instance: &Instance, state: &mut State, mut asked: Asked) -> Verdict<Value> {
    if asked.opts.contains_key("invalid") {
        return fail(Code::Invalid, "unknown option \"invalid\"");
    }
    if !state.has_secrets(&asked.opts) {
        return fail(Code::Denied, "wrong credentials");
    }
    asked.opts.retain(|key, _| !state.secrets.contains_key(key));
    let directory = instance.store.new_directory(None);
    let volume = Volume { directory, parameters: asked.opts, ..Volume::default() };
    state.volumes.insert(asked.name, volume);
    Ok(json!({}))
}

fn mount(instance: &Instance, state: &mut State, Asked { name, id, .. }: Asked) -> Verdict<Value> {
    let volume = state.volumes.get_mut(&name).unwrap();
    let here = || volume.published.iter().filter(|mount| mount.node == instance.node);
    forbid(id.is_empty(), "it has no ID")?;
    forbid(here().any(|it| it.is_from_earlier_boot), "an ID from before the reboot is mounted")?;
    if here().any(|mount| mount.place == id) {
        return fail(Code::AlreadyExists, "the volume is already mounted by this ID");
    }
    let path = mountpoint(instance, volume);
    if !is_mount_point(&path)? {
        fs::create_dir_all(&path).unwrap();
        bind(&volume.directory, &path)?;
    }
    volume.published.push(Mount { node: instance.node.clone(), place: id, ..Mount::default() });
    Ok(json!({ "Mountpoint": path }))
}

fn release(
    instance: &Instance,
    state: &mut State,
    Asked { name, id, .. }: Asked,
) -> Verdict<Value> {
    let volume = &state.volumes[&name];
    let is_meant = |mount: &Mount| mount.node == instance.node && mount.place == id;
    if !volume.published.iter().any(is_meant) {
        return fail(Code::NotFound, "the volume is not mounted by this ID");
    }
    let own = volume.published.iter().map(|it| mountpoint_on(instance, &it.node, volume));
    let own: Vec<_> = own.map(|path| path.display().to_string()).collect();
    forbid_holders(state, volume, &id, &own)?;
    if volume.published.iter().filter(|mount| mount.node == instance.node).count() == 1 {
        unmount(&mountpoint(instance, volume))?;
    }
    state.volumes.get_mut(&name).unwrap().published.retain(|mount| !is_meant(mount));
    Ok(json!({}))
}
