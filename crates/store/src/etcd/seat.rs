//! A server's handle on the shared store.

use std::path::Path;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::session::Session;
use super::{Config, Term};
use crate::error::{At, Error};
use crate::{Batch, Pairs};

/// What a seat tells its server, in the order in which it happened.
#[derive(Debug)]
pub enum Event {
    /// A reading of the contents begins. Any pages of an earlier one that failed are void.
    Loading,
    /// The next of the contents, in the order of the keys. Not to be trusted before the `Reset`.
    Page(Pairs),
    /// The pages since `Loading` are all of the contents. Comes before any change, and whenever
    /// the thread is lost.
    Reset,
    /// One transaction of another server's: one or more whole batches, each key at most once.
    Changed(Batch),
    /// The servers that hold a seat, in order of succession. The first leads.
    Members(Vec<Member>),
    /// This server has no seat, until the next `Members`. It keeps trying to get one.
    OutOfTouch(Error),
    /// Follows the last change that any earlier leader made. Only `Members` come during the term.
    Elected(Term),
    /// The term is over. A `Reset` follows, once etcd answers.
    Deposed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub record: Vec<u8>,
    /// False for the seat that this server held before a crash, while its lease runs out.
    pub is_me: bool,
}

/// Follows the store and stands for election, on a thread of its own, until it is dropped.
#[derive(Debug)]
pub struct Seat {
    events: Mutex<mpsc::Receiver<Event>>,
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Seat {
    /// Does not wait for etcd. The other servers are shown `record`. A count of the commits seen
    /// is kept in `directory`, so that a store that has lost some is refused even after a restart.
    pub fn open(config: &Config, directory: &Path, record: Vec<u8>) -> Result<Self, Error> {
        config.check()?;
        let (sender, events) = mpsc::channel();
        let session = Session::new(config, directory, record, sender)?;
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.at(directory)?;
        let thread = thread::Builder::new().name("etcd".to_owned()).spawn(move || {
            runtime.block_on(session.run(stopped));
            // A look-up of a name may still be under way.
            runtime.shutdown_background();
        });
        Ok(Self { events: Mutex::new(events), stop, thread: Some(thread.at(directory)?) })
    }

    /// `None` if nothing happened in that time.
    pub fn next(&self, timeout: Duration) -> Option<Event> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(timeout).ok()
    }
}

/// Gives the seat up, so that a successor need not wait for the lease to run out.
impl Drop for Seat {
    fn drop(&mut self) {
        self.stop.cancel();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
