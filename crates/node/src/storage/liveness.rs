//! Asks mounts whether they are dead, without waiting on one that is hung.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Error, places};
use crate::host::lock;
use crate::lanes::Lanes;

/// A dead mount says so at once.
const PATIENCE: Duration = Duration::from_secs(2);

/// The places that have been asked and have yet to answer. Each holds a thread, so one is enough.
#[derive(Default)]
pub(super) struct Liveness(Arc<Mutex<BTreeSet<PathBuf>>>);

impl Liveness {
    /// One that does not answer is not known to be dead.
    pub async fn is_dead(&self, lanes: &Lanes, place: PathBuf) -> Result<bool, Error> {
        if !lock(&self.0).insert(place.clone()) {
            return Ok(false);
        }
        let (asked, (tell, answer)) = (self.0.clone(), tokio::sync::oneshot::channel());
        let ask = move || {
            let is_dead = places::is_dead(&place);
            lock(&asked).remove(&place);
            let _ = tell.send(is_dead);
        };
        // Time spent waiting for a lane says nothing about the mount.
        lanes.start(ask).await;
        match tokio::time::timeout(PATIENCE, answer).await {
            Ok(Ok(is_dead)) => Ok(is_dead?),
            _ => Ok(false),
        }
    }
}
