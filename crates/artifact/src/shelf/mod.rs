//! Where one artifact waits between its fetch and its task, and the marks of how far it has come.
//!
//! | Entry | Means |
//! |---|---|
//! | `fetching/ID/` | A fetcher's own. It is thrown away unless that fetcher said that it is whole. |
//! | `whole` | What is still to be moved to the task. It was inspected and synced before it got this name. |
//! | `delivered` | Nothing more is to be done. If it is not empty, that holds only for the boot that it names. |
//!
//! Each method starts from paths and leaves no descriptor open, so it can run [`linux::apart`].

mod deliver;
mod inspect;

use std::ffi::{CStr, CString};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::path::{Path, PathBuf};

use linux::files::if_present;
use linux::{Context, Credentials, Result, durable};
use model::BootId;
use rustix::fs::{Dir, Mode, OFlags, ResolveFlags};

use crate::order::RESULT;

const FETCHING: &str = "fetching";
const WHOLE: &str = "whole";
const DELIVERED: &str = "delivered";

/// A user id and a group id.
type Owner = (u32, u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stock {
    Absent,
    Whole,
    Delivered,
}

/// Its path is in a directory that only the agent can enter, on the task's file system.
#[derive(Debug, Clone)]
pub struct Shelf {
    pub path: PathBuf,
    pub boot: BootId,
}

impl Shelf {
    pub fn stock(&self) -> Result<Stock> {
        let (mark, whole) = (self.path.join(DELIVERED), self.path.join(WHOLE));
        Ok(match if_present(fs::read_to_string(&mark).context("read", &mark))? {
            Some(boot) if boot.is_empty() || boot == self.boot.to_string() => Stock::Delivered,
            Some(_) => Stock::Absent,
            None if whole.try_exists().context("look for", &whole)? => Stock::Whole,
            None => Stock::Absent,
        })
    }

    /// Returns a new directory for a fetcher. That of a dead agent may not be quite gone yet.
    pub fn clear(&self, user: Option<&Credentials>) -> Result<PathBuf> {
        self.remove(WHOLE)?;
        self.remove(DELIVERED)?;
        self.discard()?;
        let directory = self.path.join(FETCHING).join(uuid::Uuid::new_v4().to_string());
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
        made.context("create", &directory)?;
        if let Some(user) = user {
            chown(&directory, Some(user.uid), Some(user.gid)).context("give away", &directory)?;
        }
        Ok(directory)
    }

    /// Removes what fetchers have left.
    pub fn discard(&self) -> Result<()> {
        self.remove(FETCHING)
    }

    /// Takes in what a fetcher made in `directory`, and makes it `owner`'s.
    pub fn accept(&self, directory: &Path, owner: Option<Owner>) -> Result<()> {
        let (result, whole) = (directory.join(RESULT), self.path.join(WHOLE));
        let handle = File::open(directory).context("open", directory)?;
        inspect::take_over(&handle.try_clone().context("open", directory)?.into(), owner)
            .context("accept", &result)?;
        rustix::fs::syncfs(&handle).context("sync", &result)?;
        fs::rename(&result, &whole).context("move", &result)?;
        self.discard()
    }

    /// Moves the artifact into `directory`, over what has the same names. A single file takes `name`,
    /// if there is one. After a crash it goes on with what is left.
    pub fn deliver(&self, directory: impl AsFd, name: Option<&str>) -> Result<()> {
        let (whole, mark) = (self.path.join(WHOLE), self.path.join(DELIVERED));
        let source = OwnedFd::from(File::open(&whole).context("open", &whole)?);
        let deliver = || -> io::Result<_> {
            let target = enter(&directory, c".")?;
            let is_in_memory = deliver::is_in_memory(&target)?;
            let name = name.map(CString::new).transpose()?;
            deliver::merge(&source, &target, name.as_deref())?;
            Ok(is_in_memory)
        };
        let is_in_memory = deliver().context("deliver", &whole)?;
        let boot = if is_in_memory { self.boot.to_string() } else { String::new() };
        durable::replace(&mark, &mark.with_extension("new"), boot.as_bytes())?;
        self.remove(WHOLE)
    }

    fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        linux::remove_tree(&path).map_err(io::Error::other).context("clear", &path)
    }
}

/// Opens a directory that is no symlink and no mount.
fn enter(parent: impl AsFd, name: &CStr) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    rustix::fs::openat2(parent, name, flags, Mode::empty(), resolve)
}

fn names(directory: &OwnedFd) -> rustix::io::Result<Vec<CString>> {
    let names = Dir::read_from(directory)?.map(|entry| Ok(entry?.file_name().to_owned()));
    names
        .filter(|name| !matches!(name, Ok(name) if [c".", c".."].contains(&name.as_c_str())))
        .collect()
}
