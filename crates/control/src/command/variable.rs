//! The commands on variables and their locks.

use model::{Index, Items, Lock, LockId, VariableKey};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VariableCommand {
    pub key: VariableKey,
    /// Refuse unless this is its `modify_index`. Zero means that there must be no variable.
    pub check_index: Option<Index>,
    /// A locked variable changes only for who shows its lock's id.
    pub holder: Option<LockId>,
    pub edit: VariableEdit,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum VariableEdit {
    Put(Items),
    Delete,
    /// Makes the variable if there is none. With no items, it keeps those that it has. The lock's id
    /// comes with the command, as a token's secret does.
    Acquire(Lock, Items),
    Renew,
    Release,
}
