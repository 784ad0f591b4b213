//! Ends the freeze of a `local` volume, since a process that waits on one can neither shut down nor
//! be killed. Any other plugin's freeze is not Tentpeg's to end.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use linux::Context;
use model::{AllocId, PluginId};

use super::Storage;
use crate::lock;

/// A thaw waits for a freeze that is still writing, and a kill must not wait with it.
const PATIENCE: Duration = Duration::from_secs(1);

/// The targets whose thaw has yet to return. Each holds a thread, so one is enough.
pub(super) type Thawing = Arc<Mutex<BTreeSet<PathBuf>>>;

impl Storage {
    /// A thaw that takes long is left to finish by itself.
    pub fn thaw(&self, alloc: AllocId) -> linux::Result<()> {
        let marks = self.marks.of_alloc(alloc)?.into_iter();
        let ours = marks.filter(|mark| mark.handle.plugin.as_str() == PluginId::LOCAL);
        ours.map(|mark| self.thaw_target(self.marks.place(&mark.handle, &mark.of)))
            .fold(Ok(()), Result::and)
    }

    fn thaw_target(&self, target: PathBuf) -> linux::Result<()> {
        if !lock(&self.thawing).insert(target.clone()) {
            return Ok(());
        }
        let (thawing, own, (tell, answer)) =
            (self.thawing.clone(), target.clone(), mpsc::channel());
        let started = thread::Builder::new().name("thaw".into()).spawn(move || {
            let thawed = thaw(own.clone());
            lock(&thawing).remove(&own);
            let _ = tell.send(thawed);
        });
        if started.is_err() {
            lock(&self.thawing).remove(&target);
        }
        started.context("start a thread to thaw", &target)?;
        answer.recv_timeout(PATIENCE).unwrap_or(Ok(()))
    }
}

fn thaw(target: PathBuf) -> linux::Result<()> {
    linux::apart(move || match linux::mount::is_mount_point(&target)? && target.is_dir() {
        true => linux::thaw_file_system(&target),
        false => Ok(()),
    })
}
