//! Running a helper that reads what strangers wrote: as an unprivileged user, with a root that holds
//! only what it is shown, and with no process of its own left behind.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Gid, Mode, Uid};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags as Flags, mount_change};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions, WaitStatus};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use super::fork::{Reaper, die_with_parent, leave_children_to};
use super::{Forked, Forker, unshare};
use crate::files::if_present;
use crate::mount::{PLACE, Tree};
use crate::{Context, Credentials, Result};

/// A path of the host that is shown under its own name, if it exists.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Opening {
    pub path: PathBuf,
    pub is_writable: bool,
}

pub struct Jail<'a> {
    /// Shown, writable, as [`Self::WORK`], which becomes the current directory.
    pub work: &'a Path,
    pub openings: &'a [Opening],
    pub user: &'a Credentials,
}

pub enum Turned {
    Warden(Inmate),
    Inmate,
}

pub struct Inmate(Pid);

impl Inmate {
    /// With root, the child is the init of a pid namespace, so all that it starts ends with it.
    /// Without, it has only a process group of its own.
    pub fn fork() -> Result<Turned> {
        let forker = Forker::new()?;
        leave_children_to(Reaper::Parent);
        if crate::is_root() {
            unshare(UnshareFlags::NEWPID).context("make a pid namespace for", SELF)?;
        }
        match forker.fork().context("fork", SELF)? {
            Forked::Parent(child) => Ok(Turned::Warden(Self(child))),
            Forked::Child => {
                process::setsid().and_then(|_| die_with_parent()).context("set apart", SELF)?;
                Ok(Turned::Inmate)
            }
        }
    }

    /// Waits for its end, and brings that about once `line` is readable or closed.
    pub fn watch(self, line: BorrowedFd<'_>) -> io::Result<WaitStatus> {
        let handle = process::pidfd_open(self.0, PidfdFlags::empty())?;
        let mut either =
            [line, handle.as_fd()].map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut either, None))?;
        // Until it is reaped, its number names no other process or group. Either may be gone already.
        let _ = process::kill_process(self.0, Signal::KILL);
        let _ = process::kill_process_group(self.0, Signal::KILL);
        let reaped =
            rustix::io::retry_on_intr(|| process::waitpid(Some(self.0), WaitOptions::empty()))?;
        Ok(reaped.ok_or(Errno::CHILD)?.1)
    }
}

const SELF: &str = "/proc/self";

impl Jail<'_> {
    pub const WORK: &'static str = "/.work";

    /// For an inmate that is root, and has one thread.
    pub fn enter(&self) -> Result<()> {
        unshare(UnshareFlags::NEWNS).context("make a mount namespace for", SELF)?;
        mount_change("/", Flags::DOWNSTREAM | Flags::REC)
            .context("part from the mounts under", "/")?;
        process::umask(Mode::WGRP | Mode::WOTH);
        let mut views = vec![View::of(self.work, Path::new(Self::WORK), true)?];
        for Opening { path, is_writable } in self.openings {
            views.extend(if_present(View::of(path, path, *is_writable))?);
        }
        views.sort_by(|one, other| one.place.cmp(&other.place));

        let attach = |under: File| Tree::tmpfs()?.attach(under.as_fd()).map_err(io::Error::from);
        let root = File::open(self.work).and_then(attach).context("mount on", self.work)?;
        process::fchdir(root).and_then(|()| process::chroot(".")).context("enter", self.work)?;
        rustix::fs::chmod("/", Mode::from_raw_mode(0o755)).context("open up", "/")?;
        views.into_iter().try_for_each(View::show)?;
        process::chdir(Self::WORK).context("enter", Self::WORK)?;
        self.give_up_root().context("change the user of", SELF)
    }

    fn give_up_root(&self) -> Result<(), Errno> {
        let (uid, gid) = (Uid::from_raw(self.user.uid), Gid::from_raw(self.user.gid));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
        // A service manager's secure bits can let capabilities outlast the change.
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        thread::set_capabilities(None, sets)?;
        thread::set_no_new_privs(true)?;
        // A change of credentials clears the request.
        die_with_parent()
    }
}

struct View {
    place: PathBuf,
    content: Content,
}

enum Content {
    Directory(Tree),
    File(Tree),
    /// Such as `/lib`, where that leads into `/usr`.
    Symlink(PathBuf),
}

impl View {
    fn of(source: &Path, place: &Path, is_writable: bool) -> Result<Self> {
        let take = || -> io::Result<_> {
            let into_usr =
                |to: &PathBuf| source.parent() == Some("/".as_ref()) && to.starts_with("usr");
            if let Some(target) = source.read_link().ok().filter(into_usr) {
                return Ok(Content::Symlink(target));
            }
            let handle = File::from(rustix::fs::open(source, PLACE, Mode::empty())?);
            let tree = Tree::copy(handle.as_fd(), !is_writable)?;
            Ok(if handle.metadata()?.is_dir() {
                Content::Directory(tree)
            } else {
                Content::File(tree)
            })
        };
        Ok(Self { place: place.to_owned(), content: take().context("show", source)? })
    }

    fn show(self) -> Result<()> {
        let place = &self.place;
        let show = || -> io::Result<()> {
            fs::create_dir_all(place.parent().unwrap_or(place))?;
            let tree = match self.content {
                Content::Symlink(_) if place.is_symlink() => return Ok(()),
                Content::Symlink(target) => return symlink(target, place),
                Content::Directory(tree) => fs::create_dir_all(place).map(|()| tree)?,
                Content::File(tree) if place.exists() => tree,
                Content::File(tree) => File::create(place).map(|_| tree)?,
            };
            tree.attach(rustix::fs::open(place, PLACE, Mode::empty())?.as_fd())?;
            Ok(())
        };
        show().context("show", place)
    }
}
