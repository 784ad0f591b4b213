//! Copying a volume as it was at one instant.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use linux::files::{if_present, remove_file};
use linux::{Context, Freeze, Thawed};
use rustix::fs::{SeekFrom, ioctl_ficlone, seek};
use rustix::io::Errno;

use crate::device::Device;
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::item::{Item, Use};
use crate::manifest::{Layout, Manifest};
use crate::patience::patiently;
use crate::plugin::Plugin;
use crate::{pause, programs};

/// How much is copied between two looks at whether to go on.
const CHUNK_BYTES: u64 = 16 << 20;

/// Tells a call that its caller has gone. Only a freeze ends for that: other work runs on, so that a
/// copy that outlasts its caller's deadline is there when the call is repeated.
pub struct Cancellation {
    /// When the caller will go, if it has said.
    due_at: Option<Instant>,
    state: Mutex<Cancelled>,
}

#[derive(Default)]
struct Cancelled {
    has_happened: bool,
    thaw: Option<Box<dyn FnOnce() + Send>>,
}

impl Cancellation {
    pub fn due_in(timeout: Option<Duration>) -> Self {
        let due_at = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self { due_at, state: Mutex::default() }
    }

    /// A freeze has to fail while its caller still listens, since a call that times out is repeated.
    fn shorten(&self, limit: Duration) -> Duration {
        self.due_at.map_or(limit, |at| limit.min(at.saturating_duration_since(Instant::now()) / 2))
    }

    pub fn cancel(&self) {
        let mut state = self.state();
        state.has_happened = true;
        if let Some(thaw) = state.thaw.take() {
            thaw();
        }
    }

    fn watch(&self, freeze: &Freeze) {
        self.state().thaw = Some(Box::new(freeze.interrupter()));
    }

    fn has_happened(&self) -> bool {
        self.state().has_happened
    }

    fn state(&self) -> MutexGuard<'_, Cancelled> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Plugin {
    /// Copies `source`, which the caller holds, into `data`, which is that of `target`.
    pub(super) fn copy(
        &self,
        source: &Item<'_>,
        original: &Manifest,
        target: Item<'_>,
        data: &File,
        cancellation: &Cancellation,
    ) -> Result<()> {
        let refuse = |reason: String| Err(Error::CannotCopy { id: source.id, reason });
        let writer = original.attachments.iter().find(|(_, it)| !it.is_read_only).map(|it| it.0);
        if original.layout == Layout::Directory {
            if writer.is_some() {
                return refuse("it is in use, since a plain directory cannot be frozen".to_owned());
            }
            return programs::copy_directory(&source.directory(), &target.directory(), data);
        }
        if let Some(node) = writer.filter(|node| **node != self.node_id) {
            return refuse(format!(
                "it is attached to node {node:?}. Only that node can freeze it"
            ));
        }
        let copy = |image: &File, go_on: &dyn Fn() -> bool| {
            pause::at("copying");
            Ok(copy_image(image, data, go_on).context("copy", source.image())?)
        };
        match self.devices(source.id)?.iter().find(|device| !device.label.is_read_only) {
            None => copy(&source.lock(original.layout, Use::Read)?, &|| true),
            Some(device) if device.label.is_block => {
                refuse("it is in use as a block device, which cannot be frozen".to_owned())
            }
            Some(device) if device.is_stale(Some(original)) => Err(Error::Held(source.id)),
            Some(device) => {
                let (image, note) =
                    (source.open(original.layout, Use::Read)?, source.freeze_note());
                fs::write(&note, &self.node_id).context("write", &note)?;
                self.frozen(source, device, cancellation, |go_on| copy(&image, go_on))
            }
        }
    }

    /// Runs `copy`, and succeeds only if the file system was frozen all the while.
    fn frozen(
        &self,
        source: &Item<'_>,
        device: &Device,
        cancellation: &Cancellation,
        copy: impl FnOnce(&dyn Fn() -> bool) -> Result<()>,
    ) -> Result<()> {
        let begin = || {
            let root = device.root()?.ok_or(Error::Held(source.id))?;
            // What is written now need not be written while the writers wait.
            let _ = File::open(&root).map(rustix::fs::syncfs);
            let limit = cancellation.shorten(self.freeze_limit);
            Ok((Freeze::begin(&root, limit)?, limit))
        };
        let (freeze, limit) =
            begin().inspect_err(|_: &Error| drop(remove_file(&source.freeze_note())))?;
        cancellation.watch(&freeze);
        let (began, written) = (Instant::now(), device.handle.sectors_written()?);
        let is_late = || began.elapsed() >= limit;
        let copied = copy(&|| !cancellation.has_happened() && !is_late());
        // This also catches a thaw that a second freeze has covered up.
        let is_unchanged = device.handle.sectors_written()? == written;
        let thawed = freeze.end()?;
        remove_file(&source.freeze_note())?;
        let reason = if cancellation.has_happened() {
            "the call was cancelled".to_owned()
        } else if thawed == Thawed::AtDeadline || is_late() {
            format!("a file system is kept frozen for at most {limit:.0?}")
        } else if thawed == Thawed::ByAnother || !is_unchanged {
            "the file system was thawed meanwhile".to_owned()
        } else {
            return copied;
        };
        Err(Error::Spoiled { id: source.id, reason })
    }

    /// Ends a freeze whose holder and guard have both died. The caller has the item's lock.
    pub fn thaw_leftover(&self, item: Item<'_>) -> Result<()> {
        let note = item.freeze_note();
        let Some(node) = if_present(fs::read(&note).context("read", &note))? else { return Ok(()) };
        if node == self.node_id.as_bytes() || !item.disk.config.is_shared {
            self.devices(item.id)?.iter().try_for_each(Device::thaw)?;
            remove_file(&note)?;
        }
        Ok(())
    }

    /// What a plugin does for each disk as it starts.
    pub fn thaw_leftovers(&self, disk: &Disk) -> Result<()> {
        for item in disk.open()?.items()?.iter().filter(|item| item.freeze_note().exists()) {
            // The plugin before this one may not be quite dead.
            let thawed = patiently(|| match self.hold(item.id) {
                Err(Error::Busy(_)) => Ok(false),
                held => held.map(|_| true),
            });
            if let Err(error) = thawed {
                tracing::warn!(volume = %item.id, %error, "a volume may be frozen");
            }
        }
        Ok(())
    }
}

/// Shares the blocks if the file system can, and otherwise copies all but the holes.
fn copy_image(mut from: &File, mut to: &File, go_on: &dyn Fn() -> bool) -> io::Result<()> {
    if ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    to.set_len(from.metadata()?.len())?;
    // Reading ahead would fill the cache with holes, which then count as data.
    let _ = rustix::fs::fadvise(from, 0, None, rustix::fs::Advice::Random);
    let mut position = 0;
    while go_on() {
        let start = match seek(from, SeekFrom::Data(position)) {
            Err(Errno::NXIO) => return Ok(()),
            start => start?,
        };
        let length = CHUNK_BYTES.min(seek(from, SeekFrom::Hole(start))? - start);
        from.seek(io::SeekFrom::Start(start))?;
        to.seek(io::SeekFrom::Start(start))?;
        if io::copy(&mut from.take(length), &mut to)? != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        position = start + length;
    }
    Err(io::ErrorKind::Interrupted.into())
}
