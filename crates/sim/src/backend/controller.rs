//! What the plugins' controllers do.

use std::collections::BTreeMap;

use model::controller::{Answer, Call, Code, Fault};
use model::{Backing, NodeId, Snapshot, Timestamp, VolumeHandle};

use super::{Attached, Backend, Disk, Drive, Served, Vendor};

impl Backend {
    pub(super) fn serve_controller(
        &mut self,
        vendor: Vendor,
        node: usize,
        id: NodeId,
        call: &Call,
    ) -> Served {
        let serial = self.next_serial();
        let handle = vendor.handle(call.volume().unwrap_or_default());
        let (is_here, has_pools) = (self.disk_at(&handle, node).is_some(), self.has_pools());
        if let (Call::Expand { size, .. }, Some(disk)) = (call, self.disk_at(&handle, node)) {
            self.find_room(disk.home, &disk.drive, size.min.saturating_sub(disk.bytes))?;
        }
        match (call, self.disks.get_mut(&handle).filter(|_| is_here)) {
            (Call::Create { name, size, shape, .. }, _) => {
                self.create(vendor, node, id, name, Drive::named_in(&shape.parameters), size.min)
            }
            (Call::Capacity { shape, .. }, _) if has_pools => {
                self.measure(node, Drive::named_in(&shape.parameters))
            }
            (Call::ListVolumes { page }, _) if has_pools => self.list(node, id, &page.token),
            (Call::DeleteSnapshot { snapshot, .. }, _) => {
                self.snapshots.remove(snapshot);
                Ok(Answer::Done)
            }
            (Call::ListVolumes { .. } | Call::ListSnapshots { .. } | Call::Capacity { .. }, _) => {
                Err(Fault::new(Code::Unimplemented, "it has no such call"))
            }
            (Call::Delete { .. } | Call::Detach { .. }, None) => Ok(Answer::Done),
            (_, None) => Err(Fault::new(Code::NotFound, "there is no such volume")),
            (Call::Validate { shape, .. }, Some(disk)) => {
                match Drive::named_in(&shape.parameters) == disk.drive {
                    true => Ok(Answer::Done),
                    false => Err(Fault::new(Code::Invalid, "it is on another drive")),
                }
            }
            (Call::Delete { .. }, Some(_)) => {
                self.disks.remove(&handle);
                self.mount_ids.retain(|id, _| id.handle != handle);
                Ok(Answer::Done)
            }
            (Call::Expand { size, .. }, Some(disk)) => {
                disk.bytes = disk.bytes.max(size.min);
                Ok(Answer::Expanded { bytes: disk.bytes, grows_on_nodes: true })
            }
            (Call::Attach { node, usage, .. }, Some(disk)) => {
                let fresh = Attached { usage: usage.clone(), device: format!("disk{serial}") };
                let attached = disk.attachments.entry(parse_node(node)?).or_insert(fresh);
                if attached.usage != *usage {
                    return Err(Fault::new(Code::AlreadyExists, "it is attached in another way"));
                }
                let publish_context = [(Attached::KEY.to_owned(), attached.device.clone())].into();
                Ok(Answer::Attached { publish_context })
            }
            (Call::Detach { node, .. }, Some(disk)) => {
                disk.attachments.remove(&parse_node(node)?);
                Ok(Answer::Done)
            }
            (Call::CreateSnapshot { volume, name, .. }, Some(disk)) => {
                let snapshot = self.snapshots.entry(name.clone()).or_insert(Snapshot {
                    id: name.clone(),
                    source_id: volume.clone(),
                    bytes: disk.bytes,
                    created_at: Timestamp::default(),
                    is_ready: true,
                });
                Ok(Answer::Snapshot(snapshot.clone()))
            }
        }
    }

    /// The same name gives the same volume, but only where that can be seen.
    fn create(
        &mut self,
        vendor: Vendor,
        node: usize,
        id: NodeId,
        name: &str,
        drive: &str,
        bytes: u64,
    ) -> Served {
        let home = (vendor == Vendor::Local).then_some(node);
        let found = self.disks.iter().find(|(handle, disk)| {
            handle.plugin == vendor.id() && disk.name == name && disk.home == home
        });
        if found.is_none() {
            self.find_room(home, drive, bytes)?;
        }
        let handle = match found {
            Some((handle, _)) => handle.clone(),
            None if vendor == Vendor::Docker => vendor.handle(name),
            None => vendor.handle(&format!("{name}#{}", self.next_serial())),
        };
        let (name, drive, attachments) = (name.to_owned(), drive.to_owned(), BTreeMap::new());
        let fresh = Disk { name, home, drive, bytes, file_system_bytes: bytes, attachments };
        let disk = self.disks.entry(handle.clone()).or_insert(fresh);
        Ok(Answer::Volume(disk.backing(&handle, Some(id))))
    }
}

impl Disk {
    pub fn backing(&self, handle: &VolumeHandle, home: Option<NodeId>) -> Backing {
        let topology = home.and_then(|home| Vendor::of(&handle.plugin).topology(home));
        Backing {
            external_id: handle.id.clone(),
            bytes: self.bytes,
            context: BTreeMap::new(),
            topologies: topology.into_iter().collect(),
        }
    }
}

impl Attached {
    pub const KEY: &str = "device";
}

fn parse_node(id: &str) -> Served<usize> {
    id.parse().map_err(|_| Fault::new(Code::NotFound, "there is no such node"))
}
