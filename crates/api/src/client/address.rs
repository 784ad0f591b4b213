//! Where an agent listens.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use reqwest::Url;

use super::Error;

/// `http://HOST:PORT`, `https://HOST:PORT`, `HOST:PORT` or `unix://PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// An IPv6 host is in brackets.
    Tcp {
        host: String,
        port: u16,
        tls: bool,
    },
    Unix(PathBuf),
}

impl Address {
    /// Whether the agent is on this machine, where no proxy could reach it.
    pub(super) fn is_local(&self) -> bool {
        let Self::Tcp { host, .. } = self else { return true };
        let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host == "localhost"
            || ip.is_ok_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified())
    }

    pub(super) fn has_tls(&self) -> bool {
        matches!(self, Self::Tcp { tls: true, .. })
    }

    /// `http` or `ws`, with an `s` if it is called for.
    pub(super) fn origin(&self, scheme: &str) -> String {
        format!("{scheme}{}://{}", if self.has_tls() { "s" } else { "" }, self.authority())
    }

    pub(super) fn authority(&self) -> String {
        match self {
            Self::Tcp { host, port, .. } => format!("{host}:{port}"),
            Self::Unix(_) => "localhost".to_owned(),
        }
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |reason| Error::Address { reason };
        let (scheme, rest) = match text.split_once("://").unwrap_or(("http", text)) {
            ("unix", "") => return Err(invalid("it names no socket")),
            ("unix", path) => return Ok(Self::Unix(path.into())),
            web @ ("http" | "https", _) => web,
            _ => return Err(invalid("its scheme is not http, https or unix")),
        };
        let url = Url::parse(&format!("{scheme}://{rest}"))
            .map_err(|_| invalid("its host or port is malformed"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("it holds a user name or a password"));
        }
        match (url.host_str(), url.port_or_known_default(), url.path(), url.query()) {
            (Some(host), Some(port), "/", None) => {
                Ok(Self::Tcp { host: host.to_owned(), port, tls: scheme == "https" })
            }
            _ => Err(invalid("it holds more than a host and a port")),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { .. } => formatter.write_str(&self.origin("http")),
            Self::Unix(path) => write!(formatter, "unix://{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_and_known_to_be_local_or_not() {
        for (text, shown, local) in [
            ("http://127.0.0.1:4646/", "http://127.0.0.1:4646", true),
            ("localhost:1", "http://localhost:1", true),
            ("http://[::1]:4646", "http://[::1]:4646", true),
            ("unix:///run/a b.sock", "unix:///run/a b.sock", true),
            ("https://nomad.example", "https://nomad.example:443", false),
            ("http://nomad.example", "http://nomad.example:80", false),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!((address.to_string().as_str(), address.is_local()), (shown, local));
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_repeating_its_password() {
        for text in ["", "unix://", "ftp://a", "a:99999", "a/ui", "http://me:secret@a"] {
            let error = text.parse::<Address>().unwrap_err();
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
