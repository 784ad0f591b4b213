//! The thread that removes unused images. It wakes only when one may be due.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use oci::{Puller, Store};

/// How long a collection that failed waits to be tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(60);

enum Cue {
    /// Something has just gone out of use.
    Unused,
    /// The disk is full, so what is unused goes without delay.
    Full,
}

/// The thread ends with it.
pub(super) struct Collector(Sender<Cue>);

impl Collector {
    /// With no `delay`, it removes only what a crash left half made.
    pub fn start(puller: Arc<Puller>, delay: Option<Duration>) -> Self {
        let (sender, cues) = channel();
        let work = move || match delay {
            Some(delay) => run(&puller.store, delay, &cues),
            None => puller.store.sweep().unwrap_or_else(|error| warn(&error)),
        };
        if let Err(error) = std::thread::Builder::new().name("images".into()).spawn(work) {
            warn(&error);
        }
        Self(sender)
    }

    pub fn remind(&self) {
        let _ = self.0.send(Cue::Unused);
    }

    pub fn make_room(&self) {
        let _ = self.0.send(Cue::Full);
    }
}

fn run(store: &Store, delay: Duration, cues: &Receiver<Cue>) {
    let after = |time| Instant::now().checked_add(time);
    let collect = |delay| {
        let next = store.collect(delay).inspect_err(|error| warn(error));
        next.unwrap_or(Some(RETRY_PAUSE)).and_then(after)
    };
    let mut due = collect(delay);
    loop {
        let cue = match due {
            Some(due) => cues.recv_timeout(due.saturating_duration_since(Instant::now())),
            None => cues.recv().map_err(RecvTimeoutError::from),
        };
        due = match cue {
            Ok(Cue::Unused) => due.into_iter().chain(after(delay)).min(),
            Ok(Cue::Full) => collect(Duration::ZERO),
            Err(RecvTimeoutError::Timeout) => collect(delay),
            Err(RecvTimeoutError::Disconnected) => return,
        };
    }
}

fn warn(error: &dyn std::error::Error) {
    tracing::warn!(%error, "cannot remove unused images");
}
