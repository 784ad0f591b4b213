//! The threads that calls do their file I/O on. One that meets a hung mount is lost until the mount
//! answers, whether or not its caller still waits. Steps draw on the same pool, so calls get a share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

use model::call::{Failure, FailureKind};
use tokio::sync::Semaphore;

use super::internal;
use crate::lock;

/// Half of the runtime's 512 blocking threads.
const IN_ALL: usize = 256;
/// A stream holds a thread only while it reads a chunk, so a few serve any number of callers.
const PER_DIRECTORY: usize = 8;
/// A turn comes in milliseconds, unless those ahead are hung.
const PATIENCE: Duration = Duration::from_secs(5);

/// One for the process, as the pool is.
static SHARE: LazyLock<Share> = LazyLock::new(|| Share::new(IN_ALL, PER_DIRECTORY, PATIENCE));

/// Runs I/O on the files under `directory`, an allocation's as a rule, off the async threads.
pub(super) async fn blocking<T: Send + 'static>(
    directory: &Path,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    SHARE.run(directory, work).await?
}

/// Runs `work` where, if it hangs, it cannot keep a killed agent's locks and ports.
pub(super) fn apart<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Clone + Send + 'static,
) -> Result<T, Failure> {
    linux::apart(move || Ok::<_, linux::Error>(work())).map_err(internal)?
}

struct Share {
    in_all: Arc<Semaphore>,
    directories: Mutex<BTreeMap<PathBuf, Weak<Semaphore>>>,
    per_directory: usize,
    patience: Duration,
}

impl Share {
    fn new(in_all: usize, per_directory: usize, patience: Duration) -> Self {
        let in_all = Arc::new(Semaphore::new(in_all));
        Self { in_all, directories: Mutex::default(), per_directory, patience }
    }

    async fn run<T: Send + 'static>(
        &self,
        directory: &Path,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let turn = async {
            let own = self.turns_of(directory).acquire_owned().await;
            (own, self.in_all.clone().acquire_owned().await)
        };
        let turn = tokio::time::timeout(self.patience, turn).await.map_err(|_| {
            let message = "too many earlier file calls have yet to return; a mount may be hung";
            Failure::new(FailureKind::Unavailable, message)
        })?;
        let work = move || {
            let _turn = turn;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(internal)
    }

    fn turns_of(&self, directory: &Path) -> Arc<Semaphore> {
        let mut directories = lock(&self.directories);
        directories.get(directory).and_then(Weak::upgrade).unwrap_or_else(|| {
            directories.retain(|_, turns| turns.strong_count() > 0);
            let turns = Arc::new(Semaphore::new(self.per_directory));
            directories.insert(directory.to_owned(), Arc::downgrade(&turns));
            turns
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// Leaves a thread hung, with no caller, until the result is dropped.
    async fn hang(share: &Share, directory: &str) -> mpsc::Sender<()> {
        let ((release, released), (begin, begun)) =
            (mpsc::channel(), tokio::sync::oneshot::channel());
        tokio::select! {
            result = share.run(directory.as_ref(), move || (begin.send(()), released.recv())) => {
                panic!("{result:?}");
            }
            _ = begun => release,
        }
    }

    #[tokio::test]
    async fn hung_threads_count_against_their_directory_and_the_whole_until_they_return() {
        let mut share = Share::new(3, 2, Duration::from_millis(10));
        let refusal = async |share: &Share, directory: &str| {
            share.run(directory.as_ref(), || ()).await.err().map(|failure| failure.kind)
        };
        let first = [hang(&share, "a").await, hang(&share, "a").await];
        assert_eq!(refusal(&share, "a").await, Some(FailureKind::Unavailable));
        assert_eq!(refusal(&share, "b").await, None);
        let _third = hang(&share, "b").await;
        assert_eq!(refusal(&share, "c").await, Some(FailureKind::Unavailable));

        drop(first);
        share.patience = testkit::PATIENCE;
        assert_eq!(refusal(&share, "a").await, None);
    }
}
