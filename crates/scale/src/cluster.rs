//! The processes that are measured: one server, and perhaps one member of etcd.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, bail, ensure};

use crate::Args;

pub const API_ADDRESS: &str = "127.0.0.1:4646";
pub const RPC_ADDRESS: &str = "127.0.0.1:4647";
const ETCD_ADDRESS: &str = "127.0.0.1:2379";
const ETCD_PEER_ADDRESS: &str = "127.0.0.1:2380";

/// The largest that etcd recommends. A run writes faster than its history is compacted.
const ETCD_QUOTA_BYTES: u64 = 8 << 30;
/// It seals nothing that is secret.
const KEY: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
const LOG_LINES_SHOWN: usize = 10;

pub struct Cluster {
    pub server: Process,
    pub etcd: Option<Process>,
    store: PathBuf,
}

impl Cluster {
    pub fn start(args: &Args) -> Result<Self> {
        let directory = args.directory.canonicalize().context("cannot find --directory")?;
        ensure!(fs::read_dir(&directory)?.next().is_none(), "{directory:?} is not empty");
        // The load must never reach a server that somebody else started.
        for address in [API_ADDRESS, RPC_ADDRESS, ETCD_ADDRESS] {
            TcpListener::bind(address).with_context(|| format!("{address} is not free"))?;
        }
        let store = directory.join(if args.etcd.is_some() { "etcd" } else { "data" });
        let etcd = args.etcd.as_ref().map(|program| etcd_command(program, &store));
        let etcd = etcd.map(|it| Process::start(it, directory.join("etcd.log"))).transpose()?;

        let mut agent = Command::new(&args.tentpeg);
        agent.arg("agent").arg("-config").arg(write_config(args, &directory)?);
        if let Some(config) = &args.config {
            agent.arg("-config").arg(config);
        }
        Ok(Self { server: Process::start(agent, directory.join("server.log"))?, etcd, store })
    }

    pub fn check(&mut self) -> Result<()> {
        self.etcd.iter_mut().chain([&mut self.server]).try_for_each(Process::check)
    }

    pub fn stored_bytes(&self) -> Result<u64> {
        bytes_under(&self.store).with_context(|| format!("cannot measure {:?}", self.store))
    }
}

/// It is killed when this is dropped.
pub struct Process {
    command: Command,
    child: Child,
    log: PathBuf,
}

impl Process {
    fn start(mut command: Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log).with_context(|| format!("cannot make {log:?}"))?;
        command.stdout(file.try_clone()?).stderr(file);
        Ok(Self { child: spawn(&mut command)?, command, log })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn start_again(&mut self) -> Result<()> {
        self.child = spawn(&mut self.command)?;
        Ok(())
    }

    pub fn last_words(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
    }

    fn check(&mut self) -> Result<()> {
        if let Some(status) = self.child.try_wait()? {
            bail!("{:?} ended ({status}):\n{}", self.command.get_program(), self.last_words());
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))
}

fn etcd_command(program: &Path, data: &Path) -> Command {
    let (clients, peers) =
        (format!("http://{ETCD_ADDRESS}"), format!("http://{ETCD_PEER_ADDRESS}"));
    let mut command = Command::new(program);
    command
        .args(["--name", "only", "--initial-cluster", &format!("only={peers}")])
        .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
        .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
        .args(["--quota-backend-bytes", &ETCD_QUOTA_BYTES.to_string()])
        .arg("--data-dir")
        .arg(data);
    command
}

fn write_config(args: &Args, directory: &Path) -> Result<PathBuf> {
    let (key, config) = (directory.join("key"), directory.join("server.hcl"));
    File::options().write(true).create_new(true).mode(0o600).open(&key)?.write_all(KEY.as_ref())?;
    let store = match args.etcd {
        Some(_) => format!(r#"store "etcd" {{ endpoints = ["http://{ETCD_ADDRESS}"] }}"#),
        None => String::new(),
    };
    let (data, heartbeat_ms) = (directory.join("data"), args.heartbeat_ms);
    let text = format!(
        r#"data_dir = {data:?}
        server {{
          enabled           = true
          key_file          = {key:?}
          min_heartbeat_ttl = "{heartbeat_ms}ms"
          {store}
        }}"#
    );
    fs::write(&config, text)?;
    Ok(config)
}

fn bytes_under(path: &Path) -> std::io::Result<u64> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() {
        return Ok(metadata.len());
    }
    fs::read_dir(path)?.map(|entry| bytes_under(&entry?.path())).sum()
}
