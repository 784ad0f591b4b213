//! Bounds what another program writes, by weighing the fetcher's directory from time to time.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use linux::Context;

use super::Error;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// A pause is so many times as long as the weighing before it.
const REST: u32 = 10;

pub(super) struct Scale {
    /// Zero is no limit.
    pub max_bytes: u64,
}

impl Scale {
    /// Waits for a message that says that the writing is over. `None` if its sender hangs up.
    pub fn watch_until<T>(&self, over: &Receiver<T>) -> Result<Option<T>, Error> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let (heard, began) = (over.recv_timeout(pause), Instant::now());
            if self.max_bytes > 0 && weight().context("weigh", ".")? > self.max_bytes {
                return Err(Error::TooHeavy { max_bytes: self.max_bytes });
            }
            if !matches!(heard, Err(RecvTimeoutError::Timeout)) {
                return Ok(heard.ok());
            }
            pause = SHORTEST_PAUSE.max(began.elapsed() * REST);
        }
    }
}

/// Entries come and go meanwhile.
fn weight() -> io::Result<u64> {
    let (mut bytes, mut ahead) = (0u64, vec![PathBuf::from(".")]);
    while let Some(path) = ahead.pop() {
        let mut look = || {
            let found = path.symlink_metadata()?;
            bytes = bytes.saturating_add(found.len());
            if found.is_dir() {
                for entry in fs::read_dir(&path)? {
                    ahead.push(entry?.path());
                }
            }
            io::Result::Ok(())
        };
        match look() {
            Err(gone) if matches!(gone.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            looked => looked?,
        }
    }
    Ok(bytes)
}
