//! The plugin's side of a guard: starting it, and ending it. The caller holds
//! the volume, so nobody else writes here meanwhile.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use linux::cgroup::Cgroup;
use linux::files::{if_present, remove_file};
use linux::{Context, Lease, PidFd};
use model::{Properties, Signal};
use rustix::process::{Flock, FlockType, fcntl_getlk};
use serde::{Deserialize, Serialize};
use volume::guard::{CGROUP_KEY, GUARD_ARG, LEASE_KEY};

use super::{Orders, READY};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::item::Item;
use crate::patience::patiently;

/// What a stage or a publish says about the guard.
#[derive(Debug)]
pub struct Terms {
    lease: Option<PathBuf>,
    cgroup: Option<Cgroup>,
}

impl Terms {
    pub fn read(id: Id, context: &Properties) -> Result<Self> {
        let cgroup = context.get(CGROUP_KEY).map(|json| serde_json::from_str(json)).transpose();
        let cgroup =
            cgroup.map_err(|error| Error::invalid(CGROUP_KEY, format!("is bad: {error}")))?;
        let lease = context.get(LEASE_KEY).map(PathBuf::from);
        if let Some(path) = &lease
            && Lease::open(path)?.is_none_or(|lease| lease.check().has_run_out)
        {
            return Err(Error::LeaseRanOut(id));
        }
        Ok(Self { lease, cgroup })
    }
}

/// The directory of one stage's guard.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Post(PathBuf);

impl Post {
    pub fn beside(staging: &Path) -> Self {
        let mut path = staging.as_os_str().to_owned();
        path.push(".guard");
        Self(path.into())
    }

    /// Starts a guard unless there is one. `image` is the open file that the device locks. Only the
    /// call that attached the device has it, so a guard that replaces a killed one can silence the
    /// mount, but cannot free the volume.
    pub fn fill(
        &self,
        item: &Item<'_>,
        device: &Device,
        image: Option<File>,
        terms: &Terms,
    ) -> Result<()> {
        if self.holder()?.is_some() {
            return Ok(());
        }
        fs::create_dir_all(&self.0).context("create", &self.0)?;
        let link = self.lease_path();
        if let Some(lease) = terms.lease.as_ref().filter(|_| !link.is_symlink()) {
            symlink(lease, &link).context("create", &link)?;
        }
        let orders = Orders {
            post: self.clone(),
            manifest: item.manifest_path(),
            device: device.handle.path(),
            label: device.label.to_string(),
            cgroup: terms.cgroup.clone(),
        };
        Ok(start(item.id, &orders, image).context("start a guard at", &self.0)?)
    }

    /// A guard acts on that within moments, unless it has been killed or stopped.
    pub fn has_lease_ended(&self) -> Result<bool> {
        Ok(self.exists() && self.lease()?.is_some_and(|lease| lease.check().has_ended()))
    }

    /// Ends the guard and removes its files. Its device must be gone.
    pub fn close(&self, id: Id) -> Result<()> {
        if !self.exists() {
            return Ok(());
        } else if !patiently(|| self.dismiss())? {
            return Err(Error::Held(id));
        }
        for path in [self.lease_path(), self.lock_path()] {
            remove_file(&path)?;
        }
        Ok(if_present(fs::remove_dir(&self.0).context("remove", &self.0)).map(drop)?)
    }

    /// Most volumes have none, and their staging path need not leave room for one.
    fn exists(&self) -> bool {
        self.0.is_dir()
    }

    /// Returns whether there was no guard left to kill.
    fn dismiss(&self) -> Result<bool> {
        let Some(holder) = self.holder()? else { return Ok(true) };
        let pid = holder.pid.map_or(0, |pid| pid.as_raw_pid().unsigned_abs());
        let guard = PidFd::open(pid).context("find the guard at", &self.0)?;
        // The pid may have changed hands before it was opened.
        if let Some(guard) = guard
            && self.holder()?.is_some_and(|still| still.pid == holder.pid)
        {
            guard.signal(Signal::Kill).context("end the guard at", &self.0)?;
        }
        Ok(false)
    }

    fn holder(&self) -> Result<Option<Flock>> {
        let path = self.lock_path();
        let Some(lock) = if_present(File::open(&path).context("open", &path))? else {
            return Ok(None);
        };
        Ok(fcntl_getlk(lock, &FlockType::ReadLock.into()).context("test the lock on", &path)?)
    }

    pub(super) fn lease(&self) -> linux::Result<Option<Lease>> {
        Lease::open(&self.lease_path())
    }

    pub(super) fn lock_path(&self) -> PathBuf {
        self.0.join("lock")
    }

    fn lease_path(&self) -> PathBuf {
        self.0.join("lease")
    }
}

/// Returns once the guard is at its post.
fn start(id: Id, orders: &Orders, image: Option<File>) -> io::Result<()> {
    let mut guard = Command::new("/proc/self/exe")
        .arg0("tentpeg")
        .args([GUARD_ARG, &id.to_string(), &serde_json::to_string(orders)?])
        .env_clear()
        .current_dir("/")
        .stdin(image.map_or_else(Stdio::null, Stdio::from))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let output = guard.stdout.take();
    thread::Builder::new().name("reaper".to_owned()).spawn(move || guard.wait())?;
    let mut said = String::new();
    output.ok_or(io::ErrorKind::BrokenPipe)?.read_to_string(&mut said)?;
    match said.trim() {
        READY => Ok(()),
        "" => Err(io::Error::other("it exited at once")),
        trouble => Err(io::Error::other(trouble.to_owned())),
    }
}
