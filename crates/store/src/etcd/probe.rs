//! Asks whether etcd would let a server in, without taking a seat.

use std::path::PathBuf;

use super::client::Client;
use super::layout::Layout;
use super::wire::Range;
use super::{Config, Error};

/// Logs in, and reads one key under the prefix. It gives up within seconds.
pub async fn probe(config: &Config) -> Result<(), Error> {
    let header = Layout::new(&config.prefix, PathBuf::new()).header();
    Client::new(config)?.call(Range::one(header)).await.map(drop)
}
