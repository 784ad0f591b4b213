//! The node's I/O for volumes: calls to plugins, and the marks and proofs around each.
//!
//! A call is awaited, and holds no thread. Only what comes before and after it takes a lane.

mod disks;
mod driver;
mod guards;
mod liveness;
mod local;
mod marks;
mod mkdir;
mod places;
mod root;
mod roster;
mod survey;
#[cfg(test)]
mod tests;
mod thaw;
mod volume;
mod watch;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use linux::cgroup::Cgroup;
use linux::files::names_in;
use model::controller::{Answer, Call, Fault};
use model::{AllocId, BootId, NodeId, PluginId, VolumeHandle};
use reconcile::{Endpoint, Event, Plugin, StepResult, VolumeAction};
use tokio::sync::mpsc::UnboundedSender;

pub(crate) use self::disks::{Disks, usable_disks};
use self::liveness::Liveness;
use self::local::Local;
use self::marks::Marks;
use self::mkdir::Mkdir;
use self::root::Root;
use self::roster::Roster;
use self::thaw::Thawing;
use crate::Config;
use crate::lanes::{Lanes, Panicked};
use crate::layout::Layout;
use crate::leases::LeasePages;

/// A task gets its volumes bound before it takes on its user, so only the agent's needs a way in.
const PRIVATE: u32 = 0o700;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    System(#[from] linux::Error),
    #[error("the plugin answered that it had mounted {}, but nothing is there", path.display())]
    NotMounted { path: PathBuf },
    #[error("the mount at {} is dead, and can be made again only once no task uses it", path.display())]
    Dead { path: PathBuf },
    #[error("the lease of the mount at {} has run out", path.display())]
    Lapsed { path: PathBuf },
    #[error("{} is still mounted", path.display())]
    StillMounted { path: PathBuf },
    #[error("{} is still there", path.display())]
    Left { path: PathBuf },
    #[error(transparent)]
    Panic(#[from] Panicked),
}

impl From<Error> for StepResult {
    fn from(error: Error) -> Self {
        match error {
            Error::Fault(fault) => Self::Faulted(fault),
            Error::Dead { .. } | Error::Lapsed { .. } => Self::Unfit(error.to_string()),
            error => Self::Failed(error.to_string()),
        }
    }
}

pub(crate) struct Storage {
    pub lanes: Lanes,
    pub leases: Arc<LeasePages>,
    /// Where the guards of mounts live, so that they do not end with the agent's cgroup.
    pub guards_cgroup: Option<Cgroup>,
    node: NodeId,
    layout: Layout,
    root: Arc<Root>,
    marks: Marks,
    liveness: Liveness,
    thawing: Thawing,
    roster: Arc<Roster>,
    /// `None` if the node has no disk.
    local: Option<Local>,
    mkdir: Mkdir,
    call_timeout: Duration,
}

impl Storage {
    /// It starts nothing, and leaves nothing on the host, until [`Self::start`].
    pub fn new(config: &Config, layout: &Layout, disks: Disks, node: NodeId, boot: BootId) -> Self {
        let root = Arc::new(Root::new(layout.clone()));
        let in_sibling = || layout.data_sibling().join("host_volumes");
        let directory = config.host_volumes_dir.clone().unwrap_or_else(in_sibling);
        let local = (!disks.is_empty())
            .then(|| Local::new(&config.spawner_program, layout.local_socket(), node, disks));
        Self {
            leases: Arc::new(LeasePages::new(layout)),
            guards_cgroup: None,
            node,
            layout: layout.clone(),
            root,
            marks: Marks { layout: layout.clone(), boot },
            lanes: Lanes::new(),
            liveness: Liveness::default(),
            thawing: Thawing::default(),
            roster: Arc::new(Roster::new(config, local.is_some())),
            local,
            mkdir: Mkdir { directory, node },
            call_timeout: config.plugin_call_timeout,
        }
    }

    /// Starts the `local` plugin, and the watch on those that are not jobs. Returns the first list
    /// of them; `events` gets the later ones.
    pub fn start(&self, events: UnboundedSender<Event>) -> Event {
        if let Err(error) = self.root.prepare() {
            tracing::warn!(%error, "no volume can be mounted");
        }
        let first = self.roster.start(self.layout.local_socket(), events);
        if let Some(local) = &self.local {
            local.start(self.root.clone(), self.roster.clone());
        }
        first
    }

    pub async fn probe(&self, endpoint: &Endpoint) -> StepResult {
        if let Some(local) =
            self.local.as_ref().filter(|_| endpoint.plugin.as_str() == PluginId::LOCAL)
        {
            local.settled().await;
        }
        let facts = async { self.driver(endpoint)?.probe(self, endpoint).await };
        facts.await.map_or_else(Into::into, |facts| StepResult::Probed(Arc::new(facts)))
    }

    pub async fn act(&self, handle: &VolumeHandle, action: &VolumeAction) -> StepResult {
        volume::Volume { storage: self, handle }.act(action).await.unwrap_or_else(Into::into)
    }

    pub async fn call(&self, plugin: &Plugin, call: Arc<Call>) -> Result<Answer, Error> {
        self.driver(&plugin.endpoint)?.call(self, call, &plugin.facts).await
    }

    /// Comes before anything else is mounted under the mount root.
    pub fn prepare_root(&self) -> linux::Result<()> {
        self.root.prepare()
    }

    pub fn volumes(&self) -> linux::Result<BTreeSet<VolumeHandle>> {
        self.marks.volumes()
    }

    /// Those that have a directory for a plugin's socket.
    pub fn plugin_allocs(&self) -> linux::Result<Vec<AllocId>> {
        Ok(names_in(&self.layout.sockets())?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    pub fn remove_plugin_directories(&self, alloc: AllocId) -> Result<(), Error> {
        let (directory, strays) = (self.layout.plugin_directories(alloc), self.layout.strays());
        for task in names_in(&directory)? {
            places::remove_with_files(&directory.join(task), &strays)?;
        }
        places::remove(&directory, &strays)
    }

    /// Ends the `local` plugin, and waits until it has gone.
    pub async fn stop(&self) {
        if let Some(local) = &self.local {
            local.stop().await;
        }
    }

    /// Removes the mount root. No volume and no plugin may be left.
    pub fn vacate(&self) -> Result<(), Error> {
        self.plugin_allocs()?.into_iter().try_for_each(|it| self.remove_plugin_directories(it))?;
        self.root.remove()
    }

    async fn blocking<T: Send + 'static, E: Into<Error> + Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> Result<T, Error> {
        self.lanes.run(work).await?.map_err(Into::into)
    }
}

/// As [`Storage::volumes`], before there is one.
pub(crate) fn marked_volumes(
    layout: &Layout,
    boot: BootId,
) -> linux::Result<BTreeSet<VolumeHandle>> {
    Marks { layout: layout.clone(), boot }.volumes()
}
