//! Notices when entries come and go in directories, which need not exist yet.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, Reader, WatchFlags};
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;

use crate::polled::polled;

pub(super) struct Watch(AsyncFd<OwnedFd>);

impl Watch {
    pub fn new() -> io::Result<Self> {
        polled(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?).map(Self)
    }

    /// Watches `directory`, or else the nearest above it that can be. Call it again after each
    /// change, and before looking.
    pub fn add(&self, directory: &Path) {
        use WatchFlags as On;
        let entries = On::CREATE | On::DELETE | On::MOVE | On::CLOSE_WRITE;
        let flags = entries | On::DELETE_SELF | On::MOVE_SELF | On::ONLYDIR;
        let add = |path: &Path| inotify::add_watch(self.0.get_ref(), path, flags).is_ok();
        let missing: Vec<_> = directory.ancestors().take_while(|path| !add(path)).collect();
        // One of these may have been made just before its parent was watched.
        missing.into_iter().rev().all(add);
    }

    pub async fn changed(&self) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        loop {
            let mut ready = self.0.readable().await?;
            let (mut reader, mut has_changed) = (Reader::new(self.0.get_ref(), &mut buffer), false);
            loop {
                match reader.next() {
                    Ok(_) => has_changed = true,
                    Err(Errno::AGAIN) => break ready.clear_ready(),
                    Err(errno) => return Err(errno.into()),
                }
            }
            if has_changed {
                return Ok(());
            }
        }
    }
}
