//! Runs the built-in plugin as a child process, which ends when this one does.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use linux::files::remove_file;
use model::{NodeId, PluginId};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Disks;
use super::root::Root;
use super::roster::Roster;
use crate::chronicle::relay_plugin_log;
use crate::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// A run that lasts this long also starts the pauses afresh.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long a probe waits for a plugin that is starting, so that it is not reported as unhealthy.
const START_GRACE: Duration = Duration::from_secs(2);
const START_PATIENCE: Duration = Duration::from_secs(60);
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Local {
    shared: Arc<Shared>,
    /// Dropping it stops the plugin too.
    stop: watch::Sender<bool>,
    supervisor: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    program: PathBuf,
    socket: PathBuf,
    node: NodeId,
    disks: Disks,
    state: watch::Sender<State>,
}

#[derive(Debug, Clone, Copy)]
struct State {
    pid: Option<u32>,
    is_starting: bool,
}

impl Local {
    pub fn new(program: &Path, socket: PathBuf, node: NodeId, disks: Disks) -> Self {
        let state = watch::Sender::new(State { pid: None, is_starting: true });
        let shared = Arc::new(Shared { program: program.to_owned(), socket, node, disks, state });
        Self { shared, stop: watch::Sender::new(false), supervisor: Mutex::default() }
    }

    pub fn start(&self, root: Arc<Root>, roster: Arc<Roster>) {
        let supervising = self.shared.clone().supervise(root, roster, self.stop.subscribe());
        *lock(&self.supervisor) = Some(tokio::spawn(supervising));
    }

    pub fn pid(&self) -> Option<u32> {
        self.shared.state.borrow().pid
    }

    pub fn disks(&self) -> &Disks {
        &self.shared.disks
    }

    /// Waits, briefly, for a start to succeed or fail.
    pub async fn settled(&self) {
        let mut state = self.shared.state.subscribe();
        let _ = timeout(START_GRACE, state.wait_for(|state| !state.is_starting)).await;
    }

    pub async fn stop(&self) {
        self.stop.send_replace(true);
        let supervisor = lock(&self.supervisor).take();
        if let Some(supervisor) = supervisor {
            let _ = supervisor.await;
        }
    }
}

impl Shared {
    async fn supervise(
        self: Arc<Self>,
        root: Arc<Root>,
        roster: Arc<Roster>,
        mut stop: watch::Receiver<bool>,
    ) {
        let mut pause = FIRST_PAUSE;
        loop {
            let started_at = Instant::now();
            let trouble = match self.spawn(&root) {
                Ok(child) => self.attend(child, &roster, &mut stop).await,
                Err(error) => Some(format!("cannot start: {error}")),
            };
            self.state.send_replace(State { pid: None, is_starting: false });
            let Some(trouble) = trouble else { return };
            roster.announce();
            if started_at.elapsed() >= LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let error = format!("it {trouble}");
            tracing::warn!(plugin = PluginId::LOCAL, error, "starting the built-in plugin again");
            tokio::select! {
                () = sleep(pause) => pause = LONGEST_PAUSE.min(pause * 2),
                _ = stop.changed() => return,
            }
        }
    }

    fn spawn(&self, root: &Root) -> io::Result<Child> {
        // With no shared mount it can still create and delete volumes. A stage reports the failure.
        let _ = root.prepare();
        remove_file(&self.socket).map_err(io::Error::other)?;
        Command::new(&self.program)
            .arg0("tentpeg")
            .args(self.arguments())
            .current_dir("/")
            // A terminal's Ctrl-C must not reach it: a release needs it after every task has gone.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
    }

    fn arguments(&self) -> Vec<OsString> {
        let flag = |start: &str, path: &Path, end: &str| {
            [start.as_ref(), path.as_os_str(), end.as_ref()].into_iter().collect::<OsString>()
        };
        let disks = self.disks.iter().map(|(name, disk)| {
            // The slash keeps the end of a directory's name from being read as an option.
            let slash = if disk.path.to_string_lossy().contains(',') { "/" } else { "" };
            let capacity = disk.capacity.map(|bytes| format!(",capacity={bytes}"));
            let shared = if disk.is_shared { ",shared" } else { "" };
            let options = [slash, &capacity.unwrap_or_default(), shared].concat();
            flag(&format!("-disk={name}="), &disk.path, &options)
        });
        let endpoint = flag("-endpoint=unix://", &self.socket, "");
        let first = ["csi-plugin".into(), endpoint, format!("-node-id={}", self.node).into()];
        first
            .into_iter()
            .chain(disks)
            .chain(["-log-json".into(), "-exit-with-stdin".into()])
            .collect()
    }

    /// Sees one run to its end. Returns what went wrong, unless it was told to stop.
    async fn attend(
        &self,
        mut child: Child,
        roster: &Roster,
        stop: &mut watch::Receiver<bool>,
    ) -> Option<String> {
        self.state.send_replace(State { pid: child.id(), is_starting: true });
        // Waiting for a child would close this, if the child still held it.
        let stdin = child.stdin.take();
        tokio::spawn(relay_plugin_log(child.stderr.take()));
        let trouble = tokio::select! {
            status = child.wait() => {
                return Some(match status {
                    Ok(status) => format!("ended with {status}"),
                    Err(error) => format!("is lost: {error}"),
                });
            }
            trouble = self.follow_socket(roster) => Some(trouble.to_owned()),
            _ = stop.changed() => None,
        };
        drop(stdin);
        if timeout(EXIT_PATIENCE, child.wait()).await.is_err() {
            // One that is in uninterruptible I/O on one volume must not keep the rest unserved.
            let _ = timeout(EXIT_PATIENCE, child.kill()).await;
        }
        trouble
    }

    /// Returns once the plugin cannot be reached.
    async fn follow_socket(&self, roster: &Roster) -> &'static str {
        let listening = async {
            roster.until(|| self.socket.exists()).await;
            // A socket appears a moment before it takes connections.
            let is_refusal = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
            while UnixStream::connect(&self.socket).await.is_err_and(is_refusal) {
                sleep(FIRST_PAUSE).await;
            }
        };
        if timeout(START_PATIENCE, listening).await.is_err() {
            return "is not listening";
        }
        self.state.send_modify(|state| state.is_starting = false);
        roster.announce();
        roster.until(|| !self.socket.exists()).await;
        "has lost its socket"
    }
}
