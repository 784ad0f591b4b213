//! Which node this is, and of which cluster. A copy is kept beside everything that the node leaves
//! on its host, so that it stays the same node for as long as anything of it is left.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use linux::Context;
use linux::cgroup::Cgroups;
use linux::files::if_present;
use model::{ClusterId, NodeId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::layout::{Layout, make_directory};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    format: u32,
    pub node: NodeId,
    pub cluster: Option<ClusterId>,
}

/// The places that hold a copy.
#[derive(Debug, Clone)]
pub(crate) struct Copies {
    client_dir: PathBuf,
    /// The most trusted first.
    files: [PathBuf; 3],
    cgroups: Option<Cgroups>,
}

impl Copies {
    pub fn new(layout: &Layout, cgroups: Option<Cgroups>) -> Self {
        let files = [
            layout.client().join("identity"),
            layout.run_dir.join("identity"),
            layout.allocs().join(".identity"),
        ];
        Self { client_dir: layout.client(), files, cgroups }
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
                    first.cluster =
                        first.cluster.or(copy.cluster.filter(|_| copy.node == first.node));
                }
                Ok(Some(Err(error))) => {
                    tracing::warn!(%error, "a copy of the node's id is damaged")
                }
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.filter(|_| found.is_none()).map_or(Ok(found), Err)
    }

    pub fn create(&self) -> linux::Result<Identity> {
        let identity = Identity { format: FORMAT, node: Uuid::new_v4().into(), cluster: None };
        self.write(identity).map(|()| identity)
    }

    /// Brings every copy up to date, as far as it can. Only the first is synced.
    pub fn write(&self, identity: Identity) -> linux::Result<()> {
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

fn read(path: &Path) -> linux::Result<Option<Vec<u8>>> {
    if_present(fs::read(path).context("read", path))
}

fn replace(path: &Path, text: &str, sync: bool) -> std::io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(text.as_bytes())?;
    if sync {
        file.sync_all()?;
    }
    fs::rename(&draft, path)?;
    match path.parent().filter(|_| sync) {
        Some(directory) => File::open(directory)?.sync_all(),
        None => Ok(()),
    }
}
