//! The control plane's I/O: the shell around [`control::Core`].
//!
//! | Runs on | Takes | Gives |
//! |---|---|---|
//! | a task for each node's connection | the node's messages | events for the core |
//! | the core thread | events, and the time | all that it has done, each time that the commit thread is free |
//! | the commit thread | that work, for one sync | the new [`State`], messages to nodes, answers to commands |
//!
//! Nothing leaves the commit thread before it is durable. Reads use the last [`State`] that did,
//! and wait for neither thread.
//!
//! On etcd those threads last for one term as leader. Another, in `succession`, begins and ends the
//! terms, and keeps the [`State`] warm between them.

mod calls;
mod chronicle;
mod clock;
mod commit;
mod core_loop;
mod embedded;
mod error;
mod handle;
mod history;
mod identity;
mod inheritance;
mod inquiries;
mod key;
mod meter;
mod nodes;
mod profiles;
mod sealing;
mod seating;
pub mod snapshot;
mod standing;
mod succession;
mod term;

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use control::{About, Cause, Concern, Release, Severity};
pub use control::{
    AclCommand, AclConfig, Command, Config as CoreConfig, DeploymentOrder, Expiry, GcConfig,
    GroupPlan, GroupSummary, Import, ImportTerms, InstanceView, JobStatus, JobView, Kind, Plan,
    PluginView, PoolConfig, PoolView, ProviderView, Registration, Rejection, RejectionKind, Reply,
    ReservationKey, ReservationView, RoleLink, RoleTerms, State, Subject, TokenTerms,
    VariableCommand, VariableEdit,
};
pub use control::{DispatchOrder, JobCommand, ScaleOrder};
pub use control::{DrainNote, Maintenance};
pub use store::etcd::{
    Config as EtcdConfig, Error as EtcdError, Login as EtcdLogin, probe as probe_etcd,
};
use tokio::sync::watch;

pub use crate::calls::{censor, censor_startup};
use crate::commit::OnFailure;
pub use crate::error::{CommandError, OpenError};
pub use crate::handle::Handle;
use crate::history::Publisher;
pub use crate::history::{History, Overtaken, Transition};
use crate::key::Key;
pub use crate::key::KeyError;
pub use crate::meter::Commits;
pub use crate::profiles::{ParseProfiles, ProfileUri, ProfileWatch, WatchStatus};
use crate::sealing::Sealed;
pub use crate::standing::{Member, Standing};
use crate::succession::{Peerage, Succession};
use crate::term::Term;

const STORE_FILE: &str = "state.db";
const KEY_FILE: &str = "key";

#[derive(Debug, Clone)]
pub struct Config {
    /// Holds the store or, with etcd, a witness of its commits. It is made if it is missing.
    pub directory: PathBuf,
    /// Seals the store's secrets. By default it is in `directory`.
    pub key_file: Option<PathBuf>,
    pub core: CoreConfig,
}

impl Config {
    /// Fails if the key is unusable, or if a server on etcd lacks it. It makes no key.
    pub fn check_key(&self, is_shared: bool) -> Result<(), KeyError> {
        let path = self.key_path();
        match Key::read(&path)? {
            None if is_shared => Err(KeyError::Unshared { path }),
            _ => Ok(()),
        }
    }

    fn store_path(&self) -> PathBuf {
        self.directory.join(STORE_FILE)
    }

    fn key_path(&self) -> PathBuf {
        self.key_file.clone().unwrap_or_else(|| self.directory.join(KEY_FILE))
    }
}

/// A running server. Dropping it stops it, as [`Server::shutdown`] does, but without waiting.
pub struct Server {
    handle: Handle,
}

impl Server {
    /// Loads the store and takes the lead. It blocks, and needs no runtime.
    pub fn open(config: Config) -> Result<Self, OpenError> {
        let (store, key, state) = embedded::load(&config)?;
        let store = Sealed::new(store, key.clone());
        let publisher = Publisher::new(state, config.core.event_buffer_size);
        let begun = Term::begin(store, OnFailure::TryAgain, publisher.clone(), &config.core)?;
        let term = watch::Sender::new(begun.map(|(term, _threads)| term));
        Ok(Self::with(term, None, &publisher, config.core, key))
    }

    /// Becomes one of the servers that share a prefix in etcd. It does not wait for etcd.
    pub fn join(config: Config, etcd: EtcdConfig, me: Member) -> Result<Self, OpenError> {
        let path = config.key_path();
        let key = Key::read(&path)?.ok_or(KeyError::Unshared { path })?;
        let unused = config.store_path();
        if unused.exists() {
            let path = unused.display();
            tracing::warn!(%path, "this store is not read with etcd: move its state with a snapshot");
        }
        let (term, peerage) = (watch::Sender::default(), Arc::<Peerage>::default());
        let publisher = Publisher::new(State::default(), config.core.event_buffer_size);
        let server = Self::with(
            term.clone(),
            Some(peerage.clone()),
            &publisher,
            config.core.clone(),
            key.clone(),
        );
        let succession = Succession::new((config, etcd, me), key, peerage, term, publisher);
        let seat = succession.take_seat()?;
        term::spawn("server-seat", move || succession.run(seat))?;
        Ok(server)
    }

    fn with(
        term: watch::Sender<Option<Term>>,
        peerage: Option<Arc<Peerage>>,
        publisher: &Publisher,
        config: CoreConfig,
        key: Key,
    ) -> Self {
        let (config, profile_watch) = (Arc::new(config), Arc::default());
        let (published, history) = (publisher.subscribe(), publisher.history());
        let (signer, board) = (Arc::new(key.signer()), inquiries::Board::default());
        Self {
            handle: Handle {
                signer,
                board,
                term,
                peerage,
                published,
                history,
                meter: publisher.meter.clone(),
                config,
                profile_watch,
                key,
            },
        }
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Returns when the server's threads have ended. Before a shutdown, that means a
    /// [failure](Self::failure), or else a panic.
    pub async fn halted(&self) {
        let _ = self.handle.watch().wait_for(|_| false).await;
    }

    pub fn failure(&self) -> Option<&OpenError> {
        self.handle.peerage.as_ref()?.failure.get()
    }

    /// Commits and answers the commands that were already taken, and closes the store.
    pub async fn shutdown(self) {
        self.stop();
        self.halted().await;
    }

    fn stop(&self) {
        match &self.handle.peerage {
            Some(peerage) => peerage.is_stopping.store(true, Ordering::Relaxed),
            None => self.handle.term().into_iter().for_each(|term| term.inbox.stop()),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
