//! Signals as events, for commands that have something to put right before they exit.

use std::thread;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

/// The signals that ask a program to end.
pub const ENDING: [SignalKind; 3] =
    [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];

/// From now on, each of these signals calls `handle`, on another thread, and does nothing else.
pub fn forward(
    kinds: &[SignalKind],
    handle: impl Fn(SignalKind) + Clone + Send + 'static,
) -> Result<()> {
    let listen = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        for &kind in kinds {
            let (mut arrivals, handle) =
                (runtime.block_on(async { signal(kind) })?, handle.clone());
            runtime.spawn(async move {
                while arrivals.recv().await.is_some() {
                    handle(kind);
                }
            });
        }
        thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))
    };
    listen().map(drop).context("cannot listen for signals")
}
