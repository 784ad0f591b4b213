//! Images in the archives that `docker save` and `skopeo` write.
//!
//! An archive is untrusted. Nothing is extracted from it: its files are read where they lie.

mod catalog;
mod members;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::layer;
pub use members::Member;
use members::Members;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Tar(#[from] layer::Error),
    #[error("the archive was given up while it was being expanded")]
    GivenUp,
    #[error("the archive is not a regular file")]
    NotAFile,
    #[error("the archive has neither manifest.json nor index.json, so it holds no saved image")]
    NoCatalog,
    #[error("the archive lacks {0:?}")]
    Missing(PathBuf),
    #[error("the archive's {path:?} is invalid: {why}")]
    Invalid { path: PathBuf, why: String },
    #[error("the archive has no image of that name; its names are {names:?}")]
    NoSuchImage { names: Vec<String> },
    #[error("the archive does not have the image for linux/{architecture}")]
    NoSuchPlatform { architecture: String },
}

impl Error {
    /// Whether the same archive could succeed another time.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Tar(error) => error.may_pass(),
            other => matches!(other, Self::GivenUp),
        }
    }

    fn invalid(path: &Path, why: impl ToString) -> Self {
        Self::Invalid { path: path.to_owned(), why: why.to_string() }
    }
}

pub struct Archive(Members);

/// One image of an archive. The caller checks its platform, and its layers against their diff ids.
#[derive(Debug)]
pub struct Saved {
    /// Its configuration, in JSON.
    pub config: Vec<u8>,
    /// The lowest first. Each may be compressed.
    pub layers: Vec<Member>,
}

impl Archive {
    /// A compressed archive is first expanded into a file with no name, in the directory `scratch`.
    /// That can take minutes, and goes on only while `may_go_on`.
    pub fn open(file: File, scratch: &Path, may_go_on: &dyn Fn() -> bool) -> Result<Self, Error> {
        Members::index(file, scratch, may_go_on).map(Self)
    }

    /// The first image with a name that `is_wanted`. It is given names as the archive spells them,
    /// which in an OCI archive can be a bare tag. A lone image with no fuller name is always taken.
    pub fn image(
        &self,
        is_wanted: impl Fn(&str) -> bool,
        architecture: &str,
    ) -> Result<Saved, Error> {
        catalog::image(&self.0, &is_wanted, architecture)
    }

    pub fn read(&self, member: Member) -> impl Read + Send + '_ {
        self.0.read(member)
    }
}
