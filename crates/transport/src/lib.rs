//! What lies beneath the API and the RPC: listeners with limits, TLS, and certificates.
//!
//! An agent loads one [`Tls`], which its [`Listener`]s and its connections to servers share. A
//! command line uses [`client`]. [`issue`] makes the certificates for both.

mod certificate;
pub mod client;
mod connection;
mod error;
pub mod issue;
mod limits;
mod listener;
mod pem;
mod role;
mod split;
mod tls;

use std::sync::Arc;

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

pub use certificate::Description;
pub use connection::Connection;
pub use error::Error;
pub use limits::{Limits, PerClient};
pub use listener::Listener;
pub use role::Role;
pub use tls::{Settings, Tls};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Rpc,
}

#[expect(deprecated, reason = "ring only lacks a post-quantum key exchange")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
