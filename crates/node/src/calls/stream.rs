//! Sends a caller the contents of files, and waits for more.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use model::call::{Data, Failure, FileChange, Output, Start};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};

use super::confinement::locate;
use super::threads::{apart, blocking};

/// With the channel's capacity, this bounds the memory that a slow caller can hold.
const CHUNK_BYTES: u64 = 64 << 10;
/// For what inotify cannot see, and for when the host has no instance of it left.
const RECHECK: Duration = Duration::from_millis(250);
/// The pause after a wake-up, so that a chatty task does not cost one for each line.
const GATHER: Duration = Duration::from_millis(2);

pub(super) enum Step {
    Send(Output),
    /// Nothing more for now. More would show in this directory of the allocation.
    Idle {
        directory: PathBuf,
    },
    End,
}

/// Its methods block.
pub(super) trait Source: Send + 'static {
    fn step(&mut self) -> Result<Step, Failure>;
}

/// Sends all that `source` gives, until it ends, the caller hangs up, or it is idle after `finished`.
pub(super) async fn serve<S: Source>(
    alloc_dir: &Path,
    open: impl FnOnce(PathBuf) -> Result<S, Failure> + Clone + Send + 'static,
    finished: watch::Receiver<bool>,
    output: &mpsc::Sender<Output>,
) -> Result<(), Failure> {
    let serving = async {
        let owned = alloc_dir.to_owned();
        let open = move || open(owned);
        // An open file cannot come back from apart. A trial there meets a mount that is hung already.
        let trial = open.clone();
        let source =
            blocking(alloc_dir, || apart(|| trial().map(drop)).and_then(|()| open())).await?;
        if output.send(Output::Opened).await.is_err() {
            return Ok(());
        }
        pump(alloc_dir, source, finished, output).await
    };
    tokio::select! {
        outcome = serving => outcome,
        () = output.closed() => Ok(()),
    }
}

async fn pump(
    alloc_dir: &Path,
    mut source: impl Source,
    mut finished: watch::Receiver<bool>,
    output: &mpsc::Sender<Output>,
) -> Result<(), Failure> {
    let mut changes = Changes(None);
    loop {
        // Read before the step, so that an idle step proves that the last byte was seen.
        let last_look = finished.has_changed().is_err() || *finished.borrow_and_update();
        let step;
        (step, source) = blocking(alloc_dir, move || Ok((source.step()?, source))).await?;
        match step {
            Step::Send(message) => {
                if output.send(message).await.is_err() {
                    return Ok(());
                }
            }
            Step::Idle { directory } if !last_look => {
                // A new watch has missed whatever came since the step.
                if changes.0.is_none() && changes.start(alloc_dir, directory).await {
                    continue;
                }
                tokio::select! {
                    () = changes.next() => tokio::time::sleep(GATHER).await,
                    () = tokio::time::sleep(RECHECK) => {}
                    _ = finished.changed() => {}
                }
            }
            Step::Idle { .. } | Step::End => return Ok(()),
        }
    }
}

/// Wakes when anything in one directory changes. An inotify instance reads as a pipe does.
struct Changes(Option<pipe::Receiver>);

impl Changes {
    async fn start(&mut self, alloc_dir: &Path, directory: PathBuf) -> bool {
        let owned = alloc_dir.to_owned();
        let watch = move || {
            let directory = locate(&owned, &directory).ok()?;
            let instance = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            let events =
                WatchFlags::MODIFY | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            inotify::add_watch(&instance, directory.pinned_path(), events).ok()?;
            pipe::Receiver::from_owned_fd_unchecked(instance).ok()
        };
        self.0 = blocking(alloc_dir, move || Ok(watch())).await.ok().flatten();
        self.0.is_some()
    }

    async fn next(&mut self) {
        // One read takes hundreds of events. Which they are does not matter.
        if let Some(instance) = &mut self.0
            && instance.read(&mut vec![0; 16 << 10]).await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }
}

impl Drop for Changes {
    /// Closing an inotify instance sleeps in the kernel for milliseconds.
    fn drop(&mut self) {
        if let (Some(instance), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn_blocking(move || drop(instance));
        }
    }
}

/// Where to begin among `size` bytes.
pub(super) fn offset(start: Start, size: u64) -> u64 {
    match start {
        Start::AfterBytes(count) => count.min(size),
        Start::BytesBeforeEnd(count) => size.saturating_sub(count),
    }
}

/// A position in an open file.
pub(super) struct Cursor {
    pub file: File,
    /// From the allocation's directory.
    pub name: String,
    pub offset: u64,
}

impl Cursor {
    /// The next chunk, of at most `limit` bytes, or the news that the file has shrunk.
    pub fn read(&mut self, limit: u64) -> io::Result<Option<Output>> {
        let Some(unread) = self.file.metadata()?.len().checked_sub(self.offset) else {
            self.offset = 0;
            return Ok(Some(self.changed(FileChange::Truncated)));
        };
        let mut data = vec![0; unread.min(limit).min(CHUNK_BYTES) as usize];
        let count = self.file.read_at(&mut data, self.offset)?;
        data.truncate(count);
        self.offset += count as u64;
        let (file, end_offset) = (self.name.clone(), self.offset);
        Ok((count > 0).then_some(Output::Chunk { file, end_offset, data: Data(data) }))
    }

    pub fn changed(&self, change: FileChange) -> Output {
        Output::FileChanged { file: self.name.clone(), change }
    }

    pub fn is_deleted(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.nlink() == 0)
    }
}
