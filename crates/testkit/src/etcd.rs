//! Real etcd, of one member or several.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Output};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{program, scratch, wait_for_ok};

/// Only for an [isolated](crate::isolated) test, since the ports are fixed.
pub struct Etcd {
    etcd: PathBuf,
    etcdctl: PathBuf,
    directory: TempDir,
    members: Vec<EtcdMember>,
    flags: Vec<String>,
    ctl_flags: Vec<String>,
    running: Vec<Option<Child>>,
}

/// Where one member runs.
pub struct EtcdMember {
    pub client_url: String,
    pub peer_url: String,
    /// The name of a network namespace, as `ip netns` knows it.
    pub namespace: Option<String>,
}

impl EtcdMember {
    /// Each index has its own ports. The first member's for clients is the usual 2379.
    pub fn on_loopback(index: usize) -> Self {
        let url = |port| format!("http://127.0.0.1:{}", port + 10 * index);
        Self { client_url: url(2379), peer_url: url(2380), namespace: None }
    }
}

impl Etcd {
    /// Returns once every member serves. Without etcd, reports the test as skipped.
    #[must_use]
    pub fn start(members: usize) -> Option<Self> {
        Self::start_with((0..members).map(EtcdMember::on_loopback).collect(), &[], &[])
    }

    /// With more flags for `etcd`, and those that `etcdctl` then needs.
    #[must_use]
    pub fn start_with(members: Vec<EtcdMember>, flags: &[&str], ctl: &[&str]) -> Option<Self> {
        let owned = |flags: &[&str]| flags.iter().map(|&flag| flag.to_owned()).collect();
        let mut cluster = Self {
            etcd: program("etcd")?,
            etcdctl: program("etcdctl")?,
            directory: tempfile::tempdir_in(scratch()).expect("the scratch directory is writable"),
            running: members.iter().map(|_| None).collect(),
            members,
            flags: owned(flags),
            ctl_flags: owned(ctl),
        };
        (0..cluster.members.len()).for_each(|index| cluster.restart(index));
        cluster.wait_until_healthy();
        Some(cluster)
    }

    pub fn endpoints(&self) -> Vec<String> {
        self.members.iter().map(|member| member.client_url.clone()).collect()
    }

    pub fn wait_until_healthy(&self) {
        wait_for_ok("etcd is healthy", || self.try_ctl(&["endpoint", "health"]));
    }

    /// Starts a member on its old data, killing it first if it runs. Does not wait for it.
    pub fn restart(&mut self, index: usize) {
        self.kill(index);
        let EtcdMember { client_url, peer_url, namespace } = &self.members[index];
        let peers = self.members.iter().enumerate();
        let peers: Vec<_> = peers.map(|(i, member)| format!("m{i}={}", member.peer_url)).collect();
        let path = self.directory.path().join(format!("m{index}"));
        let log = File::options().create(true).append(true).open(path.with_extension("log"));
        let mut command = Command::new(&self.etcd);
        if let Some(namespace) = namespace {
            // `ip netns exec` would also copy the test's mounts, and so keep them busy.
            command = Command::new("nsenter");
            command.arg(format!("--net=/run/netns/{namespace}")).arg(&self.etcd);
        }
        command
            .args(["--name", &format!("m{index}"), "--initial-cluster", &peers.join(",")])
            .args(["--listen-client-urls", client_url, "--advertise-client-urls", client_url])
            .args(["--listen-peer-urls", peer_url, "--initial-advertise-peer-urls", peer_url])
            .arg("--data-dir")
            .arg(path)
            .args(&self.flags)
            .stderr(log.expect("the log can be opened"));
        self.running[index] = Some(direct(&mut command).spawn().expect("etcd can be run"));
    }

    pub fn kill(&mut self, index: usize) {
        if let Some(mut child) = self.running[index].take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Of a member that has not been killed.
    pub fn pid(&self, index: usize) -> u32 {
        self.running[index].as_ref().expect("the member runs").id()
    }

    pub fn pause(&self, index: usize) {
        self.signal(index, Signal::STOP);
    }

    pub fn resume(&self, index: usize) {
        self.signal(index, Signal::CONT);
    }

    fn signal(&self, index: usize, signal: Signal) {
        let child = self.running[index].as_ref().expect("the member runs");
        kill_process(Pid::from_child(child), signal).expect("the member can be signalled");
    }

    /// What `etcdctl` prints.
    #[track_caller]
    pub fn ctl(&self, arguments: &[&str]) -> String {
        self.try_ctl(arguments).unwrap_or_else(|error| panic!("etcdctl {arguments:?}: {error}"))
    }

    pub fn try_ctl(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(&self.etcdctl);
        command.args(["--endpoints", &self.endpoints().join(",")]);
        command.args(["--dial-timeout", "30s", "--command-timeout", "30s"]);
        command.args(&self.ctl_flags).args(arguments);
        let Output { status, stdout, stderr } =
            direct(&mut command).output().expect("etcdctl can be run");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if status.success() { Ok(text(&stdout)) } else { Err(text(&stderr)) }
    }
}

/// Go's programs would take the environment's proxy even to a neighbouring namespace.
fn direct(command: &mut Command) -> &mut Command {
    command.env("NO_PROXY", "*").env("no_proxy", "*")
}

impl Drop for Etcd {
    fn drop(&mut self) {
        (0..self.running.len()).for_each(|index| self.kill(index));
    }
}
