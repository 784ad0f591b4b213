//! What an operator can ask of a job that is already registered.

use model::{Dispatch, GroupName, Index, Meta, ScalingNote};

#[derive(Debug, Clone, PartialEq)]
pub enum JobCommand {
    /// Launches a periodic job now, whatever `prohibit_overlap` says.
    ForceLaunch,
    Dispatch(DispatchOrder),
    /// Makes a new version of the one with the index `to`.
    Revert {
        to: Index,
        /// Refuse unless this is the number of the current version.
        enforce_version: Option<u64>,
    },
    SetStable {
        version: u64,
        is_stable: bool,
    },
    Scale(ScaleOrder),
    /// Replaces any other tag of the version, which by default is the current one.
    Tag {
        name: String,
        description: String,
        version: Option<u64>,
    },
    Untag {
        name: String,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct DispatchOrder {
    pub dispatch: Dispatch,
    pub meta: Meta,
    /// It goes into the child's id, after `dispatch-`.
    pub id_prefix: Option<String>,
    pub priority: Option<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ScaleOrder {
    pub group: GroupName,
    /// `None` only records the note.
    pub count: Option<u32>,
    pub note: ScalingNote,
    /// Refuse unless this is the current version's index.
    pub enforce_index: Option<Index>,
}
