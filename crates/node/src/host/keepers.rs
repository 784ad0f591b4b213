//! A line to each live keeper, by which its end is noticed at once and with no polling.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};

use keeper::{Connection, Outcome, Phase};
use linux::PidFd;
use model::AttemptId;
use reconcile::Event;
use tokio::io::Interest;
use tokio::sync::mpsc::UnboundedSender;

use crate::lock;
use crate::polled::polled;

pub(super) struct Keepers {
    known: Mutex<BTreeMap<AttemptId, Known>>,
    hints: UnboundedSender<Event>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Known {
    pub is_watched: bool,
    /// What it said as it ended, which holds even if both of its records are lost.
    pub farewell: Option<Outcome>,
}

impl Keepers {
    pub fn new(hints: UnboundedSender<Event>) -> Arc<Self> {
        Arc::new(Self { known: Mutex::default(), hints })
    }

    pub fn get(&self, attempt: &AttemptId) -> Known {
        lock(&self.known).get(attempt).cloned().unwrap_or_default()
    }

    pub fn forget(&self, attempt: &AttemptId) {
        lock(&self.known).remove(attempt);
    }

    pub fn hint(&self, attempt: &AttemptId) {
        // Nobody listens only when the agent is exiting.
        let _ = self.hints.send(Event::Changed(attempt.alloc));
    }

    pub fn watch(self: &Arc<Self>, attempt: &AttemptId, connection: Connection) -> io::Result<()> {
        let connection = polled(connection)?;
        self.watch_until(attempt, async move {
            loop {
                match connection.async_io(Interest::READABLE, Connection::receive).await {
                    Ok(Some(keeper::Event::State(state))) => {
                        if let Phase::Ended(outcome) = state.phase {
                            return Some(outcome);
                        }
                    }
                    Ok(Some(_)) => {}
                    Ok(None) | Err(_) => return None,
                }
            }
        });
        Ok(())
    }

    /// For a keeper whose socket is lost.
    pub fn watch_process(self: &Arc<Self>, attempt: &AttemptId, keeper: &PidFd) -> io::Result<()> {
        let process: OwnedFd = keeper.as_fd().try_clone_to_owned()?;
        let process = polled(process)?;
        self.watch_until(attempt, async move {
            drop(process.readable().await);
            None
        });
        Ok(())
    }

    fn watch_until(
        self: &Arc<Self>,
        attempt: &AttemptId,
        end: impl Future<Output = Option<Outcome>> + Send + 'static,
    ) {
        lock(&self.known).entry(attempt.clone()).or_default().is_watched = true;
        let (keepers, attempt) = (self.clone(), attempt.clone());
        tokio::spawn(async move {
            let farewell = end.await;
            if let Some(known) = lock(&keepers.known).get_mut(&attempt) {
                (known.is_watched, known.farewell) = (false, farewell);
            }
            keepers.hint(&attempt);
        });
    }
}
