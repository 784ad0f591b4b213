//! Starting processes, and being a supervisor of them.
//!
//! [`spawn()`] is the parent's side of a start, and `child` is the other. [`View`] says which mounts
//! the new process gets, and `binds`, `destination` and `subpath` give it them.

mod binds;
mod child;
mod destination;
mod error;
pub(crate) mod fork;
mod jail;
pub(crate) mod open_files;
mod pid_namespace;
pub(crate) mod pidfd;
pub(crate) mod signal;
mod spawn;
pub(crate) mod stat;
mod subpath;
mod supervisor;
mod view;

pub use destination::give_if_new;
pub use error::SpawnError;
pub use fork::{Forked, Forker, unshare};
pub use jail::{Inmate, Jail, Opening, Turned};
pub use pid_namespace::{PidNamespace, withdraw_from_host};
pub use spawn::{Child, Command, Stdio, spawn};
pub use subpath::{Subpath, Way};
pub use supervisor::{
    Signals, Title, block_all_signals, children, close_inherited_descriptors, release_free_memory,
};
pub use view::{Bind, Mounts, Namespace, View};
