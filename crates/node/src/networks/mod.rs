//! The networks of groups and of containers.

// SCAFFOLD
#![allow(dead_code, unused_variables)]

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use model::{Dns, FixtureId, NodeNetworks};

use crate::Config;
use crate::host::Sighting;
use crate::layout::Layout;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not up")]
    NotUp(FixtureId),
}

/// A network that a task can join.
#[derive(Debug, Clone)]
pub(crate) struct Attached {
    /// Where its namespace is pinned.
    pub namespace: PathBuf,
    /// The name of the interface that has the addresses.
    pub interface: Option<String>,
    pub addresses: Vec<IpAddr>,
    /// What its plugins said to use.
    pub dns: Dns,
}

/// The networks that this node can offer, and its attributes that tell of them.
pub(crate) fn fingerprint(config: &Config) -> Result<(NodeNetworks, Vec<(String, String)>), Error> {
    Ok(Default::default())
}

pub(crate) struct Networks;

impl Networks {
    pub fn new(config: &Config, layout: &Layout) -> Self {
        Self
    }

    pub fn survey(&self) -> linux::Result<Vec<Sighting>> {
        Ok(Vec::new())
    }

    /// It reads only the host, and calls no plugin.
    pub fn attached(&self, id: &FixtureId) -> Result<Attached, Error> {
        Err(Error::NotUp(id.clone()))
    }

    pub fn marked(&self) -> Result<BTreeSet<FixtureId>, Error> {
        Ok(BTreeSet::new())
    }
}
