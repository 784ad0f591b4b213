//! Tells when the plugins in some directories change, with no polling.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;

use super::discovery::entries;
use super::{Address, Plugins, scan};

const COMINGS_AND_GOINGS: WatchFlags =
    WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

/// The directories need not exist, and may come and go: each is watched for from its ancestors.
pub struct Watcher {
    directories: Vec<PathBuf>,
    inotify: AsyncFd<OwnedFd>,
    watches: BTreeMap<i32, Interest>,
    is_stale: bool,
    told: Option<Plugins>,
}

/// Which entries of one directory matter. An ancestor such as `/run` has many that do not.
#[derive(Default)]
struct Interest {
    everything: bool,
    names: BTreeSet<OsString>,
}

impl Watcher {
    /// It must be called in a Tokio runtime.
    pub fn new(directories: Vec<PathBuf>) -> io::Result<Self> {
        #[expect(
            deprecated,
            reason = "its successor is `unsafe` to promise what `OwnedFd` ensures"
        )]
        let inotify = AsyncFd::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)?;
        let directories = directories.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        Ok(Self { directories, inotify, watches: BTreeMap::new(), is_stale: true, told: None })
    }

    /// All the plugins: at once the first time, and then whenever they differ from the last answer.
    /// Dropping the future loses nothing. A socket appears a moment before it takes connections.
    pub async fn next(&mut self) -> io::Result<Plugins> {
        loop {
            if self.is_stale {
                let plugins = self.look()?;
                self.is_stale = false;
                if self.told.as_ref() != Some(&plugins) {
                    return Ok(self.told.insert(plugins).clone());
                }
            }
            let mut readable = self.inotify.readable().await?;
            self.is_stale = drain(self.inotify.get_ref(), &self.watches)?;
            readable.clear_ready();
        }
    }

    /// A scan counts only if all that it read was being watched before it began.
    fn look(&mut self) -> io::Result<Plugins> {
        let mut plugins = scan(&self.directories);
        loop {
            let mut watching = Watching { inotify: self.inotify.get_ref(), set: BTreeMap::new() };
            for directory in &self.directories {
                watching.way_to(directory, MAX_LINKS)?;
                watching.contents(directory)?;
                for inner in entries(directory).filter(|entry| entry.is_dir()) {
                    watching.contents(&inner)?;
                }
            }
            for found in plugins.values() {
                if let Ok(Address::Unix(socket)) = &found.address {
                    watching.way_to(socket, MAX_LINKS)?;
                }
            }
            for old in self.watches.keys().filter(|old| !watching.set.contains_key(old)) {
                // It fails if the watch went with its directory.
                let _ = inotify::remove_watch(watching.inotify, *old);
            }
            self.watches = watching.set;
            let before = std::mem::replace(&mut plugins, scan(&self.directories));
            if before == plugins {
                return Ok(plugins);
            }
        }
    }
}

/// Reads all the events there are, and says whether any matters.
fn drain(inotify: &OwnedFd, watches: &BTreeMap<i32, Interest>) -> io::Result<bool> {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut reader = inotify::Reader::new(inotify, &mut buffer);
    let mut matters = false;
    loop {
        let event = match reader.next() {
            Err(Errno::AGAIN) => return Ok(matters),
            event => event?,
        };
        let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
        matters |= event.events().contains(ReadFlags::QUEUE_OVERFLOW)
            || watches.get(&event.wd()).is_some_and(|interest| {
                interest.everything || name.is_none_or(|name| interest.names.contains(name))
            });
    }
}

struct Watching<'a> {
    inotify: &'a OwnedFd,
    set: BTreeMap<i32, Interest>,
}

impl Watching<'_> {
    /// Watches for each step of `path` to appear or go, from the top down, so that none slips by.
    fn way_to(&mut self, path: &Path, links_left: usize) -> io::Result<()> {
        let mut reached = PathBuf::new();
        for step in path {
            if let Some(interest) = self.add(&reached, COMINGS_AND_GOINGS)? {
                interest.names.insert(step.to_owned());
            }
            if let Ok(target) = reached.join(step).read_link()
                && links_left > 0
            {
                // What follows the link is watched on the way on from it.
                let rest = path.strip_prefix(reached.join(step)).unwrap_or(Path::new(""));
                return self.way_to(&reached.join(target).join(rest), links_left - 1);
            }
            reached.push(step);
        }
        Ok(())
    }

    fn contents(&mut self, directory: &Path) -> io::Result<()> {
        let changes = COMINGS_AND_GOINGS | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        if let Some(interest) = self.add(directory, changes)? {
            interest.everything = true;
        }
        for link in entries(directory).filter(|entry| entry.is_symlink()) {
            self.way_to(&link, MAX_LINKS)?;
        }
        Ok(())
    }

    fn add(&mut self, directory: &Path, flags: WatchFlags) -> io::Result<Option<&mut Interest>> {
        let flags = flags | WatchFlags::ONLYDIR | WatchFlags::MASK_ADD;
        match inotify::add_watch(self.inotify, directory, flags) {
            Ok(watch) => Ok(Some(self.set.entry(watch).or_default())),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP) => Ok(None),
            Err(errno) => {
                let cause = errno.into();
                Err(linux::Error { action: "watch", path: directory.to_owned(), cause }.into())
            }
        }
    }
}
