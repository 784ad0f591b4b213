//! Starting processes, and being a supervisor of them.

mod child;
mod spawn;
mod supervisor;

pub use spawn::{Child, Command, SpawnError, Stdio, spawn};
pub use supervisor::{
    Forked, Forker, Signals, Title, block_all_signals, children, close_inherited_descriptors,
};
