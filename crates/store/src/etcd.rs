//! The shared store: a prefix of an etcd cluster's keys, with one elected writer.
//!
//! Each server holds a [`Seat`], which feeds it every commit and stands in line for the lead. The
//! first in line gets a [`Term`], the only way to write. Safety rests on no clock: etcd itself
//! checks, in each transaction, that the writer's seat exists and that nothing was committed since
//! the writer's last commit.

mod client;
mod compaction;
mod config;
mod dial;
mod error;
mod header;
mod layout;
mod lease;
mod mirror;
mod probe;
mod seat;
mod session;
mod term;
mod wire;

pub use config::{Config, Login};
pub use error::Error;
pub use probe::probe;
pub use seat::{Event, Member, Seat};
pub use term::Term;
