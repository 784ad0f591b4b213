//! The plugins that are not jobs. The planner is told of them all whenever one comes or goes, which
//! also has it probe them at once.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use model::{PluginId, PluginRole};
use reconcile::{Endpoint, Event};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use volume::docker::{self, Found};

use super::watch::Watch;
use crate::{Config, PluginSocket, lock};

/// For a host that has no inotify instance or watch left.
const UNWATCHED_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Roster {
    has_local: bool,
    sockets: BTreeMap<PluginId, PluginSocket>,
    docker_dirs: Vec<PathBuf>,
    state: Mutex<State>,
    /// Told whenever a socket may have come or gone.
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    docker: docker::Plugins,
    /// Docker's network plugins and the like, as they were when they said what they are.
    not_for_volumes: docker::Plugins,
    events: Option<UnboundedSender<Event>>,
}

impl Roster {
    pub fn new(config: &Config, has_local: bool) -> Self {
        Self {
            has_local,
            sockets: config.csi_plugins.clone(),
            docker_dirs: config.docker_plugin_dirs.clone(),
            state: Mutex::default(),
            changes: watch::Sender::new(()),
        }
    }

    /// Returns the first list. It watches until nobody takes `events` any more.
    pub fn start(self: &Arc<Self>, local_socket: PathBuf, events: UnboundedSender<Event>) -> Event {
        let mut state = lock(&self.state);
        (state.docker, state.events) = (docker::scan(&self.docker_dirs), Some(events.clone()));
        let roster = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = roster.follow_docker() => {}
                () = roster.follow_sockets(local_socket) => {}
                () = events.closed() => {}
            }
        });
        self.list(&state)
    }

    pub fn socket(&self, id: &PluginId) -> Option<&Path> {
        self.sockets.get(id).map(|socket| &*socket.path)
    }

    pub fn docker(&self, id: &PluginId) -> Option<Found> {
        lock(&self.state).docker.get(id).cloned()
    }

    pub fn leave_out(&self, id: &PluginId, found: Found) {
        lock(&self.state).not_for_volumes.insert(id.clone(), found);
        self.announce();
    }

    /// The lock is held for the sending, so that no list overtakes a later one.
    pub fn announce(&self) {
        let state = lock(&self.state);
        if let Some(events) = &state.events {
            let _ = events.send(self.list(&state));
        }
    }

    /// Waits for something to hold of the `local` plugin's socket.
    pub async fn until(&self, holds: impl Fn() -> bool) {
        let _ = self.changes.subscribe().wait_for(|()| holds()).await;
    }

    fn list(&self, state: &State) -> Event {
        let built_in =
            [PluginId::MKDIR].into_iter().chain(self.has_local.then_some(PluginId::LOCAL));
        let docker =
            state.docker.iter().filter(|(id, it)| state.not_for_volumes.get(*id) != Some(it));
        let monoliths = built_in.map(PluginId::from).chain(docker.map(|(id, _)| id.clone()));
        let configured = self.sockets.iter().map(|(id, socket)| (id.clone(), socket.role));
        let all = monoliths.map(|id| (id, PluginRole::Monolith)).chain(configured);
        Event::Plugins(all.map(|(plugin, role)| Endpoint { plugin, role, task: None }).collect())
    }

    async fn follow_docker(&self) {
        if self.docker_dirs.is_empty() {
            return std::future::pending().await;
        }
        let watching = async {
            let mut watcher = docker::Watcher::new(self.docker_dirs.clone())?;
            loop {
                self.set_docker(watcher.next().await?);
            }
        };
        let Err::<std::convert::Infallible, std::io::Error>(error) = watching.await;
        tracing::warn!(%error, "cannot watch for Docker's plugins; looking every second instead");
        loop {
            self.set_docker(docker::scan(&self.docker_dirs));
            tokio::time::sleep(UNWATCHED_PAUSE).await;
        }
    }

    fn set_docker(&self, plugins: docker::Plugins) {
        let mut state = lock(&self.state);
        if state.docker != plugins {
            state.not_for_volumes.retain(|id, _| plugins.contains_key(id));
            state.docker = plugins;
            drop(state);
            self.announce();
        }
    }

    async fn follow_sockets(&self, local_socket: PathBuf) {
        let watch = Watch::new().map(Arc::new).inspect_err(|error| {
            tracing::warn!(%error, "cannot watch plugins' sockets; looking every second instead");
        });
        let configured: Vec<_> = self.sockets.values().map(|socket| socket.path.clone()).collect();
        let mut known = vec![None; configured.len()];
        loop {
            let (own, sockets) = (watch.as_ref().ok().cloned(), configured.clone());
            let local_socket = local_socket.clone();
            let look = move || {
                let directories =
                    sockets.iter().chain([&local_socket]).filter_map(|it| it.parent());
                directories.for_each(|directory| own.iter().for_each(|watch| watch.add(directory)));
                sockets.iter().map(|socket| incarnation(socket)).collect()
            };
            if let Ok(seen) = spawn_blocking(look).await
                && seen != known
            {
                known = seen;
                self.announce();
            }
            self.changes.send_replace(());
            match &watch {
                Ok(watch) if watch.changed().await.is_ok() => {}
                _ => tokio::time::sleep(UNWATCHED_PAUSE).await,
            }
        }
    }
}

/// A new socket often gets the inode number of the last, so the time counts too.
fn incarnation(socket: &Path) -> Option<(u64, i64, i64)> {
    socket.metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}
