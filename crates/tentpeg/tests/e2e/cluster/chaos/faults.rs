//! What can befall a host, and how it is undone.

use std::fmt::{self, Display};

use rustix::process::Signal;

use super::cast::Cluster;
use super::network::{Host, Path, Role};
use crate::harness::host;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    Pause,
    /// A one-way partition: what the host sends is lost.
    Mute,
    /// The other way: what is sent to it is lost.
    Deafen,
    /// A two-way partition.
    Sever,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Kill, Self::Pause, Self::Mute, Self::Deafen, Self::Sever];
}

#[derive(Clone, Copy)]
pub struct Fault {
    pub kind: Kind,
    pub host: Host,
    /// A partition parts the host only from those in this role, or else from all.
    pub towards: Option<Role>,
}

impl Fault {
    pub fn new(kind: Kind, host: Host) -> Self {
        Self { kind, host, towards: None }
    }

    fn cuts(&self) -> Vec<Path> {
        let is_beyond = |other: &Host| self.towards.is_none_or(|role| other.role == role);
        let others = Host::all().filter(|&other| other != self.host).filter(is_beyond);
        let paths = others.map(|other| [(self.host, other), (other, self.host)]);
        match self.kind {
            Kind::Kill | Kind::Pause => Vec::new(),
            Kind::Mute => paths.map(|[outward, _]| outward).collect(),
            Kind::Deafen => paths.map(|[_, inward]| inward).collect(),
            Kind::Sever => paths.flatten().collect(),
        }
    }
}

impl Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} {}", self.kind, self.host)?;
        self.towards.map_or(Ok(()), |role| write!(formatter, " towards each {role:?}"))
    }
}

/// Returns once each is seen to be in force. They must befall different hosts.
pub fn strike(cluster: &mut Cluster, faults: &[Fault]) {
    cluster.assert_all_are_alive();
    cluster.network.cut_only(faults.iter().flat_map(Fault::cuts).collect());
    for fault in faults {
        match fault.kind {
            Kind::Kill => cluster.kill(fault.host),
            Kind::Pause => host::stop(cluster.pid(fault.host)),
            Kind::Mute | Kind::Deafen | Kind::Sever => {}
        }
    }
}

pub fn heal(cluster: &mut Cluster, faults: &[Fault]) {
    for fault in faults {
        match fault.kind {
            Kind::Kill => cluster.respawn(fault.host),
            Kind::Pause => host::signal(cluster.pid(fault.host), Signal::CONT),
            Kind::Mute | Kind::Deafen | Kind::Sever => {}
        }
    }
    cluster.network.cut_only([].into());
}
