//! The three kinds of plugin, which the planner takes all for CSI plugins.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use model::controller::{Answer, Call, Code, Fault};
use model::protocol::MountTerms;
use model::{ClaimId, PluginFacts, PluginId, VolumeHandle};
use reconcile::{Endpoint, Plugin};
use volume::{csi, docker};

use super::marks::Subject;
use super::{Error, Storage, places};
use crate::layout::digest;

pub(super) enum Driver {
    Csi(csi::Client),
    Docker(docker::Client, Box<docker::Found>),
    Mkdir,
}

/// One claim's mount of a volume.
pub(super) struct Publication<'a> {
    pub plugin: &'a Plugin,
    pub handle: &'a VolumeHandle,
    pub claim: &'a ClaimId,
    pub subject: Subject,
    pub target: PathBuf,
    pub is_repeat: bool,
}

impl Storage {
    /// A place under the mount root, as `plugin` has to be told of it.
    pub(super) fn as_seen_by(&self, plugin: &Plugin, place: &Path) -> PathBuf {
        match (&plugin.mounts_at, place.strip_prefix(&self.layout.mount_root)) {
            (Some(base), Ok(rest)) => Path::new(base).join(rest),
            _ => place.to_owned(),
        }
    }

    pub(super) fn driver(&self, Endpoint { plugin, task, .. }: &Endpoint) -> Result<Driver, Error> {
        let csi = |socket: PathBuf| {
            Ok(Driver::Csi(csi::Client::new(socket).with_deadline(self.call_timeout)))
        };
        match (task, self.roster.socket(plugin)) {
            (Some((alloc, task)), _) => csi(self.layout.plugin_socket(*alloc, task)),
            (None, Some(socket)) => csi(socket.to_owned()),
            _ if plugin.as_str() == PluginId::LOCAL => csi(self.layout.local_socket()),
            _ if plugin.as_str() == PluginId::MKDIR => Ok(Driver::Mkdir),
            _ => {
                let found = self.roster.docker(plugin).ok_or_else(|| not_sent("it has gone"))?;
                let address = found.address.clone().map_err(not_sent)?;
                let client = docker::Client::new(address).with_deadline(self.call_timeout);
                Ok(Driver::Docker(client, Box::new(found)))
            }
        }
    }
}

impl Driver {
    pub async fn probe(self, storage: &Storage, endpoint: &Endpoint) -> Result<PluginFacts, Error> {
        match self {
            Self::Csi(client) => Ok(client.probe(endpoint.role).await?),
            Self::Docker(client, found) => client.probe(storage.node).await?.ok_or_else(|| {
                storage.roster.leave_out(&endpoint.plugin, *found);
                not_sent("it is not a volume plugin")
            }),
            Self::Mkdir => Ok(storage.mkdir.facts()),
        }
    }

    pub async fn call(
        &self,
        storage: &Storage,
        call: Arc<Call>,
        facts: &PluginFacts,
    ) -> Result<Answer, Error> {
        match self {
            Self::Csi(client) => Ok(client.call(&call, facts).await?),
            Self::Docker(client, _) => Ok(client.call(&call, facts).await?),
            // It has no deadline, since a deletion that ran on could take a volume made after it.
            Self::Mkdir => {
                let mkdir = storage.mkdir.clone();
                storage.blocking(move || mkdir.call(&call)).await
            }
        }
    }

    pub async fn publish(
        &self,
        storage: &Storage,
        publication: &Publication<'_>,
        terms: &MountTerms,
    ) -> Result<(), Error> {
        let Publication { plugin, handle, target, .. } = publication;
        let source = match self {
            Self::Csi(client) => {
                let [staging, target] = [&storage.layout.staging(handle), target]
                    .map(|place| storage.as_seen_by(plugin, place));
                let published = client.publish(&handle.id, &staging, &target, terms, &plugin.facts);
                return Ok(published.await?);
            }
            Self::Docker(client, _) => match publication.mount(storage, client, terms).await? {
                Some(mountpoint) => mountpoint,
                None => return Ok(()),
            },
            Self::Mkdir => Path::new(&handle.id).to_owned(),
        };
        let (target, usage) = (target.clone(), &terms.usage);
        let read_only = usage.read_only || usage.capability.access.is_read_only();
        storage.blocking(move || places::bind(&source, &target, read_only)).await
    }

    /// `mountpoint` is where a Docker plugin has said that it has the volume.
    pub async fn unpublish(
        &self,
        storage: &Storage,
        publication: &Publication<'_>,
        mountpoint: Option<&Path>,
        terms: Option<&MountTerms>,
        is_shared: bool,
    ) -> Result<(), Error> {
        let (name, target) = (&publication.handle.id, publication.target.clone());
        if let Self::Csi(client) = self {
            let target = storage.as_seen_by(publication.plugin, &target);
            return Ok(client.unpublish(name, &target, terms).await?);
        }
        storage.blocking(move || places::unbind(&target)).await?;
        if let Self::Docker(client, _) = self {
            let (id, is_repeat) = (publication.docker_id(), publication.is_repeat);
            client.unmount(name, &id, mountpoint, terms, is_repeat, is_shared).await?;
        }
        Ok(())
    }
}

impl Publication<'_> {
    /// Returns what is still to be bound. A plugin may count each Mount, so none is made needlessly.
    async fn mount(
        &self,
        storage: &Storage,
        client: &docker::Client,
        terms: &MountTerms,
    ) -> Result<Option<PathBuf>, Error> {
        let target = self.target.clone();
        if storage.blocking(move || places::is_mounted(&target)).await? {
            return Ok(None);
        }
        let path = client.mount(&self.handle.id, &self.docker_id(), terms, self.is_repeat).await?;
        let (marks, handle, of) =
            (storage.marks.clone(), self.handle.clone(), self.subject.clone());
        let noted = Some(path.clone());
        storage
            .blocking(move || marks.update(&handle, &of, |mark| mark.mountpoint = noted))
            .await?;
        Ok(Some(path))
    }

    /// As long as a container's id, which some plugins cut short or check. Two claims of one
    /// allocation on one volume are counted apart.
    fn docker_id(&self) -> String {
        let of_claim = format!("{}:{}{}", self.claim.label.len(), self.claim.label, self.handle.id);
        let (claim, alloc) = (digest(of_claim.as_bytes(), 32), self.claim.alloc.to_string());
        alloc.replace('-', "") + &claim
    }
}

fn not_sent(why: impl ToString) -> Error {
    Fault::new(Code::NotSent, why).into()
}
