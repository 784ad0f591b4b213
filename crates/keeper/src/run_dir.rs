//! The run directory, as the agent uses it.
//!
//! ```text
//! attempts/ALLOC/ATTEMPT      the token: a keeper's locked record, or a symlink if it is settled
//! attempts/ALLOC/INODE.sock   that keeper's socket, named after the token's inode to be short
//! attempts/ALLOC.removing/    an allocation's directory on its way out
//! ```

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use linux::cgroup::Removal;
use linux::files::{if_present, names_in, path_of, remove_file};
use linux::{Context, Result};
use model::{AllocId, AttemptId};
use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::io::Errno;
use rustix::process::{FlockType, fcntl_getlk};
use serde::{Deserialize, Serialize};

use crate::{Connection, Damage, Record, wire};

/// Where a settled token points. A symlink is made whole in one step, and needs no free block.
const SETTLED: &str = "settled-v1";

const REMOVING: &str = ".removing";

/// What an attempt's token says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Token {
    /// No keeper has claimed it *yet*.
    Absent,
    /// Nothing ran, or ever will.
    Settled,
    /// Its keeper is at work.
    Alive(Result<Record, Damage>),
    /// Its keeper has finished or died, so the record is final. With no outcome, it died.
    Gone(Result<Record, Damage>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Settlement {
    /// Nothing ran, or ever will.
    Settled,
    /// A keeper came first: observe it.
    Taken,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunDir {
    path: PathBuf,
}

impl RunDir {
    /// `path` is absolute, and of any length. This does no I/O.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes an allocation's directory, and any missing parent. No keeper starts without it.
    pub fn create_alloc(&self, alloc: AllocId) -> Result<()> {
        let path = self.alloc_path(alloc);
        DirBuilder::new().recursive(true).mode(0o700).create(&path).context("create", &path)
    }

    /// Every allocation that has a directory, half-removed ones too.
    pub fn allocs(&self) -> Result<BTreeSet<AllocId>> {
        let names = names_in(&self.path.join("attempts"))?;
        Ok(names.iter().filter_map(|name| name.trim_end_matches(REMOVING).parse().ok()).collect())
    }

    /// Every attempt that has a token.
    pub fn attempts(&self) -> Result<BTreeSet<AttemptId>> {
        let mut attempts = BTreeSet::new();
        for alloc in self.allocs()? {
            attempts.extend(self.attempts_of(alloc)?);
        }
        Ok(attempts)
    }

    pub fn attempts_of(&self, alloc: AllocId) -> Result<BTreeSet<AttemptId>> {
        let names = names_in(&self.alloc_path(alloc))?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Ends the doubt over a launch that may still be on its way, by taking its token first.
    /// It is an error if the allocation has no directory, as that proves nothing about the past.
    pub fn settle(&self, attempt: &AttemptId) -> Result<Settlement> {
        let path = self.token_path(attempt);
        match symlink(SETTLED, &path).context("create", &path) {
            Err(error) if error.is(Errno::EXIST) => match self.observe(attempt)? {
                Token::Settled => Ok(Settlement::Settled),
                _ => Ok(Settlement::Taken),
            },
            result => result.map(|()| Settlement::Settled),
        }
    }

    pub fn observe(&self, attempt: &AttemptId) -> Result<Token> {
        let path = self.token_path(attempt);
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let mut file = match rustix::fs::open(&path, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(Token::Absent),
            Err(Errno::LOOP) => {
                let settled = fs::read_link(&path).context("read", &path)? == Path::new(SETTLED);
                return Ok(if settled {
                    Token::Settled
                } else {
                    Token::Gone(Err(Damage::Content))
                });
            }
            result => File::from(result.context("open", &path)?),
        };
        // The lock comes first: what is read after the keeper is seen to be gone is final.
        let holder = fcntl_getlk(&file, &FlockType::ReadLock.into());
        let alive = holder.context("test the lock on", &path)?.is_some();
        let mut journal = Vec::new();
        file.read_to_end(&mut journal).context("read", &path)?;
        let record = Record::parse(&journal);
        Ok(if alive { Token::Alive(record) } else { Token::Gone(record) })
    }

    /// Connects without blocking. `None` means that the attempt has no live keeper; one that is
    /// alive has been listening since before its token appeared.
    pub fn connect(&self, attempt: &AttemptId) -> Result<Option<Connection>> {
        let (directory, token) = (self.alloc_path(attempt.alloc), self.token_path(attempt));
        let connect = || -> io::Result<_> {
            let name = socket_name(fs::symlink_metadata(&token)?.ino());
            let directory = File::open(&directory)?;
            wire::connect(&path_of(&directory).join(name))
        };
        match connect() {
            Ok(socket) => Ok(Some(Connection::new(socket))),
            Err(cause) => match self.observe(attempt)? {
                Token::Alive(_) => Err(cause).context("connect to the keeper of", &token),
                _ => Ok(None),
            },
        }
    }

    /// Removes the token of a keeper that is gone, and any socket that it left. A settled token
    /// stays, since the launch that it bars may still be on its way.
    pub fn forget(&self, attempt: &AttemptId) -> Result<()> {
        if !matches!(self.observe(attempt)?, Token::Gone(_)) {
            return Ok(());
        }
        let token = self.token_path(attempt);
        let inode = fs::symlink_metadata(&token).context("look at", &token)?.ino();
        remove_file(&token.with_file_name(socket_name(inode)))?;
        remove_file(&token)
    }

    /// Removes an allocation's directory, after which none of its launches can start. It is `Busy`,
    /// and nothing is removed, while one of its keepers is alive or is making its token.
    pub fn remove_alloc(&self, alloc: AllocId) -> Result<Removal> {
        let path = self.alloc_path(alloc);
        let doomed = path.with_file_name(format!("{alloc}{REMOVING}"));
        remove_flat(&doomed)?;
        let Some(directory) = if_present(File::open(&path).context("open", &path))? else {
            return Ok(Removal::Removed);
        };
        match flock(&directory, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => return Ok(Removal::Busy),
            result => result.context("lock", &path)?,
        }
        for attempt in self.attempts_of(alloc)? {
            if matches!(self.observe(&attempt)?, Token::Alive(_)) {
                return Ok(Removal::Busy);
            }
        }
        // Emptied in place, it would for a moment let a late keeper take a token that was settled.
        fs::rename(&path, &doomed).context("rename", &path)?;
        remove_flat(&doomed).map(|()| Removal::Removed)
    }

    pub fn alloc_path(&self, alloc: AllocId) -> PathBuf {
        self.path.join("attempts").join(alloc.to_string())
    }

    pub(crate) fn token_path(&self, attempt: &AttemptId) -> PathBuf {
        self.alloc_path(attempt.alloc).join(attempt.to_string())
    }
}

pub(crate) fn socket_name(token_inode: u64) -> String {
    format!("{token_inode}.sock")
}

fn remove_flat(directory: &Path) -> Result<()> {
    names_in(directory)?.iter().try_for_each(|name| remove_file(&directory.join(name)))?;
    if_present(fs::remove_dir(directory).context("remove", directory)).map(drop)
}
