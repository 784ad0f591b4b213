//! `tentpeg volume create` and `tentpeg volume register`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use api::client::{Client, Route, routes};
use api::{
    CsiVolume, CsiVolumeRequest, CsiVolumeResponse, HostVolume, HostVolumeRequest,
    HostVolumeResponse,
};
use jobspec::Volume;

use crate::cli::format::Detail;
use crate::cli::monitor::{headline, note, patiently};
use crate::cli::options::Connection;
use crate::cli::{Outcome, input, lookup, output};

#[derive(clap::Args)]
#[command(
    after_help = "Creating a volume again with a larger capacity_min grows it.\n\nExamples:\n  tentpeg volume init && tentpeg volume create volume.hcl\n  tentpeg volume create -id 0c903229 logs.volume.hcl"
)]
pub struct CreateArgs {
    /// Do not wait until a host volume is ready
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
#[command(
    after_help = "A CSI volume needs external_id. A host volume needs node_id and host_path.\n\nExamples:\n  tentpeg volume register existing.volume.hcl"
)]
pub struct RegisterArgs {
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
struct Input {
    /// The volume specification, in HCL or JSON, or "-" for standard input
    file: PathBuf,
    /// Update the host volume that has this ID, or this prefix of one
    #[arg(long)]
    id: Option<String>,
    // There are no policies to override.
    #[arg(long = "policy-override", hide = true)]
    _policy_override: bool,
    #[command(flatten)]
    connection: Connection,
}

impl CreateArgs {
    pub fn run(self) -> Outcome {
        match self.input.load()? {
            (Volume::Csi(volume), client) => {
                let route = routes::create_csi_volume(&volume.id);
                for CsiVolume { id, external_id, .. } in put_csi(&client, &route, *volume)? {
                    output::say(format!("Created external volume {external_id} with ID {id}"))?;
                }
                Ok(ExitCode::SUCCESS)
            }
            (Volume::Host(volume), client) => {
                let volume = put_host(&client, &routes::create_host_volume(), *volume)?;
                let created = format!("Created host volume {} with ID {}", volume.name, volume.id);
                if self.detach {
                    return output::done(created);
                }
                output::say(format!("==> {created}"))?;
                monitor(&client, &volume.id, self.detail)
            }
        }
    }
}

impl RegisterArgs {
    pub fn run(self) -> Outcome {
        match self.input.load()? {
            (Volume::Csi(volume), client) => {
                let id = volume.id.clone();
                put_csi(&client, &routes::register_csi_volume(&id), *volume)?;
                output::done(format!("Volume {id:?} registered"))
            }
            (Volume::Host(volume), client) => {
                let HostVolume { id, name, .. } =
                    put_host(&client, &routes::register_host_volume(), *volume)?;
                output::done(format!("Registered host volume {name} with ID {id}"))
            }
        }
    }
}

impl Input {
    /// The volume, and a client for it. The namespace that the file names wins over the flag.
    fn load(&self) -> Result<(Volume, Client)> {
        let mut volume = jobspec::parse_volume(&input::read(&self.file)?)?;
        let namespace = match &volume {
            Volume::Csi(volume) => &volume.namespace,
            Volume::Host(volume) => &volume.namespace,
        };
        let mut client = self.connection.client()?;
        if !namespace.is_empty() {
            client = client.in_namespace(namespace);
        }
        match (&self.id, &mut volume) {
            (None, _) => {}
            (Some(_), Volume::Csi(_)) => bail!("-id is for host volumes; this one has its own id"),
            (Some(prefix), Volume::Host(volume)) => {
                let (id, _) = lookup::host_volume_id(&client, prefix)?;
                let agrees = volume.id.is_empty() || volume.id == id;
                ensure!(agrees, "-id names volume {id}, but the file names {:?}", volume.id);
                volume.id = id;
            }
        }
        Ok((volume, client))
    }
}

fn put_csi(
    client: &Client,
    route: &Route<CsiVolumeResponse>,
    volume: CsiVolume,
) -> Result<Vec<CsiVolume>> {
    let answer = client.put(route, &CsiVolumeRequest { volumes: vec![volume] })?;
    output::warnings("Volume", &answer.warnings);
    Ok(answer.volumes)
}

fn put_host(
    client: &Client,
    route: &Route<HostVolumeResponse>,
    volume: HostVolume,
) -> Result<HostVolume> {
    let answer = client.put(route, &HostVolumeRequest { volume: Some(volume) })?;
    output::warnings("Volume", &answer.warnings);
    Ok(answer.volume)
}

/// Waits until a host volume is ready, and says what holds it up.
fn monitor(client: &Client, id: &str, detail: Detail) -> Outcome {
    headline(format!("Monitoring volume {:?}...", detail.id(id)))?;
    let mut watch = client.watch(routes::host_volume(id));
    let mut last_trouble = String::new();
    loop {
        let HostVolume { name, state, operations, .. } = patiently(|| watch.wait())?;
        match state.as_str() {
            "pending" => {}
            "ready" => {
                return headline(format!("Volume {name:?} ready")).map(|()| ExitCode::SUCCESS);
            }
            _ => bail!("volume {name:?} is {state}; for the reason, try: tentpeg why {id}"),
        }
        let trouble = operations.into_iter().next().unwrap_or_default().status_description;
        if !trouble.is_empty() && trouble != last_trouble {
            note(trouble.clone())?;
            last_trouble = trouble;
        }
    }
}
