//! One agent's side of a host, and ways to look at that host without asking the crate.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use cni::{Attached, Attachments, Bridge, BridgeConfig, Plugins, PortMapping, Request};
use testkit::PATIENCE;

const PLUGIN_PLACES: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

pub struct Agent {
    pub attachments: Attachments,
    pub bridge: Bridge,
    pub root: PathBuf,
}

impl Agent {
    pub fn new(name: &str) -> Self {
        Self::with(name, BridgeConfig::default(), PATIENCE)
    }

    pub fn with(name: &str, config: BridgeConfig, timeout: Duration) -> Self {
        let plugins = Plugins::new(&[testkit::scratch(), real_plugins().unwrap()], timeout);
        let (root, lasting) = (Path::new("/run").join(name), testkit::scratch().join(name));
        let attachments = Attachments::new(root.join("networks"), lasting, plugins);
        let bridge =
            Bridge::new(config, attachments.clone(), root.join("subnets"), name.to_owned());
        Self { attachments, bridge, root }
    }

    #[track_caller]
    pub fn join(&self, name: &str, ports: &[PortMapping]) -> Attached {
        self.bridge.attach(name, request(name, ports)).unwrap();
        self.attachments.attached(name).unwrap().unwrap()
    }
}

/// Runs a story in isolation, if the host has what it takes.
pub fn story(body: impl FnOnce()) {
    testkit::isolated(|| {
        if real_plugins().is_none() {
            return testkit::skip("needs the standard CNI plugins");
        }
        if ["iptables", "ip"].iter().all(|name| testkit::program(name).is_some()) {
            body();
        }
    });
}

fn real_plugins() -> Option<PathBuf> {
    PLUGIN_PLACES.map(PathBuf::from).into_iter().find(|place| place.join("bridge").exists())
}

/// Puts a script ahead of any real plugin of that name, which it can run as `$REAL`.
pub fn plugin(name: &str, script: &str) -> PathBuf {
    let (path, real) = (testkit::scratch().join(name), real_plugins().unwrap().join(name));
    let text = format!("#!/bin/sh\nREAL={real:?}\ncd {:?}\n{script}\n", testkit::scratch());
    fs::write(&path, text).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

pub fn request(name: &str, ports: &[PortMapping]) -> Request {
    Request { container_id: name.to_owned(), ports: ports.to_vec(), ..Request::default() }
}

/// To port 80.
pub const fn port(host: u16) -> PortMapping {
    PortMapping { address: None, host, inside: 80 }
}

#[track_caller]
pub fn shell(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Each rule, lease and veth on the host that is some one namespace's.
pub fn holdings() -> Vec<String> {
    let all = shell(
        "iptables-save; ip6tables-save; ls /run/cni/nomad || true
         ip -o link show type veth | cut -d@ -f1",
    );
    let signs = ["CNI-DN-", "-A CNI-FORWARD -s", "-A CNI-FORWARD -d", ": veth"];
    let is_held = |line: &&str| {
        signs.iter().any(|sign| line.contains(sign)) || line.parse::<IpAddr>().is_ok()
    };
    all.lines().filter(is_held).map(str::to_owned).collect()
}

pub fn inside<T: Send>(namespace: &Path, work: impl FnOnce() -> T + Send) -> T {
    let enter_and_work = || {
        let namespace = File::open(namespace).unwrap();
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(enter_and_work).join().unwrap())
}

/// Tells each caller on port 80 the address that it seems to have.
pub fn serve(namespace: &Path) {
    let listener = inside(namespace, || TcpListener::bind("[::]:80").unwrap());
    std::thread::spawn(move || {
        while let Ok((mut stream, peer)) = listener.accept() {
            let _ = write!(stream, "{}", peer.ip().to_canonical());
        }
    });
}

#[track_caller]
pub fn ask(address: &str) -> String {
    let (address, mut answer): (SocketAddr, _) = (address.parse().unwrap(), String::new());
    TcpStream::connect_timeout(&address, PATIENCE).unwrap().read_to_string(&mut answer).unwrap();
    answer
}
