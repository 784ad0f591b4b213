//! Hosts in network namespaces of their own, with the test's namespace as the router between them.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::fs::{self, File};
use std::net::UdpSocket;
use std::os::fd::AsFd;
use std::thread;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use testkit::wait_for_ok;

use crate::harness::Program;

/// Of the hosts in each role.
pub const COUNT: usize = 3;

const PROBE_PORT: u16 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Etcd,
    Server,
    Node,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Etcd, Self::Server, Self::Node];

    pub fn hosts(self) -> impl Iterator<Item = Host> {
        (0..COUNT).map(move |index| Host { role: self, index })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    pub role: Role,
    pub index: usize,
}

impl Host {
    pub fn all() -> impl Iterator<Item = Self> {
        Role::ALL.into_iter().flat_map(Role::hosts)
    }

    /// Its place in [`Self::all`].
    pub fn number(self) -> usize {
        self.role as usize * COUNT + self.index
    }

    pub fn namespace(self) -> String {
        format!("host{}", self.number())
    }

    pub fn address(self) -> String {
        format!("10.7.{}.2", self.number())
    }
}

impl Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} {}", self.role, self.index)
    }
}

/// From the first host to the second.
pub type Path = (Host, Host);

pub struct Network {
    /// One in each host's namespace.
    probes: Vec<UdpSocket>,
    cut: BTreeSet<Path>,
    changes: u64,
}

impl Network {
    pub fn build() -> Self {
        fs::write("/proc/sys/net/ipv4/ip_forward", "1").unwrap();
        // The filter would turn each one-way partition into a two-way one.
        for interfaces in ["all", "default"] {
            fs::write(format!("/proc/sys/net/ipv4/conf/{interfaces}/rp_filter"), "0").unwrap();
        }
        Host::all().for_each(connect);
        Self { probes: Host::all().map(probe_in).collect(), cut: BTreeSet::new(), changes: 0 }
    }

    /// Silently drops what is sent along these paths, and no others. The test itself still reaches
    /// every host.
    pub fn cut_only(&mut self, paths: BTreeSet<Path>) {
        if paths == self.cut {
            return;
        }
        let rule = |verb: &str, (from, to): &Path| {
            let (from, to) = (from.address(), to.address());
            format!("rule {verb} priority 1 from {from} to {to} blackhole\n")
        };
        let added = paths.difference(&self.cut).map(|path| rule("add", path));
        let deleted = self.cut.difference(&paths).map(|path| rule("delete", path));
        ip(&[], &added.chain(deleted).collect::<String>());
        self.cut = paths;
        self.changes += 1;
        self.assert_is_as_cut();
    }

    /// Sends a datagram along every path, to show that just the cut ones lose it.
    fn assert_is_as_cut(&self) {
        let paths = || Host::all().flat_map(|from| Host::all().map(move |to| (from, to)));
        let open: BTreeSet<_> = paths().filter(|path| !self.cut.contains(path)).collect();
        let (stamp, mut passed) = (self.changes.to_ne_bytes(), BTreeSet::new());
        wait_for_ok("datagrams pass along just the open paths", || {
            for (from, to) in paths() {
                self.probes[from.number()].send_to(&stamp, (to.address(), PROBE_PORT)).unwrap();
            }
            for (to, probe) in Host::all().zip(&self.probes) {
                let mut received = [0; 8];
                while let Ok((_, sender)) = probe.recv_from(&mut received) {
                    let from = Host::all().find(|host| host.address() == sender.ip().to_string());
                    passed.extend(from.filter(|_| received == stamp).map(|from| (from, to)));
                }
            }
            let wrong: Vec<_> = passed.symmetric_difference(&open).collect();
            if wrong.is_empty() { Ok(()) } else { Err(format!("{wrong:?}")) }
        });
    }
}

fn connect(host: Host) {
    let (name, address) = (host.namespace(), host.address());
    let router = format!("10.7.{}.1", host.number());
    let outside = format!(
        "netns add {name}
         link add name {name} up type veth peer name eth0 netns {name}
         address add {router}/24 dev {name}\n"
    );
    ip(&[], &outside);
    let inside = format!(
        "link set lo up
         link set eth0 up
         address add {address}/24 dev eth0
         route add default via {router}\n"
    );
    ip(&["-netns", &name], &inside);
}

/// A socket stays in the namespace of the thread that made it.
fn probe_in(host: Host) -> UdpSocket {
    let bind = move || {
        let namespace = File::open(format!("/run/netns/{}", host.namespace())).unwrap();
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        UdpSocket::bind((host.address(), PROBE_PORT)).unwrap()
    };
    let probe = thread::spawn(bind).join().unwrap();
    probe.set_nonblocking(true).unwrap();
    probe
}

fn ip(flags: &[&str], commands: &str) {
    Program::new("ip").stdin(commands).run(&[flags, &["-batch", "-"]].concat()).succeeds();
}
