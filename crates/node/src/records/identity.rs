//! Which node this is, and of which cluster. A copy is kept beside everything that the node leaves
//! on its host, so that it stays the same node for as long as anything of it is left. Each copy
//! holds the node's secret too, so only its owner may read it.

use std::fs;
use std::path::{Path, PathBuf};

use linux::Context;
use linux::cgroup::Cgroups;
use linux::files::if_present;
use model::{ClusterId, NodeId, NodeSecret};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use crate::files::{make_directory, replace};
use crate::layout::Layout;
use crate::storage::Disks;

const FORMAT: u32 = 1;
const ON_DISK: &str = "node-id";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    format: u32,
    pub node: NodeId,
    pub cluster: Option<ClusterId>,
    /// Absent from the copies that earlier releases wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<NodeSecret>,
}

/// The copy on a disk. Any agent can be pointed at a disk, so it says which one wrote it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct DiskCopy {
    #[serde(flatten)]
    identity: Identity,
    instance: String,
}

/// The places that hold a copy.
#[derive(Debug, Clone)]
pub(crate) struct Copies {
    client_dir: PathBuf,
    /// The most trusted first.
    files: [PathBuf; 3],
    cgroups: Option<Cgroups>,
    instance: String,
    /// One on each disk that is this node's alone. Only these outlast both a wipe and a reboot.
    disks: Vec<PathBuf>,
    for_disks: watch::Sender<Option<Identity>>,
}

impl Copies {
    /// Call it within a runtime.
    pub fn new(layout: &Layout, cgroups: Option<Cgroups>, disks: &Disks) -> Self {
        let files = [
            layout.client().join("identity"),
            layout.run_dir.join("identity"),
            layout.allocs().join(".identity"),
        ];
        let own = disks.values().filter(|disk| !disk.is_shared);
        let disks: Vec<_> = own.map(|disk| disk.path.join(ON_DISK)).collect();
        let (instance, for_disks) = (layout.instance.clone(), watch::Sender::new(None));
        for path in &disks {
            tokio::spawn(keep_on_disk(path.clone(), instance.clone(), for_disks.subscribe()));
        }
        Self { client_dir: layout.client(), files, cgroups, instance, disks, for_disks }
    }

    /// The identity that the host shows, if any. A copy that cannot be read may be the only one,
    /// so that is an error unless another is found.
    pub fn find(&self) -> linux::Result<Option<Identity>> {
        let files = self.files.iter().map(|path| read(path));
        let label = self.cgroups.iter().map(|cgroups| Ok(cgroups.label()?.map(String::into_bytes)));
        let (mut found, mut failure) = (None::<Identity>, None);
        for copy in files.chain(label) {
            match copy.map(|bytes| bytes.as_deref().map(serde_json::from_slice::<Identity>)) {
                Ok(Some(Ok(copy))) => {
                    let first = found.get_or_insert(copy);
                    if copy.node == first.node {
                        first.cluster = first.cluster.or(copy.cluster);
                        first.secret = first.secret.or(copy.secret);
                    }
                }
                Ok(Some(Err(error))) => {
                    tracing::warn!(%error, "a copy of the node's id is damaged")
                }
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
        }
        match (found, failure) {
            (Some(_), _) => Ok(found),
            (None, None) => self.find_on_disks(),
            (None, Some(failure)) => self.find_on_disks()?.map(Some).ok_or(failure),
        }
    }

    /// The last resort, since a disk may be slow or hung.
    fn find_on_disks(&self) -> linux::Result<Option<Identity>> {
        let mut failure = None;
        for path in self.disks.clone() {
            match linux::apart(move || read_from_disk(&path)) {
                Ok(Some(copy)) if copy.instance == self.instance => return Ok(Some(copy.identity)),
                Ok(_) => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    pub fn create(&self) -> linux::Result<Identity> {
        let (node, secret) = (Uuid::new_v4().into(), Some(NodeSecret(Uuid::new_v4())));
        let identity = Identity { format: FORMAT, node, cluster: None, secret };
        self.write(identity).map(|()| identity)
    }

    /// Mends the copies of an identity that was found, and gives it a secret if it has none.
    pub fn renew(&self, found: Identity) -> Identity {
        let secret = found.secret.or_else(|| Some(NodeSecret(Uuid::new_v4())));
        let renewed = Identity { secret, ..found };
        let Err(error) = self.write(renewed) else { return renewed };
        tracing::warn!(%error, "cannot renew a copy of the node's id");
        // A server that learnt a secret which was never saved would lock the node out.
        found
    }

    /// Brings every copy up to date, as far as it can. The first is synced. So are those on disks,
    /// which it does not wait for.
    pub fn write(&self, identity: Identity) -> linux::Result<()> {
        self.for_disks.send_replace(Some(identity));
        let text = serde_json::to_string(&identity).context("encode", &self.files[0])?;
        if let Some(Err(error)) = self.cgroups.as_ref().map(|cgroups| cgroups.set_label(&text)) {
            tracing::warn!(%error, "cannot leave the node's id on its cgroup");
        }
        let mut result = make_directory(&self.client_dir, 0o700);
        for (index, path) in self.files.iter().enumerate() {
            if read(path).ok().flatten().as_deref() != Some(text.as_bytes()) {
                result = result.and(replace(path, &text, index == 0).context("write", path));
            }
        }
        result
    }
}

async fn keep_on_disk(
    path: PathBuf,
    instance: String,
    mut identities: watch::Receiver<Option<Identity>>,
) {
    while identities.changed().await.is_ok() {
        let Some(identity) = *identities.borrow_and_update() else { continue };
        let (path, copy) = (path.clone(), DiskCopy { identity, instance: instance.clone() });
        let written = spawn_blocking(|| linux::apart(move || write_to_disk(&path, &copy))).await;
        if let Ok(Err(error)) = written {
            tracing::warn!(%error, "cannot leave the node's id on a disk");
        }
    }
}

/// A disk that this agent cannot enter was never its own, and a damaged copy is no copy.
fn read_from_disk(path: &Path) -> linux::Result<Option<DiskCopy>> {
    match read(path) {
        Err(error) if error.is(Errno::NOTDIR) || error.is(Errno::ACCESS) => Ok(None),
        bytes => Ok(bytes?.and_then(|bytes| serde_json::from_slice(&bytes).ok())),
    }
}

fn write_to_disk(path: &Path, copy: &DiskCopy) -> linux::Result<()> {
    match read_from_disk(path)? {
        Some(found) if found == *copy => Ok(()),
        Some(DiskCopy { identity: Identity { node, .. }, .. }) if node != copy.identity.node => {
            Err(std::io::Error::other(format!("it names node {node}"))).context("replace", path)
        }
        _ => {
            let text = serde_json::to_string(copy).context("encode", path)?;
            path.parent().map_or(Ok(()), |disk| make_directory(disk, 0o700))?;
            replace(path, &text, true).context("write", path)
        }
    }
}

fn read(path: &Path) -> linux::Result<Option<Vec<u8>>> {
    if_present(fs::read(path).context("read", path))
}
