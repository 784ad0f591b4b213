//! gRPC between nodes and servers. Every connection is made by the node.
//!
//! A node keeps one *session* stream open, for [`model::protocol`]. Each [`Call`] and each
//! forwarded API request has a stream of its own on the same connection, and with it its own flow
//! control, so a slow reader holds up nothing else. So have its [`model::inquiry`]s, all together.
//!
//! [`connect`] is the node's side, and [`serve`] the server's.

mod call;
mod client;
mod codec;
mod council;
mod forward;
mod incoming;
mod inquirer;
mod inquiries;
mod link;
mod probe;
mod relay;
mod service;
mod session;
mod wire;

pub use call::{Call, Caller};
pub use client::{Client, Unanswered};
pub use council::Council;
pub use forward::Body;
pub use inquirer::{Inquirer, Watch};
pub use inquiries::Inquiries;
pub use link::{
    InvalidAddress, Link, LinkEvent, Sender, check_address, connect, connect_following,
};
pub use probe::{Unreachable, probe};
pub use service::{Handler, serve};
pub use session::{Peer, Session};
pub use wire::{DEFAULT_PORT, Interest, MAX_MESSAGE_BYTES};
