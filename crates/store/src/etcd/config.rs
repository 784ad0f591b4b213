//! Where etcd is, and how to get in.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;

use super::error::{Error, Result};

/// It is repeated in each key of a transaction, and must fit beside the largest batch.
const MAX_PREFIX_BYTES: usize = 256;

/// With its default timeouts, etcd grants no shorter lease.
const LEASES: RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// Each is `http://HOST:PORT` or `https://HOST:PORT`.
    pub endpoints: Vec<String>,
    /// A slash is added if it does not end in one.
    pub prefix: String,
    /// Without it, the system's authorities are trusted.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub login: Option<Login>,
    /// How long a silent server keeps its seat, and so the lead.
    pub lease: Duration,
    /// How much of etcd's history a compaction leaves. With `None` there are no compactions.
    pub history: Option<Duration>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            endpoints: Vec::new(),
            prefix: "tentpeg/".to_owned(),
            ca_file: None,
            cert_file: None,
            key_file: None,
            login: None,
            lease: Duration::from_secs(3),
            history: Some(Duration::from_secs(300)),
        }
    }
}

impl Config {
    /// Finds what is wrong without reading a file or asking etcd.
    pub fn check(&self) -> Result<(), crate::Error> {
        self.addresses()?;
        if self.prefix.is_empty() || self.prefix.len() > MAX_PREFIX_BYTES {
            Err(invalid("prefix", format!("must have 1 to {MAX_PREFIX_BYTES} bytes")))?;
        }
        if self.cert_file.is_some() != self.key_file.is_some() {
            Err(invalid("cert_file", "and key_file must be given together"))?;
        }
        if !LEASES.contains(&self.lease) || self.lease.subsec_nanos() != 0 {
            Err(invalid("lease", format!("must be whole seconds in {LEASES:?}")))?;
        }
        if self.history.is_some_and(|history| history < Duration::from_secs(1)) {
            Err(invalid("history", "must be at least a second"))?;
        }
        Ok(())
    }

    pub(super) fn addresses(&self) -> Result<Vec<Address>> {
        let parse = |(index, text): (usize, &String)| {
            // The text is not repeated, since it may hold a password.
            Address::parse(text).ok_or_else(|| {
                let problem = "is not like http://HOST:PORT or https://HOST:PORT";
                invalid("endpoint", format!("number {} {problem}", index + 1))
            })
        };
        let addresses = self.endpoints.iter().enumerate().map(parse).collect::<Result<Vec<_>>>()?;
        if addresses.is_empty() {
            return Err(invalid("endpoints", "are missing"));
        }
        let wants_tls = self.ca_file.is_some()
            || self.cert_file.is_some()
            || addresses.iter().any(|address| address.secure);
        if wants_tls && !addresses.iter().all(|address| address.secure) {
            return Err(invalid("endpoints", "must all be https:// if TLS is used at all"));
        }
        Ok(addresses)
    }
}

pub(super) fn invalid(setting: &'static str, problem: impl ToString) -> Error {
    Error::Config { setting, problem: problem.to_string() }
}

#[derive(Debug)]
pub(super) struct Address {
    /// `HOST:PORT`
    pub authority: String,
    /// Without an IPv6 address's brackets.
    pub host: String,
    pub secure: bool,
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let secure = match uri.scheme_str()? {
            "http" => false,
            "https" => true,
            _ => return None,
        };
        let authority = uri.authority()?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        let is_bare = uri.path() == "/" && uri.query().is_none() && !text.contains(['@', '#']);
        let is_whole = !host.is_empty() && authority.port_u16().is_some();
        (is_bare && is_whole).then(|| Self { authority: authority.to_string(), host, secure })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(endpoints: &[&str]) -> Config {
        Config { endpoints: endpoints.iter().map(|&e| e.to_owned()).collect(), ..Config::default() }
    }

    #[test]
    fn a_bad_setting_is_named_and_a_password_is_not() {
        let good = || at(&["https://[::1]:2379", "https://etcd.test:2379/"]);
        good().check().unwrap();
        let cases = [
            (at(&[]), "endpoints are missing"),
            (at(&["http://a:1", "a:1"]), "number 2"),
            (at(&["http://a"]), "number 1"),
            (at(&["http://a:1/v3"]), "number 1"),
            (at(&["http://me:hunter2@a:1"]), "number 1"),
            (at(&["http://a:1", "https://b:1"]), "all be https"),
            (Config { ca_file: Some("ca".into()), ..at(&["http://a:1"]) }, "all be https"),
            (Config { key_file: Some("key".into()), ..good() }, "together"),
            (Config { prefix: String::new(), ..good() }, "prefix"),
            (Config { lease: Duration::from_millis(2500), ..good() }, "lease"),
            (Config { history: Some(Duration::ZERO), ..good() }, "history"),
        ];
        for (config, expected) in cases {
            let message = config.check().unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
        let login = Login { user: "me".into(), password: "hunter2".into() };
        assert!(!format!("{login:?}").contains("hunter2"));
    }
}
