//! What an operator can say about registries.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::Proxies;
use crate::reference::{is_repository, registry_name};
use crate::{BadReference, LoginSources};

#[derive(Debug, Clone)]
pub struct Registries {
    /// By [`registry_name`].
    pub hosts: BTreeMap<String, RegistrySettings>,
    pub logins: LoginSources,
    /// Has a directory of certificates for each host that needs one.
    pub certificates: PathBuf,
    pub proxies: Proxies,
    /// How long a registry may send nothing.
    pub stall_timeout: Duration,
}

impl Default for Registries {
    fn default() -> Self {
        Self {
            hosts: BTreeMap::new(),
            logins: LoginSources::default(),
            certificates: "/etc/docker/certs.d".into(),
            proxies: Proxies::default(),
            stall_timeout: Duration::from_secs(120),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RegistrySettings {
    /// Trusted beside the system's authorities.
    pub ca_file: Option<PathBuf>,
    /// A certificate and its key.
    pub client_files: Option<(PathBuf, PathBuf)>,
    /// Allows any certificate, and plain HTTP. `None` does so on loopback, unless a CA is given.
    pub insecure: Option<bool>,
    /// Tried in order, before the registry itself.
    pub mirrors: Vec<Mirror>,
}

/// `[SCHEME://]HOST[:PORT][/PREFIX]`
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mirror {
    pub(crate) host: String,
    /// Goes before a repository's name.
    pub(crate) prefix: Option<String>,
    pub(crate) is_plain: bool,
}

impl FromStr for Mirror {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        let plain = text.strip_prefix("http://");
        let rest = plain.or(text.strip_prefix("https://")).unwrap_or(text).trim_end_matches('/');
        let (host, prefix) = rest.split_once('/').map_or((rest, None), |(a, b)| (a, Some(b)));
        let host = registry_name(host)?;
        if !prefix.is_none_or(is_repository) {
            return Err(BadReference::Repository);
        }
        Ok(Self { host, prefix: prefix.map(str::to_owned), is_plain: plain.is_some() })
    }
}
