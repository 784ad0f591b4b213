//! Network namespaces that are pinned mounts, wired up by CNI plugins, and undone from their marks.
//!
//! [`Attachments`] makes and removes them. A [`Chain`] of plugins comes from a [`Catalog`] of the
//! operator's files, or from the built-in [`Bridge`]. Everything here blocks, up to a deadline.

mod attachments;
mod bridge;
mod catalog;
mod chain;
mod error;
mod links;
mod mark;
mod namespace;
mod outcome;
mod plugins;
mod program;
mod request;
mod turn;

pub use attachments::{Attached, Attachments};
pub use bridge::{Bridge, BridgeConfig, Subnet};
pub use catalog::{BadFile, Catalog};
pub use chain::Chain;
pub use error::{Error, Result};
pub use ipnet::IpNet;
pub use outcome::Outcome;
pub use plugins::Plugins;
pub use request::{Arguments, PortMapping, Request};
