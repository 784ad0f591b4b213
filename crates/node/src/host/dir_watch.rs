//! Notices when a task's directory is removed or moved away.

use std::collections::BTreeMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex};

use model::AllocId;
use reconcile::Event;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc::UnboundedSender;

use crate::lock;
use crate::polled::polled;

pub(super) struct DirWatch {
    inotify: AsyncFd<OwnedFd>,
    /// The kernel drops a watch with its directory, and says so.
    watches: Mutex<BTreeMap<i32, AllocId>>,
}

impl DirWatch {
    pub fn start(hints: UnboundedSender<Event>) -> io::Result<Arc<Self>> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let inotify = polled(inotify)?;
        let watch = Arc::new(Self { inotify, watches: Mutex::default() });
        let reader = watch.clone();
        tokio::spawn(async move {
            let forward = |inotify: &OwnedFd| reader.forward(inotify, &hints);
            let error = reader.inotify.async_io(Interest::READABLE, forward).await;
            tracing::debug!(?error, "no longer watching task directories");
        });
        Ok(watch)
    }

    /// Watches an allocation's directory, which holds its tasks'. Watching it again is harmless.
    pub fn add(&self, alloc: AllocId, path: &Path) -> io::Result<()> {
        let flags = WatchFlags::DELETE | WatchFlags::MOVED_FROM | WatchFlags::MOVE_SELF;
        let watch = inotify::add_watch(self.inotify.get_ref(), path, flags | WatchFlags::ONLYDIR)?;
        lock(&self.watches).insert(watch, alloc);
        Ok(())
    }

    /// Returns only with an error, which is `WouldBlock` once all events are read.
    fn forward(&self, inotify: &OwnedFd, hints: &UnboundedSender<Event>) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = Reader::new(inotify, &mut buffer);
        loop {
            let event = reader.next()?;
            let mut watches = lock(&self.watches);
            let changed: Vec<AllocId> = if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                watches.values().copied().collect()
            } else if event.events().contains(ReadFlags::IGNORED) {
                watches.remove(&event.wd()).into_iter().collect()
            } else {
                watches.get(&event.wd()).copied().into_iter().collect()
            };
            for alloc in changed {
                hints.send(Event::Changed(alloc)).map_err(io::Error::other)?;
            }
        }
    }
}
