//! Why a task could not be made into a container.

use std::path::PathBuf;

use model::BadSetting;
use oci::bundle::{root_files, seccomp};

use crate::host::launch::PrepareError;
use crate::{environment, programs, task_dirs};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "{what} needs the operator's consent: set {setting} in the config of plugin {plugin:?}"
    )]
    Consent { what: String, setting: String, plugin: &'static str },
    #[error("{field}: {cause}")]
    Setting { field: &'static str, cause: BadSetting },
    #[error("{field}: {why}")]
    Unusable { field: &'static str, why: String },
    #[error("neither the image nor the task names a command to run")]
    NoCommand,
    #[error("cannot mount at {target:?}: {why}")]
    Misplaced { target: PathBuf, why: &'static str },
    #[error("config.security_opt: cannot use the seccomp profile {path:?}: {cause}")]
    Profile { path: String, cause: seccomp::Error },
    #[error("the task needs the capability {name}, which this node's agent does not have")]
    NotHeld { name: &'static str },
    #[error(transparent)]
    ImageFiles(#[from] root_files::Error),
    #[error(transparent)]
    Missing(#[from] programs::Missing),
    #[error(transparent)]
    System(#[from] linux::Error),
    #[error(transparent)]
    RemoveTree(#[from] linux::RemoveTreeError),
    #[error("cannot encode the container's specification: {0}")]
    Encode(#[from] serde_json::Error),
    #[error(transparent)]
    Prepare(Box<PrepareError>),
}

impl Error {
    /// Whether the job is at fault, and not the state that the node happens to be in.
    pub(in crate::host) fn is_of_job(&self) -> bool {
        match self {
            Self::Missing(_) | Self::System(_) | Self::RemoveTree(_) => false,
            Self::ImageFiles(error) => !error.may_pass(),
            Self::Prepare(error) => error.is_of_job(),
            _ => true,
        }
    }
}

impl From<PrepareError> for Error {
    fn from(error: PrepareError) -> Self {
        Self::Prepare(Box::new(error))
    }
}

impl From<environment::Error> for Error {
    fn from(error: environment::Error) -> Self {
        PrepareError::from(error).into()
    }
}

impl From<task_dirs::Error> for Error {
    fn from(error: task_dirs::Error) -> Self {
        PrepareError::from(error).into()
    }
}

/// Names the field that a bad value came from.
pub(super) fn at(field: &'static str) -> impl Fn(BadSetting) -> Error {
    move |cause| Error::Setting { field, cause }
}
