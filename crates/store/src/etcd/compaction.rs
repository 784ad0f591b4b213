//! Keeps the store's history from filling etcd's quota.
//!
//! etcd can only compact the history of all keys at once. So that others who use it lose little,
//! the leader leaves the recent past alone, and compacts only after the store itself has grown
//! the history by a good deal.

use std::time::Duration;

use tokio::time::sleep;

use super::client::Client;
use super::error::Error;
use super::layout::Layout;
use super::mirror::Outline;
use super::wire::Compact;

const WORTHWHILE_BYTES: u64 = 16 << 20;

pub(super) async fn run(client: &Client, layout: &Layout, history: Duration) {
    let mut compacted_bytes = 0;
    loop {
        let mark = Outline::read(client, layout).await;
        sleep(history).await;
        let Ok(Outline { revision, header, .. }) = mark else { continue };
        if header.written.saturating_sub(compacted_bytes) < WORTHWHILE_BYTES {
            continue;
        }
        match client.call(Compact { revision }).await {
            Ok(()) | Err(Error::Compacted) => compacted_bytes = header.written,
            Err(error) => tracing::warn!(
                %error,
                "cannot compact etcd's history; have etcd do it, with --auto-compaction-retention"
            ),
        }
    }
}
