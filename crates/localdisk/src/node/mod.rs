//! The calls of CSI's node service. They learn what is mounted from the kernel, each time.

mod publish;
mod size;
mod stage;
mod unmount;

use std::path::Path;

use crate::device::Device;
use crate::error::{Error, Result};
use crate::guard::Post;
use crate::id::{Id, Kind};
use crate::manifest::Manifest;
use crate::plugin::{Held, Plugin};

impl Plugin {
    /// Runs one step of taking a volume down, after silencing it if this node has been fenced.
    ///
    /// The step is given the volume if its manifest can be read. Without one, the volume of an
    /// unshared disk is still let go, since no other node can have had it.
    fn going_down(
        &self,
        id: &str,
        step: impl FnOnce(Id, Vec<Device>, Option<(&Held<'_>, &Manifest)>) -> Result<()>,
    ) -> Result<()> {
        let id = Id::requested(Kind::Volume, id)?;
        let found = self.hold(id).and_then(|item| Ok((item.manifest()?, item)));
        let _turn = match &found {
            Ok(_) => None,
            Err(Error::Busy(subject)) => return Err(Error::Busy(subject.clone())),
            Err(_) => Some(self.turn(id.key, id)?),
        };
        let devices = self.devices(id)?;
        match found {
            Ok((manifest, item)) => {
                silence_if_stale(id, &devices, manifest.as_ref())?;
                step(id, devices, manifest.as_ref().map(|manifest| (&item, manifest)))
            }
            Err(error) if devices.iter().any(|device| device.label.node.is_some()) => Err(error),
            Err(_) => step(id, devices, None),
        }
    }
}

/// Does the guard's work, in case the guard is late. The devices are stale from then on.
fn silence_if_lapsed(devices: &[Device], staging: &Path) -> Result<()> {
    match Post::beside(staging).has_lease_ended()? {
        true => devices.iter().try_for_each(Device::silence),
        false => Ok(()),
    }
}

/// Returns whether the devices are from an attachment that has ended.
fn silence_if_stale(id: Id, devices: &[Device], manifest: Option<&Manifest>) -> Result<bool> {
    let is_stale = devices.iter().any(|device| device.is_stale(manifest));
    if is_stale {
        tracing::warn!(volume = %id, "shutting down the mount of a volume that was given up");
        devices.iter().try_for_each(Device::silence)?;
    }
    Ok(is_stale)
}
