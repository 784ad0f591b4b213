//! Finding the login for a registry: in the job, in Docker's config file, or from a helper.

mod config_file;
mod helper;

use std::path::{Path, PathBuf};

use model::RegistryLogin;

use self::config_file::Entry;
use crate::error::{PullError, Result};
use crate::patience::Patience;
use crate::reference::registry_name;

/// Where a node keeps logins. They are read at each use, so that a new one needs no restart.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LoginSources {
    /// A Docker config file that the operator named.
    pub file: Option<PathBuf>,
    /// Read if there is no `file`. It may be meant for other programs, so no fault in it is fatal.
    pub default_file: Option<PathBuf>,
    /// What follows `docker-credential-` in the name of a program.
    pub helper: Option<String>,
}

/// It is not `Debug`, so that it reaches no log.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Login {
    Password {
        username: String,
        password: String,
    },
    /// An OAuth2 refresh token, which the registry's token server takes.
    IdentityToken(String),
    /// A bearer token, which the registry itself takes.
    RegistryToken(String),
}

impl Login {
    /// The job's login is for its image's own registry, unless it names one of the `mirrors`.
    pub fn of_job(login: &RegistryLogin, host: &str, mirrors: &[&str]) -> Option<Self> {
        let named = host_of(&login.server_address).filter(|it| mirrors.contains(&it.as_str()));
        let is_for_host = named.map_or(!mirrors.contains(&host), |named| named == host);
        let (username, password) = (login.username.clone(), login.password.clone());
        let is_given = !username.is_empty() || !password.is_empty();
        (is_given && is_for_host).then_some(Self::Password { username, password })
    }
}

impl LoginSources {
    pub(crate) fn find(&self, registry: &str, patience: &Patience) -> Result<Option<Login>> {
        let login = match (&self.file, &self.default_file) {
            (Some(file), _) => from_file(file, registry, patience)?,
            (None, Some(file)) if file.exists() => from_file(file, registry, patience)
                .unwrap_or_else(|error| {
                    tracing::warn!(%error, "doing without Docker's default config file");
                    None
                }),
            (None, _) => None,
        };
        match (login, &self.helper) {
            (None, Some(name)) => helper::ask(name, registry, patience),
            (login, _) => Ok(login),
        }
    }
}

fn from_file(path: &Path, registry: &str, patience: &Patience) -> Result<Option<Login>> {
    let entry = config_file::read(path, registry).map_err(|cause| PullError::Credentials {
        registry: registry.to_owned(),
        cause: format!("{}: {cause}", path.display()),
    })?;
    match entry {
        Some(Entry::Login(login)) => Ok(Some(login)),
        Some(Entry::Helper(name)) => helper::ask(&name, registry, patience),
        None => Ok(None),
    }
}

/// The registry that an address such as `https://index.docker.io/v1/` means.
fn host_of(address: &str) -> Option<String> {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    registry_name(address.split('/').next()?).ok()
}
