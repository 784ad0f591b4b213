//! The control plane's I/O: the shell around [`control::Core`].
//!
//! | Runs on | Takes | Gives |
//! |---|---|---|
//! | a task for each node's connection | the node's messages | events for the core |
//! | the core thread | events, and the time | work for the commit thread |
//! | the commit thread | all the work that waits, for one sync | the new [`State`], messages to nodes, answers to commands |
//!
//! Nothing leaves the commit thread before it is durable. Reads use the last [`State`] that did,
//! and wait for neither thread.

mod calls;
mod clock;
mod commit;
mod core_loop;
mod error;
mod handle;
mod nodes;
mod profiles;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

pub use control::{
    AclCommand, AclConfig, Command, Config as CoreConfig, Expiry, GcConfig, GroupPlan,
    GroupSummary, Import, ImportTerms, InstanceView, JobStatus, JobView, Kind, Plan, PluginView,
    PoolConfig, PoolView, ProviderView, Registration, Rejection, RejectionKind, Reply,
    ReservationKey, ReservationView, RoleLink, RoleTerms, State, TokenTerms,
};
use store::Store;
use tokio::sync::watch;

pub use crate::calls::censor;
use crate::commit::Committer;
use crate::core_loop::{CoreLoop, Inbox};
pub use crate::error::{CommandError, OpenError};
pub use crate::handle::Handle;
use crate::nodes::Nodes;
pub use crate::profiles::{ParseProfiles, ProfileUri, ProfileWatch, WatchStatus};

/// Rounds of the core that may wait for a sync: plenty to share one, and little to lose if it fails.
const RUN_AHEAD: usize = 64;

const STORE_FILE: &str = "state.db";

#[derive(Debug, Clone)]
pub struct Config {
    /// Holds the store. It is made if it is missing.
    pub directory: PathBuf,
    pub core: CoreConfig,
}

/// A running server. Dropping it stops it, as [`Server::shutdown`] does, but without waiting.
pub struct Server {
    handle: Handle,
}

impl Server {
    /// Loads the store and takes the lead. It blocks, and needs no runtime.
    pub fn open(config: Config) -> Result<Self, OpenError> {
        let (store, state) = load(&config.directory)?;
        let (inbox, events) = Inbox::new();
        let (publisher, published) = watch::channel(state);
        let nodes = Nodes::default();

        let mut committer = Committer::new(store, publisher, nodes.clone(), inbox.clone());
        let mut core_loop = CoreLoop::new(config.core.clone(), published.clone());
        // The first state that anyone reads then has the cluster's id and its built-in objects.
        committer.commit(core_loop.take_work().into_iter().collect());

        let (work, queue) = mpsc::sync_channel(RUN_AHEAD);
        spawn("server-commit", move || committer.run(&queue))?;
        spawn("server-core", move || core_loop.run(&events, &work))?;
        let (config, profile_watch) = (Arc::new(config.core), Arc::default());
        Ok(Self { handle: Handle { inbox, published, nodes, config, profile_watch } })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Returns when the server's threads have ended. Before a shutdown, that means a panic.
    pub async fn halted(&self) {
        let _ = self.handle.watch().wait_for(|_| false).await;
    }

    /// Commits and answers the commands that were already taken, and closes the store.
    pub async fn shutdown(self) {
        self.handle.inbox.stop();
        self.halted().await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.handle.inbox.stop();
    }
}

fn load(directory: &Path) -> Result<(Store, State), OpenError> {
    let path = directory.join(STORE_FILE);
    let damaged = |reason| OpenError::Damaged { directory: directory.to_owned(), reason };
    let loaded = Store::open(&path).and_then(|store| Ok((store.load()?, store)));
    let (pairs, store) = loaded.map_err(|error| match error {
        store::Error::Damaged { .. } => damaged(error.to_string()),
        other => OpenError::Store(other),
    })?;
    let state = State::load(pairs).map_err(|cause| match cause {
        control::LoadError::Newer { .. } => OpenError::Newer { path, cause },
        other => damaged(format!("{} is damaged: {other}", path.display())),
    })?;
    Ok((store, state))
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<(), OpenError> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(body);
    spawned.map(drop).map_err(|cause| OpenError::Thread { cause })
}
