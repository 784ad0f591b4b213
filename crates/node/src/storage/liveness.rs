//! Asks mounts whether they are dead, without waiting on one that is hung.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;

use super::{Error, places};
use crate::lanes::Lanes;
use crate::lock;

/// A dead mount says so at once.
const PATIENCE: Duration = Duration::from_secs(2);

/// The places that have been asked and have yet to answer. Each holds a thread, so one is enough.
#[derive(Default)]
pub(super) struct Liveness(Arc<Mutex<BTreeSet<PathBuf>>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pulse {
    Alive,
    Dead,
    /// It does not answer, so it is not known to be dead.
    Hung,
}

impl Liveness {
    pub async fn ask(&self, lanes: &Lanes, place: PathBuf) -> Result<Pulse, Error> {
        if !lock(&self.0).insert(place.clone()) {
            return Ok(Pulse::Hung);
        }
        let asked = self.0.clone();
        let ((begin, begun), (tell, answer)) = (oneshot::channel(), oneshot::channel());
        lanes.queue(None, move || {
            let _ = begin.send(());
            let is_dead = places::is_dead(&place);
            lock(&asked).remove(&place);
            let _ = tell.send(is_dead);
        });
        // Time spent waiting for a lane says nothing about the mount.
        let _ = begun.await;
        match tokio::time::timeout(PATIENCE, answer).await {
            Ok(Ok(is_dead)) => Ok(if is_dead? { Pulse::Dead } else { Pulse::Alive }),
            _ => Ok(Pulse::Hung),
        }
    }
}
