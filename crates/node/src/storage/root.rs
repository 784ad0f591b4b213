//! The directory that every volume is mounted under. As root it is a shared mount of its own, so
//! that a task's namespace can drop all of it at once.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Mutex;

use linux::files::{if_present, names_in, remove_file};
use linux::{Context, mount};

use super::{Error, marks};
use crate::files::make_directory;
use crate::layout::{Layout, STAGING};
use crate::lock;

/// A plugin that runs as any user passes through, to its socket.
const PASSABLE: u32 = 0o711;

pub(super) struct Root {
    layout: Layout,
    /// By this agent. An earlier one may have died between the bind and the sharing.
    is_shared: Mutex<bool>,
}

impl Root {
    pub fn new(layout: Layout) -> Self {
        Self { layout, is_shared: Mutex::new(false) }
    }

    /// An operator may undo it at any time, so this is also done before each stage.
    pub fn prepare(&self) -> linux::Result<()> {
        let (root, mut is_shared) = (&self.layout.mount_root, lock(&self.is_shared));
        make_directory(&self.layout.sockets(), PASSABLE)?;
        self.parent_of_all().into_iter().chain([&**root]).try_for_each(make_passable)?;
        if linux::is_root() && !(*is_shared && mount::is_mount_point(root)?) {
            mount::make_shared(root)?;
            *is_shared = true;
        }
        Ok(())
    }

    /// Fails, and names what is there, unless it holds only empty directories.
    pub fn remove(&self) -> Result<(), Error> {
        let layout = &self.layout;
        remove_file(&layout.local_socket())?;
        for volume in names_in(&layout.volumes())?.iter().map(|name| layout.volumes().join(name)) {
            marks::drop_draft(&volume)?;
            remove_empty(&volume.join(STAGING))?;
            remove_empty(&volume)?;
        }
        let of_volumes = [layout.volumes(), layout.claims(), layout.sockets(), layout.strays()];
        for directory in of_volumes.into_iter().chain([layout.leases()]) {
            remove_empty(&directory)?;
        }
        refuse_entries(&layout.mount_root)?;
        if linux::is_root() && mount::is_mount_point(&layout.mount_root)? {
            mount::unmount(&layout.mount_root)?;
        }
        remove_empty(&layout.mount_root)?;
        if let Some(shared) = self.parent_of_all() {
            // It stays for as long as another agent uses it.
            let _ = fs::remove_dir(shared);
        }
        Ok(())
    }

    /// The directory that holds every agent's root, unless this one is in `data_dir`.
    fn parent_of_all(&self) -> Option<&Path> {
        self.layout.mount_root.parent().filter(|it| it.ends_with("tentpeg-mounts"))
    }
}

/// Whatever the umask was when it was made.
fn make_passable(directory: &Path) -> linux::Result<()> {
    let mode = fs::metadata(directory).context("look at", directory)?.permissions().mode();
    if mode & PASSABLE == PASSABLE {
        return Ok(());
    }
    fs::set_permissions(directory, Permissions::from_mode(mode | PASSABLE))
        .context("open up", directory)
}

fn remove_empty(directory: &Path) -> Result<(), Error> {
    if mount::is_mount_point(directory)? {
        return Err(Error::StillMounted { path: directory.to_owned() });
    }
    refuse_entries(directory)?;
    Ok(if_present(fs::remove_dir(directory).context("remove", directory)).map(drop)?)
}

fn refuse_entries(directory: &Path) -> Result<(), Error> {
    let entry = names_in(directory)?.pop();
    entry.map_or(Ok(()), |name| Err(Error::Left { path: directory.join(name) }))
}
