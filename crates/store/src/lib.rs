//! Durable batches of keys and values, for the server's state and the node's ledger.
//!
//! A store is read whole at start and only written afterwards. What [`Writer::commit`] has
//! acknowledged survives a power cut, and a store that has lost any of it says so: it never opens
//! as an emptier one. [`Store`] is a file of one process's; [`etcd`] is shared among servers.

mod batch;
mod error;
pub mod etcd;
mod files;
mod sqlite;
mod writer;

pub use batch::{Batch, MAX_BATCH_BYTES, MAX_BATCH_KEYS};
pub use error::Error;
pub use files::set_aside;
pub use sqlite::Store;
pub use writer::{Pairs, Writer};
