//! Tasks' images: getting them, pinning them, and collecting those that no task pins.

// SCAFFOLD
#![allow(dead_code, unused_variables)]

use std::collections::BTreeSet;

use model::{AllocId, FixtureId, TaskName};
use reconcile::Event;
use tokio::sync::mpsc::UnboundedSender;

use crate::Config;
use crate::host::Sighting;
use crate::layout::Layout;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the task's image is no longer on this node")]
    NotPinned,
}

pub(crate) struct Images;

impl Images {
    /// `events` is told how each pull is going.
    pub fn new(config: &Config, layout: &Layout, events: UnboundedSender<Event>) -> Self {
        Self
    }

    pub fn survey(&self) -> linux::Result<Vec<Sighting>> {
        Ok(Vec::new())
    }

    /// The image that the task's last acquisition settled on. It reads only the disk.
    pub fn pinned(&self, alloc: AllocId, task: &TaskName) -> Result<oci::Image, Error> {
        Err(Error::NotPinned)
    }

    pub fn abandon(&self, id: &FixtureId) {}

    pub fn pins(&self) -> Result<BTreeSet<FixtureId>, Error> {
        Ok(BTreeSet::new())
    }
}
