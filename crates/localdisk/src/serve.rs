//! Starting the plugin on its socket.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use linux::Context;
use linux::files::{if_present, remove_file};
use tokio::net::{UnixListener, UnixSocket};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use volume::csi::wire::controller_server::ControllerServer;
use volume::csi::wire::identity_server::IdentityServer;
use volume::csi::wire::node_server::NodeServer;

use crate::plugin::Plugin;
use crate::service::Service;
use crate::{Config, authority};

const BACKLOG: u32 = 1024;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("there are two disks named {0:?}")]
    SameName(String),
    #[error("{} exists, and is not a socket", .0.display())]
    NotASocket(PathBuf),
    #[error(transparent)]
    Io(#[from] linux::Error),
    #[error("cannot serve: {0}")]
    Transport(#[from] tonic::transport::Error),
}

/// Serves until the process ends, which it may do at any instant: there is nothing to put in order.
pub fn serve(mut config: Config) -> Result<(), ServeError> {
    let mut names = BTreeSet::new();
    for disk in &mut config.disks {
        if !names.insert(disk.name.clone()) {
            return Err(ServeError::SameName(disk.name.clone()));
        }
        disk.path = std::path::absolute(&disk.path).context("find", &disk.path)?;
    }
    let socket = config.socket.clone();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("serve on", &socket)?.block_on(async {
        let listener = listen(&socket)?;
        let plugin = Arc::new(Plugin::new(config));
        if !plugin.has_images {
            tracing::warn!(
                "without root, volumes are plain directories: \
                 their sizes and read-only mounts are not enforced"
            );
        }
        open_disks(&plugin)?;
        let service = Service(plugin);
        tonic::transport::Server::builder()
            .add_service(IdentityServer::new(service.clone()))
            .add_service(ControllerServer::new(service.clone()))
            .add_service(NodeServer::new(service))
            .serve_with_incoming(
                UnixListenerStream::new(listener).map(|it| it.map(authority::mend)),
            )
            .await?;
        Ok(())
    })
}

/// Each on its own thread, since a disk can hang.
fn open_disks(plugin: &Arc<Plugin>) -> linux::Result<()> {
    for disk in &plugin.disks {
        let (plugin, own) = (Arc::clone(plugin), Arc::clone(disk));
        let open = move || {
            plugin
                .thaw_leftovers(&own)
                .map_err(|error| tracing::warn!(%error, "cannot thaw what was left frozen"))
        };
        thread::Builder::new().spawn(open).context("open the disk", &disk.config.path)?;
    }
    Ok(())
}

/// Takes the path from whichever plugin had it. None removes it on exit, so a dying one cannot take
/// it from its successor.
fn listen(path: &Path) -> Result<UnixListener, ServeError> {
    match if_present(fs::symlink_metadata(path).context("look at", path))? {
        Some(found) if found.file_type().is_socket() => remove_file(path)?,
        Some(_) => return Err(ServeError::NotASocket(path.to_owned())),
        None => {}
    }
    let listen = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let socket = UnixSocket::new_stream()?;
        socket.bind(path)?;
        // Whoever can connect can mount things as this user.
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        socket.listen(BACKLOG)
    };
    Ok(listen().context("listen on", path)?)
}
