//! How an ephemeral disk gets from an allocation to its successor.

use serde::{Deserialize, Serialize};

use crate::call::Data;
use crate::{AllocId, NodeId, Timestamp};

/// What the server says that an allocation starts with. Reasons are in words for people.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Heritage {
    /// With why, if there is a disk that it does not get.
    Nothing(Option<String>),
    Awaited(String),
    /// The disk of an allocation that has ended, on the same node.
    Here(AllocId),
    Elsewhere(AllocId, NodeId),
}

/// How far a transfer has come. Files are sent in the order of their paths: those before `path` are
/// whole, and so are the first `offset` bytes of that one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    /// Whose disk it is.
    pub of: AllocId,
    pub path: Data,
    pub offset: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parcel {
    /// Each with its path in the allocation's directory.
    pub pieces: Vec<(Data, Piece)>,
    /// Where the next parcel begins. `None` in the last.
    pub next: Option<Bookmark>,
}

/// One step in building a copy. Each can be taken again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    Directory,
    /// All of it is a hole, until bytes follow.
    File {
        size: u64,
    },
    Bytes {
        offset: u64,
        data: Data,
    },
    Symlink {
        target: Data,
    },
    HardLink {
        original: Data,
    },
    Fifo,
    /// It comes after all that is in the file or directory.
    Attributes {
        uid: u32,
        gid: u32,
        mode: u32,
        modified_at: Timestamp,
    },
}
