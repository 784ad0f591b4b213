//! Starting processes, and being a supervisor of them.

mod binds;
mod child;
mod destination;
mod error;
mod jail;
mod pid_namespace;
mod spawn;
mod subpath;
mod supervisor;
mod view;

pub use destination::give_if_new;
pub use error::SpawnError;
pub use jail::{Inmate, Jail, Opening, Turned};
pub use pid_namespace::{PidNamespace, withdraw_from_host};
pub use spawn::{Child, Command, Stdio, spawn};
pub use subpath::{Subpath, Way};
pub use supervisor::{
    Forked, Forker, Signals, Title, block_all_signals, children, close_inherited_descriptors,
    release_free_memory,
};
pub use view::{Bind, Mounts, Namespace, View};
