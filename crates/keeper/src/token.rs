//! The token, as its keeper holds it.
//!
//! A keeper makes the file under a name of its own, locks it, writes the header and starts to
//! listen, and only then links it into place. So a token is never seen unlocked while its keeper
//! lives. The lock is a POSIX one, which a forked child does not inherit and which an observer can
//! test without taking it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use linux::Context;
use linux::files::path_of;
use model::AttemptId;
use rustix::fs::{FallocateFlags, FlockOperation, fallocate, fcntl_lock, flock};
use rustix::io::Errno;

use crate::crash::{self, Point};
use crate::protocol::Declined;
use crate::record::{Entry, Header};
use crate::run_dir::socket_name;
use crate::sealed::seal;
use crate::{RunDir, wire};

/// Room set aside for all the entries after the header, so that they fit on a full disk.
const ENTRIES_BYTES: u64 = 2048;

pub(crate) struct HeldToken {
    file: File,
    socket_path: PathBuf,
}

impl HeldToken {
    /// Takes the attempt's token, and returns it with the listening socket.
    pub fn claim(
        run_dir: &RunDir,
        attempt: &AttemptId,
        header: &Header,
    ) -> Result<(Self, OwnedFd), Declined> {
        let directory = run_dir.alloc_path(attempt.alloc);
        let draft = directory.join(format!("{}-{}.new", std::process::id(), linux::uptime().0));
        let claimed = Self::link(&directory, &draft, &run_dir.token_path(attempt), header);
        let _ = fs::remove_file(&draft);
        claimed.map_err(|error| match Errno::from_io_error(&error.cause) {
            Some(Errno::EXIST) => Declined::Taken,
            Some(Errno::NOENT) => Declined::NoDirectory,
            _ => Declined::Failed { reason: error.to_string() },
        })
    }

    fn link(
        directory: &Path,
        draft: &Path,
        token: &Path,
        header: &Header,
    ) -> linux::Result<(Self, OwnedFd)> {
        // The agent takes this lock to remove the directory, so it sees either our token or none.
        let opened = File::open(directory).context("open", directory)?;
        flock(&opened, FlockOperation::LockShared).context("lock", directory)?;

        let file = create_locked(draft, header).context("create", draft)?;
        let name = socket_name(file.metadata().context("look at", draft)?.ino());
        let held = Self { file, socket_path: directory.join(&name) };
        let listener = wire::listen(&path_of(&opened).join(name));
        let linked = listener.context("listen on", &held.socket_path).and_then(|listener| {
            crash::reach(Point::Listening);
            fs::hard_link(draft, token).context("create", token).map(|()| listener)
        });
        match linked {
            Ok(listener) => Ok((held, listener)),
            Err(error) => {
                held.release();
                Err(error)
            }
        }
    }

    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        self.file.write_all(&seal(entry)?)
    }

    /// From here on the keeper counts as gone.
    pub fn release(self) {
        drop(self.file);
        let _ = fs::remove_file(self.socket_path);
    }
}

fn create_locked(path: &Path, header: &Header) -> io::Result<File> {
    let header = seal(header)?;
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)?;
    match fallocate(&file, FallocateFlags::KEEP_SIZE, 0, header.len() as u64 + ENTRIES_BYTES) {
        Ok(()) | Err(Errno::OPNOTSUPP) => {}
        Err(errno) => return Err(errno.into()),
    }
    file.write_all(&header)?;
    Ok(file)
}
