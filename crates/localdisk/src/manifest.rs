//! The record beside each image. It alone says what the image holds: nothing is found by probing.

use std::collections::BTreeMap;

use model::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::id::Id;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub id: String,
    pub name: String,
    pub layout: Layout,
    /// The nominal size, which is counted against the disk from the moment that this is written.
    pub bytes: u64,
    /// The size that the file system was made for, or last grown to.
    pub grown_to: u64,
    /// A growth of the unmounted file system has begun, and no check has passed since.
    #[serde(default)]
    pub may_be_half_grown: bool,
    /// The id of what it is a copy of.
    pub source: Option<String>,
    pub created_at: Timestamp,
    /// Until then nobody has had it, and it can be thrown away. From then on it is never formatted.
    pub is_ready: bool,
    /// By node id.
    pub attachments: BTreeMap<String, Attachment>,
    pub attachments_made: u64,
    /// Its journal was replayed for the readers that are attached now.
    pub is_settled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    Ext4,
    Xfs,
    /// An image that is only ever a block device.
    Raw,
    /// What stands in for an image without root.
    Directory,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// Never used twice, so that a mount from before a fence is known even if its node has the
    /// volume again.
    pub epoch: u64,
    /// Other nodes can have the volume too, as long as they only read.
    pub is_read_only: bool,
}

impl Layout {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ext4 => "ext4",
            Self::Xfs => "xfs",
            Self::Raw => "raw",
            Self::Directory => "directory",
        }
    }

    pub const fn least_bytes(self) -> u64 {
        match self {
            Self::Ext4 => 16 << 20,
            Self::Xfs => 300 << 20, // mkfs.xfs refuses less.
            Self::Raw | Self::Directory => 1 << 20,
        }
    }
}

impl Manifest {
    pub fn new(id: Id, name: &str, layout: Layout, bytes: u64) -> Self {
        Self {
            id: id.to_string(),
            name: name.to_owned(),
            layout,
            bytes,
            grown_to: bytes,
            may_be_half_grown: false,
            source: None,
            created_at: linux::now(),
            is_ready: false,
            attachments: BTreeMap::new(),
            attachments_made: 0,
            is_settled: false,
        }
    }

    pub fn attachment_of(&self, id: Id, node: &str) -> Result<Attachment> {
        self.attachments.get(node).copied().ok_or(Error::NotAttached(id))
    }
}
