//! `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, as Go's programs read them.

use std::fmt;
use std::io;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use url::Url;

use super::transport::{bare_host, is_loopback};
use crate::error::{PullError, Result, quoted};
use crate::reference::split_port;

const MAX_ANSWER_BYTES: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Proxies {
    http: Option<String>,
    https: Option<String>,
    exempt: String,
}

/// A proxy's URL may hold a password.
impl fmt::Debug for Proxies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxies").finish_non_exhaustive()
    }
}

impl Proxies {
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        let either = |name: &str| set(name).or_else(|| set(&name.to_lowercase()));
        let exempt = either("NO_PROXY").unwrap_or_default().to_lowercase();
        Self { http: either("HTTP_PROXY"), https: either("HTTPS_PROXY"), exempt }
    }

    pub(super) fn route(&self, url: &Url) -> Result<Option<Proxy>> {
        let (name, proxy) = match url.scheme() {
            "https" => ("HTTPS_PROXY", &self.https),
            _ => ("HTTP_PROXY", &self.http),
        };
        let is_direct = is_loopback(url) || self.exempt.split(',').any(|it| covers(it.trim(), url));
        let Some(proxy) = proxy.as_ref().filter(|_| !is_direct) else { return Ok(None) };
        let scheme = if proxy.contains("://") { "" } else { "http://" };
        match Url::parse(&format!("{scheme}{proxy}")) {
            Ok(proxy) if proxy.scheme() == "http" => Ok(Some(Proxy(proxy))),
            _ => Err(PullError::unusable(name, "it is not an http:// URL")),
        }
    }
}

fn covers(pattern: &str, url: &Url) -> bool {
    let host = bare_host(url);
    if let Ok(network) = pattern.parse::<IpNet>().or(pattern.parse::<IpAddr>().map(IpNet::from)) {
        return host.parse().is_ok_and(|address: IpAddr| network.contains(&address));
    }
    let (name, port) = split_port(pattern);
    let is_host = match name.trim_start_matches('*').trim_matches(['[', ']']) {
        "" => name == "*",
        domain if domain.starts_with('.') => host.ends_with(domain),
        domain => host == domain || host.ends_with(&format!(".{domain}")),
    };
    is_host && port.is_none_or(|port| port.parse().ok() == url.port_or_known_default())
}

pub(super) struct Proxy(pub Url);

impl Proxy {
    pub fn authorization(&self) -> Option<String> {
        let pair = format!("{}:{}", self.0.username(), self.0.password().unwrap_or_default());
        let decoded = Vec::from_iter(percent_decode_str(&pair));
        (pair != ":").then(|| format!("Basic {}", BASE64_STANDARD.encode(decoded)))
    }

    /// Has the proxy at the end of `stream` pass the rest of it on to `url`'s host.
    pub async fn tunnel(&self, stream: &mut TcpStream, url: &Url) -> io::Result<()> {
        let port = url.port_or_known_default().unwrap_or_default();
        let target = format!("{}:{port}", url.host_str().unwrap_or_default());
        let login = self.authorization().map(|it| format!("Proxy-Authorization: {it}\r\n"));
        let login = login.unwrap_or_default();
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n");
        stream.write_all(request.as_bytes()).await?;
        // A byte at a time, to take none of what follows.
        let mut answer = Vec::new();
        while !answer.ends_with(b"\r\n\r\n") && answer.len() < MAX_ANSWER_BYTES {
            answer.push(stream.read_u8().await?);
        }
        let answer = String::from_utf8_lossy(&answer);
        match answer.lines().next().and_then(|line| line.split_once(' ')).unwrap_or_default() {
            (_, status) if status.starts_with('2') => Ok(()),
            (_, status) => Err(io::Error::other(format!("it answered {}", quoted(status)))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_covers_domains_ports_and_networks() {
        let proxies = Proxies::from_variables(|name| match name {
            "https_proxy" => Some("proxy.test:3128".into()),
            "NO_PROXY" => Some("A.test, .b.test,c.test:5000,,10.0.0.0/8,fd00::1".into()),
            _ => None,
        });
        let is_direct = |host: &str| {
            proxies.route(&format!("https://{host}").parse().unwrap()).unwrap().is_none()
        };
        for host in ["a.test", "x.a.test", "x.b.test", "c.test:5000", "10.1.2.3", "[fd00::1]"] {
            assert!(is_direct(host), "{host}");
        }
        for host in ["xa.test", "b.test", "c.test", "11.0.0.1"] {
            assert!(!is_direct(host), "{host}");
        }
        assert!(is_direct("localhost") && is_direct("127.0.0.9:1"));
    }
}
