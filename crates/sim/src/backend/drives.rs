//! The drives on which `local` makes its volumes, in runs with pools. In others it has no limit.

use std::collections::BTreeMap;

use model::controller::{Answer, Code, Fault, Listed};
use model::{NodeId, Properties};

use super::{Backend, Disk, Served, Vendor};

/// Fewer than any caller asks for, so that most lists have several pages.
const PAGE_SIZE: usize = 3;

#[derive(Debug, Default)]
pub(crate) struct Drive {
    pub bytes: u64,
    /// Files that are no volume's. Only a measurement shows them.
    pub clutter: u64,
}

impl Drive {
    pub const PARAMETER: &str = "disk";
    pub const NAMES: [&str; 2] = ["default", "ssd"];

    pub fn named_in(parameters: &Properties) -> &str {
        parameters.get(Self::PARAMETER).map_or(Self::NAMES[0], String::as_str)
    }
}

impl Backend {
    pub fn has_pools(&self) -> bool {
        !self.drives.is_empty()
    }

    /// A volume that was there before Tentpeg.
    pub fn plant(&mut self, node: usize, drive: &str, bytes: u64) -> String {
        let name = format!("old{}", self.next_serial());
        let disk = Disk {
            name: name.clone(),
            home: Some(node),
            drive: drive.to_owned(),
            bytes,
            file_system_bytes: bytes,
            attachments: BTreeMap::new(),
        };
        self.disks.insert(Vendor::Local.handle(&name), disk);
        name
    }

    /// What volumes have not taken.
    pub fn room(&self, node: usize, drive: &str) -> u64 {
        let on_it = self.disks.values().filter(|it| it.home == Some(node) && it.drive == drive);
        let bytes = self.drive(node, drive).map_or(0, |drive| drive.bytes);
        bytes - on_it.map(|disk| disk.bytes).sum::<u64>()
    }

    pub fn free(&self, node: usize, drive: &str) -> u64 {
        let clutter = self.drive(node, drive).map_or(0, |drive| drive.clutter);
        self.room(node, drive).saturating_sub(clutter)
    }

    pub fn drive(&self, node: usize, name: &str) -> Option<&Drive> {
        self.drives.get(&(node, name.to_owned()))
    }

    pub(super) fn find_room(&self, home: Option<usize>, drive: &str, bytes: u64) -> Served<()> {
        match home.filter(|_| self.has_pools()) {
            Some(node) if self.free(node, drive) < bytes => {
                Err(Fault::new(Code::Exhausted, "the drive is full"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn measure(&self, node: usize, drive: &str) -> Served {
        self.drive(node, drive).ok_or(Fault::new(Code::Invalid, "there is no such drive"))?;
        Ok(Answer::Capacity { bytes: self.free(node, drive) })
    }

    /// A token is the id of its page's first volume, and is void once that is deleted.
    pub(super) fn list(&self, node: usize, id: NodeId, token: &str) -> Served {
        let here = self.disks.iter().filter(|(_, disk)| disk.home == Some(node));
        let mut rest = here.skip_while(|(it, _)| !token.is_empty() && it.id != token).peekable();
        if !token.is_empty() && rest.peek().is_none() {
            return Err(Fault::new(Code::Aborted, "the token is void"));
        }
        let entries = rest.by_ref().take(PAGE_SIZE).map(|(handle, disk)| Listed {
            backing: disk.backing(handle, Some(id)),
            attached_nodes: Vec::new(),
        });
        let entries = entries.collect();
        let next_token = rest.next().map(|(handle, _)| handle.id.clone()).unwrap_or_default();
        Ok(Answer::Volumes { entries, next_token })
    }
}
