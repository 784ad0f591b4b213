//! Where a plugin listens, as its `.spec` or `.json` file says.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    /// An IPv6 `host` has no brackets.
    Tcp {
        host: String,
        port: u16,
        tls: Option<TlsConfig>,
    },
}

/// A path that is empty is not set. With no `ca_file`, the system's roots are trusted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TlsConfig {
    #[serde(rename = "CAFile")]
    pub ca_file: PathBuf,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub insecure_skip_verify: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadSpec {
    #[error("it holds no URL that starts with unix://, tcp://, http:// or https://")]
    Scheme,
    #[error("its socket's path is not absolute")]
    Path,
    #[error("its URL needs a host and a port, and nothing before them")]
    Host,
    #[error("it needs both CertFile and KeyFile, or neither")]
    HalfAnIdentity,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl Address {
    pub(super) fn from_spec(text: &str) -> Result<Self, BadSpec> {
        Self::from_url(text, None)
    }

    pub(super) fn from_json(text: &str) -> Result<Self, BadSpec> {
        #[derive(Deserialize)]
        struct Spec {
            #[serde(rename = "Addr", alias = "addr")]
            url: String,
            #[serde(rename = "TLSConfig")]
            tls: Option<TlsConfig>,
        }
        let Spec { url, tls } = serde_json::from_str(text)?;
        if tls.as_ref().is_some_and(|tls| is_set(&tls.cert_file) != is_set(&tls.key_file)) {
            return Err(BadSpec::HalfAnIdentity);
        }
        Self::from_url(&url, tls)
    }

    fn from_url(url: &str, tls: Option<TlsConfig>) -> Result<Self, BadSpec> {
        let (scheme, rest) = url.trim().split_once("://").ok_or(BadSpec::Scheme)?;
        let (default_port, tls) = match scheme {
            "unix" if rest.starts_with('/') => return Ok(Self::Unix(rest.into())),
            "unix" => return Err(BadSpec::Path),
            "tcp" => (None, tls),
            "http" => (Some(80), None),
            "https" => (Some(443), Some(tls.unwrap_or_default())),
            _ => return Err(BadSpec::Scheme),
        };
        let authority = rest.split_once('/').map_or(rest, |(authority, _)| authority);
        let parsed: http::uri::Authority = authority.parse().map_err(|_| BadSpec::Host)?;
        let port = match authority.strip_prefix(parsed.host()) {
            Some("") => default_port,
            rest => rest.and_then(|rest| rest.strip_prefix(':')?.parse().ok()),
        };
        let host = parsed.host().trim_matches(['[', ']']).to_owned();
        let port = port.filter(|_| !host.is_empty()).ok_or(BadSpec::Host)?;
        Ok(Self::Tcp { host, port, tls })
    }

    /// The value of the `Host` header. Go's servers refuse a socket's path there.
    pub(super) fn authority(&self) -> String {
        match self {
            Self::Unix(_) => "plugin.moby.localhost".into(),
            Self::Tcp { host, port, .. } if host.contains(':') => format!("[{host}]:{port}"),
            Self::Tcp { host, port, .. } => format!("{host}:{port}"),
        }
    }
}

pub(super) fn is_set(path: &Path) -> bool {
    !path.as_os_str().is_empty()
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
            Self::Tcp { tls: None, .. } => write!(f, "tcp://{}", self.authority()),
            Self::Tcp { tls: Some(_), .. } => write!(f, "https://{}", self.authority()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn addresses() -> impl Strategy<Value = Address> {
        let host = prop_oneof!["[a-z][a-z0-9.-]{0,20}", "::[0-9a-f]{1,4}"];
        let tcp = (host, any::<u16>(), any::<bool>()).prop_map(|(host, port, is_secure)| {
            Address::Tcp { host, port, tls: is_secure.then(TlsConfig::default) }
        });
        prop_oneof!["/[ -~é]{0,40}[a-z]".prop_map(|path| Address::Unix(path.into())), tcp]
    }

    proptest! {
        #[test]
        fn any_address_reads_back_from_either_file(address in addresses(), pad in "[ \r\n]{0,3}") {
            prop_assert_eq!(&Address::from_spec(&format!("{address}{pad}")).unwrap(), &address);
            let file = json!({ "Name": "x", "Addr": address.to_string(), "TLSConfig": null });
            prop_assert_eq!(Address::from_json(&file.to_string()).unwrap(), address);
        }

        #[test]
        fn whatever_is_accepted_makes_a_valid_host_header(
            url in "(unix|tcp|https?|x)(://|:)[a1:/@.% é\\[\\]]{0,12}",
        ) {
            if let Ok(address) = Address::from_spec(&url) {
                prop_assert!(http::HeaderValue::try_from(address.authority()).is_ok());
                prop_assert!(!address.authority().contains('@'));
            }
        }
    }

    #[test]
    fn a_bad_file_says_what_is_wrong() {
        for (url, complaint) in [
            ("", "no URL"),
            ("ftp://localhost:1", "no URL"),
            ("unix://relative.sock", "not absolute"),
            ("tcp://localhost", "a port"),
            ("http://localhost:99999", "a port"),
            ("http://user:password@localhost:1", "nothing before"),
        ] {
            let error = Address::from_spec(url).unwrap_err().to_string();
            assert!(error.contains(complaint), "{url}: {error}");
        }
        let half = r#"{"Addr": "https://localhost", "TLSConfig": {"CertFile": "/c"}}"#;
        assert!(matches!(Address::from_json(half), Err(BadSpec::HalfAnIdentity)));
        assert!(Address::from_json("{}").unwrap_err().to_string().contains("Addr"));
    }
}
