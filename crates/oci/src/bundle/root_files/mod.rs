//! The files of an image, read from its layers before anything is mounted.

mod accounts;
mod copy;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use linux::Context;
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use crate::layer::stack::Stack;
pub use accounts::Identity;

const MAX_FILE_BYTES: u64 = 4 << 20;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the image's /etc/passwd has no user {0:?}")]
    NoSuchUser(String),
    #[error("the image's /etc/group has no group {0:?}")]
    NoSuchGroup(String),
    #[error("the id {0} is not between 0 and {max}", max = accounts::MAX_ID)]
    IdOutOfRange(String),
    #[error("the image's {0:?} is not a regular file")]
    NotAFile(PathBuf),
    #[error("the image's {0:?} has more than {MAX_FILE_BYTES} bytes")]
    TooLarge(PathBuf),
    #[error("the image's {0:?} has directories more than {max} deep", max = copy::MAX_DEPTH)]
    TooDeep(PathBuf),
    #[error(transparent)]
    Io(#[from] linux::Error),
}

impl Error {
    /// Whether the same image could succeed another time.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Io(error) if !error.is(Errno::LOOP))
    }
}

/// Paths are the container's, and symlinks lead where they would in it.
pub struct RootFiles<'a> {
    stack: Stack<'a>,
}

impl<'a> RootFiles<'a> {
    /// The lowest layer is first.
    pub fn new(layers: &'a [PathBuf]) -> Self {
        Self { stack: Stack::new(layers) }
    }

    /// The whole of a small regular file, if there is anything at `path`.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(node) = self.stack.follow(path)? else { return Ok(None) };
        // Opening a FIFO would hang, and a device would be the host's.
        if node.kind != FileType::RegularFile {
            return Err(Error::NotAFile(path.to_owned()));
        }
        let file = File::from(self.stack.open(&node, OFlags::RDONLY)?);
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).context("read the image's", path)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::TooLarge(path.to_owned()));
        }
        Ok(Some(bytes))
    }

    pub fn is_directory(&self, path: &Path) -> Result<bool> {
        Ok(self.stack.follow(path)?.is_some_and(|node| node.is_directory()))
    }

    /// Resolves `USER` or `USER:GROUP`, each a name or a number, as Docker does. Empty means root.
    pub fn user(&self, spec: &str) -> Result<Identity> {
        accounts::identity(spec, &self.text("/etc/passwd")?, &self.text("/etc/group")?)
    }

    pub fn group(&self, name_or_number: &str) -> Result<u32> {
        accounts::group_id(name_or_number, &self.text("/etc/group")?)
    }

    /// Copies a directory's content into the empty directory `to`, which takes its attributes too.
    /// Returns false if the image has no such directory.
    pub fn copy_directory(&self, path: &Path, to: &Path) -> Result<bool> {
        match self.stack.follow(path)? {
            Some(node) if node.is_directory() => {
                copy::directory(&self.stack, &node, to).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    fn text(&self, path: &str) -> Result<String> {
        let bytes = self.read(Path::new(path))?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
