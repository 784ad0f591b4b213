//! The storage that the nodes share, and the plugins in front of it.
//!
//! These only do as they are told. `checker/calls.rs` makes them strict.

mod controller;
mod drives;
mod node;
mod request;
mod vendor;

use std::collections::BTreeMap;

use model::controller::{Answer, Fault};
use model::{BootId, ClaimId, Feature, Snapshot, Usage, VolumeHandle};
use reconcile::{Step, StepResult};

pub(crate) use self::drives::Drive;
pub(crate) use self::request::Request;
pub(crate) use self::vendor::Vendor;
use crate::machine::Machine;

#[derive(Debug, Default)]
pub(crate) struct Backend {
    pub disks: BTreeMap<VolumeHandle, Disk>,
    /// By node and name.
    pub drives: BTreeMap<(usize, String), Drive>,
    pub snapshots: BTreeMap<String, Snapshot>,
    /// What the Docker plugin has on each node's disk, with the boot in which it took each.
    pub mount_ids: BTreeMap<MountId, BootId>,
    /// Of the plugins' programs.
    pub version: u32,
    serial: u64,
}

#[derive(Debug)]
pub(crate) struct Disk {
    pub name: String,
    /// The only node that can reach it.
    pub home: Option<usize>,
    pub drive: String,
    pub bytes: u64,
    pub file_system_bytes: u64,
    pub attachments: BTreeMap<usize, Attached>,
}

#[derive(Debug)]
pub(crate) struct Attached {
    pub usage: Usage,
    /// Differs each time, and is passed on as the publish context.
    pub device: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MountId {
    pub node: usize,
    pub handle: VolumeHandle,
    pub claim: ClaimId,
}

impl Backend {
    /// Carries out a request that has reached its plugin.
    pub fn serve(&mut self, request: &Request, machine: &mut Machine) -> StepResult {
        let (node, vendor) = (request.node, request.vendor());
        let served: Result<_, Fault> = match &request.step {
            Step::Volume(handle, action) => {
                self.serve_node(node, handle, action, machine).map(|()| StepResult::Done)
            }
            Step::Errand(_, _, call) => {
                self.serve_controller(vendor, node, machine.info.id, call).map(StepResult::Answered)
            }
            _ => {
                let mut facts =
                    vendor.facts(request.endpoint.role, node, machine.info.id, self.version);
                if self.has_pools() {
                    facts.features.extend([Feature::GetCapacity, Feature::ListVolumes]);
                }
                Ok(StepResult::Probed(facts.into()))
            }
        };
        served.unwrap_or_else(StepResult::Faulted)
    }

    pub fn disk_at(&self, handle: &VolumeHandle, node: usize) -> Option<&Disk> {
        self.disks.get(handle).filter(|disk| disk.home.is_none_or(|home| home == node))
    }

    /// Whether it asks to create a volume that exists, or to delete one that does not.
    pub fn has_done(&self, request: &Request) -> bool {
        let is_gone = |handle| !self.disks.contains_key(&handle);
        self.disks.values().any(|disk| request.creates() == Some(&disk.name))
            || (request.deletes() && request.volume().is_some_and(is_gone))
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

type Served<T = Answer> = Result<T, Fault>;
