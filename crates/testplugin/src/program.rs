//! A plugin as a process.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use model::PluginRole;

use crate::gate::Instance;
use crate::state::Store;
use crate::{csi, docker};

const USAGE: &str = "usage: testplugin csi|docker DIRECTORY node|controller|monolith NODE [SOCKET]
With no SOCKET, it is taken from CSI_ENDPOINT.";

/// Serves until it is killed.
pub fn run(args: impl Iterator<Item = String>) {
    if let Err(error) = serve(&args.collect::<Vec<_>>()) {
        eprintln!("testplugin: {error:#}");
        std::process::exit(1);
    }
}

fn serve(args: &[String]) -> Result<()> {
    let [protocol, directory, role, node, socket @ ..] = args else { bail!(USAGE) };
    let is_docker = match protocol.as_str() {
        "csi" => false,
        "docker" => true,
        _ => bail!(USAGE),
    };
    let role = PluginRole::ALL.into_iter().find(|it| it.name() == role).context(USAGE)?;
    let socket = socket.first().cloned().or(env::var("CSI_ENDPOINT").ok()).context(USAGE)?;
    let socket = Path::new(socket.trim_start_matches("unix://"));
    let store = Store(std::path::absolute(directory)?);
    store.change(|state| state.is_docker = is_docker);
    let instance = Arc::new(Instance::new(store, role, node.clone()));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        linux::files::remove_file(socket)?;
        let listener = tokio::net::UnixListener::bind(socket)
            .with_context(|| format!("cannot listen at {}", socket.display()))?;
        match is_docker {
            true => docker::serve(listener, instance).await,
            false => csi::serve(listener, instance).await,
        }
    })
}

/// An instance that the test has started. It is killed when dropped.
#[must_use]
pub struct Running {
    argv: Vec<String>,
    socket: PathBuf,
    child: Child,
}

impl Running {
    #[track_caller]
    pub(crate) fn start(argv: Vec<String>, socket: &Path) -> Self {
        fs::create_dir_all(socket.parent().unwrap()).unwrap();
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).arg(socket).stdin(Stdio::null()).stdout(Stdio::null());
        let mut running = Self { child: command.spawn().unwrap(), socket: socket.into(), argv };
        testkit::wait_until("the plugin listens", || {
            let ended = running.child.try_wait().unwrap();
            assert_eq!(ended, None, "does the test binary have `testplugin::entry_point!()`?");
            UnixStream::connect(socket).is_ok()
        });
        running
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// With SIGKILL, so its socket stays behind.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills it, if it still runs, and starts it again.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        *self = Self::start(self.argv.clone(), &self.socket);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}
