//! Each task's socket to the agent's API, `secrets/api.sock`.
//!
//! An idle one is a descriptor and a sleeping future. It is bound before each launch, and again by a
//! new agent that finds the task running.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use linux::files::path_of;
use linux::mount::PLACE;
use model::{AllocId, Driver, Task, TaskName};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use crate::host::Host;
use crate::layout::digest;
use crate::task_dirs::SECRETS;
use crate::{lock, task_files};

const SOCKET: &str = "api.sock";
/// The most that fits in a socket's address.
const MAX_PATH_BYTES: usize = 107;
/// Of one task, so that none can use up the agent's descriptors. More wait for their turn.
const MAX_CONNECTIONS: usize = 64;
/// As when the agent is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Its directory keeps others out, and it serves nobody who has no token.
const OPEN_TO_ALL: Mode = Mode::from_raw_mode(0o666);

/// Keep it whole for as long as it is served.
pub struct TaskConnection {
    pub stream: UnixStream,
    pub seat: OwnedSemaphorePermit,
}

/// Holds the future that accepts, once there is one. Dropping it closes the socket.
type Listening = Arc<Mutex<JoinSet<()>>>;

pub(crate) struct TaskApi {
    sockets: Mutex<HashMap<(AllocId, TaskName), Listening>>,
    accepted: mpsc::Sender<TaskConnection>,
    connections: tokio::sync::Mutex<mpsc::Receiver<TaskConnection>>,
    runtime: Option<runtime::Handle>,
}

impl TaskApi {
    pub fn new() -> Self {
        let (accepted, connections) = mpsc::channel(MAX_CONNECTIONS);
        let (sockets, runtime) = (Mutex::default(), runtime::Handle::try_current().ok());
        Self { sockets, accepted, connections: connections.into(), runtime }
    }

    pub async fn next_connection(&self) -> Option<TaskConnection> {
        self.connections.lock().await.recv().await
    }

    pub fn close(&self, alloc: AllocId, task: &TaskName) {
        lock(&self.sockets).remove(&(alloc, task.clone()));
    }

    pub fn close_all_of(&self, alloc: AllocId) {
        lock(&self.sockets).retain(|(owner, _), _| *owner != alloc);
    }

    fn slot(&self, alloc: AllocId, task: &TaskName) -> Listening {
        lock(&self.sockets).entry((alloc, task.clone())).or_default().clone()
    }
}

impl Host {
    /// The socket, as the task is to reach it.
    pub fn task_api_path(&self, alloc: AllocId, task: &Task) -> PathBuf {
        self.shortcut(alloc, task).unwrap_or_else(|| self.usual_path(alloc, task))
    }

    /// Comes before a launch, as the last attempt may have removed the socket.
    pub fn open_task_api(&self, alloc: AllocId, task: &Task) {
        self.listen(alloc, task, &mut lock(&self.task_api.slot(alloc, &task.name)));
    }

    /// For a task that is running. It does not wait, and does nothing if this agent launched it.
    pub fn reopen_task_api(self: &Arc<Self>, alloc: AllocId, task: &Task) {
        if lock(&self.task_api.sockets).contains_key(&(alloc, task.name.clone())) {
            return;
        }
        let (host, task, slot) =
            (self.clone(), task.clone(), self.task_api.slot(alloc, &task.name));
        let reopen = move || {
            let mut listening = lock(&slot);
            if listening.is_empty() {
                host.listen(alloc, &task, &mut listening);
            }
        };
        self.lanes.queue(None, reopen);
    }

    /// Few tasks use it, so as in Nomad none is failed for the lack of it.
    fn listen(&self, alloc: AllocId, task: &Task, listening: &mut JoinSet<()>) {
        let Some(runtime) = &self.task_api.runtime else { return };
        let _entered = runtime.enter();
        *listening = JoinSet::new();
        let bound = match self.task_files(alloc, task).open_directory(SECRETS) {
            // As for each task that an older release started, which knows of no socket.
            Err(task_files::Error::SecretsGone) => return,
            opened => opened.map_err(io::Error::other).and_then(|it| self.bind(alloc, task, &it)),
        };
        match bound {
            Ok(listener) => _ = listening.spawn(accept(listener, self.task_api.accepted.clone())),
            Err(error) => {
                tracing::warn!(%alloc, task = %task.name, %error, "a task has no {SOCKET}")
            }
        }
    }

    fn bind(&self, alloc: AllocId, task: &Task, directory: &OwnedFd) -> io::Result<UnixListener> {
        let listener = bind_in(directory)?;
        if let Some(shortcut) = self.shortcut(alloc, task).filter(|it| !it.is_symlink()) {
            symlink(self.usual_path(alloc, task), shortcut)?;
        }
        Ok(listener)
    }

    fn usual_path(&self, alloc: AllocId, task: &Task) -> PathBuf {
        let task_dir = match task.driver {
            Driver::RawExec(_) => self.layout.alloc(alloc).join(task.name.as_str()),
            Driver::Exec(_) | Driver::Docker(_) | Driver::Podman(_) => "/".into(),
        };
        task_dir.join(SECRETS).join(SOCKET)
    }

    /// A symlink to a socket whose own path is too long to connect to. It goes with the
    /// allocation's secrets.
    fn shortcut(&self, alloc: AllocId, task: &Task) -> Option<PathBuf> {
        let is_too_long = self.usual_path(alloc, task).as_os_str().len() > MAX_PATH_BYTES;
        self.secrets.compartment(alloc, task).filter(|_| is_too_long)?;
        Some(
            self.secrets.of_alloc(alloc).join(format!(".{}.sock", digest(task.name.as_bytes(), 8))),
        )
    }
}

/// The task may put something else in the socket's place at any moment.
fn bind_in(directory: &OwnedFd) -> io::Result<UnixListener> {
    let _ = fs::unlinkat(directory, SOCKET, AtFlags::empty());
    let listener = UnixListener::bind(Path::new(&path_of(directory)).join(SOCKET))?;
    let bound = fs::openat(directory, SOCKET, PLACE | OFlags::NOFOLLOW, Mode::empty())?;
    let found = fs::fstat(&bound)?;
    if FileType::from_raw_mode(found.st_mode) != FileType::Socket || found.st_nlink != 1 {
        return Err(io::Error::other("it was replaced as soon as it was made"));
    }
    fs::chmod(path_of(&bound), OPEN_TO_ALL)?;
    Ok(listener)
}

async fn accept(listener: UnixListener, accepted: mpsc::Sender<TaskConnection>) {
    let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => _ = accepted.send(TaskConnection { stream, seat }).await,
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}
