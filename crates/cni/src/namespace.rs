//! A network namespace that a mount keeps alive, with no process in it.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{panic, thread};

use linux::files::{path_of, remove_file};
use linux::process::unshare;
use linux::{Context, Result, mount};
use rustix::thread::UnshareFlags;

use crate::links;

/// Makes one with loopback up, and returns its inode's number.
pub(crate) fn create(pin: &Path) -> Result<u64> {
    thread::scope(|scope| {
        let maker = thread::Builder::new().name("namespace".into()).spawn_scoped(scope, || {
            unshare(UnshareFlags::NEWNET).context("make a network namespace for", pin)?;
            links::raise_loopback()?;
            bind(Path::new("/proc/thread-self/ns/net"), pin)
        });
        let maker = maker.context("start a thread for", pin)?;
        maker.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })?;
    Ok(fs::metadata(pin).context("look at", pin)?.ino())
}

/// Pins the namespace `inode` again, if one of `pids` is in it. The kernel reuses these numbers, so
/// `pids` must hold no stranger.
pub(crate) fn recover(pin: &Path, inode: u64, pids: &[u32]) -> Result<bool> {
    let mut namespaces =
        pids.iter().filter_map(|pid| File::open(format!("/proc/{pid}/ns/net")).ok());
    match namespaces.find(|file| file.metadata().is_ok_and(|it| it.ino() == inode)) {
        Some(namespace) => bind(&path_of(&namespace), pin).map(|()| true),
        None => Ok(false),
    }
}

/// Removing the file also takes away the mount's copies in other mount namespaces.
pub(crate) fn remove(pin: &Path) -> Result<()> {
    mount::detach(pin)?;
    remove_file(pin)
}

fn bind(namespace: &Path, pin: &Path) -> Result<()> {
    File::create(pin).context("create", pin)?;
    mount::bind(namespace, pin)
}
