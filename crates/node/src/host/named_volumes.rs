//! Where a container's named volumes are on the host.

// SCAFFOLD
#![allow(dead_code, unused_variables)]

use std::path::PathBuf;

use model::{AttemptId, NamedVolume};
use reconcile::Work;

use super::{Host, HostError};

pub(super) struct VolumePlace {
    pub path: PathBuf,
    /// It is a plugin's mount.
    pub is_claimed: bool,
}

impl Host {
    /// Makes the volume if it is a directory of the node, and fills a new one with what `image` has
    /// at `target`. The references in `volume` are resolved.
    pub(super) fn named_volume(
        &self,
        attempt: &AttemptId,
        work: &Work,
        volume: &NamedVolume,
        image: &oci::Image,
        target: &str,
    ) -> Result<VolumePlace, HostError> {
        Err(HostError::Busy { what: "SCAFFOLD".into() })
    }
}
