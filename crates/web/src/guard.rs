//! Keeps web pages from using a browser to reach the API, which runs code as root.
//!
//! A page on another origin gives itself away by `Origin` or `Sec-Fetch-Site`. A page whose name
//! has been pointed at this machine (DNS rebinding) looks like the same origin, and gives itself
//! away by `Host`. Programs other than browsers send neither of the first two.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderValue, StatusCode};

use crate::About;
use crate::error::{Error, Result};
use crate::listen::Secure;

const FETCH_SITE: &str = "sec-fetch-site";

pub fn check(request: &Parts, about: &About) -> Result<()> {
    let headers = request.headers.get_all(HOST).into_iter().map(text);
    let hosts: Vec<&str> = headers.chain(request.uri.authority().map(Authority::as_str)).collect();
    // Over TLS, a browser has already found its `Host` among the certificate's names.
    let is_secure = request.extensions.get::<Secure>().is_some();
    if let Some(host) = hosts.iter().find(|host| !is_secure && !is_own(host, about)) {
        return Err(refusal(format!(
            "Host {host:?} is not this agent; use its IP address, localhost or its configured name"
        )));
    }
    for origin in request.headers.get_all(ORIGIN).into_iter().map(text) {
        let scheme = if is_secure { "https://" } else { "http://" };
        let authority = origin.strip_prefix(scheme).unwrap_or_default();
        if !hosts.iter().any(|host| host.eq_ignore_ascii_case(authority)) {
            return Err(refusal(format!("Origin {origin:?} is not this agent's own")));
        }
    }
    // `same-site` is another port of this host, whose plain GETs carry no `Origin`.
    let mut sites = request.headers.get_all(FETCH_SITE).into_iter().map(text);
    match sites.find(|site| !matches!(*site, "same-origin" | "none")) {
        Some(site) => Err(refusal(format!("Sec-Fetch-Site {site:?} is not this agent's origin"))),
        None => Ok(()),
    }
}

fn text(value: &HeaderValue) -> &str {
    value.to_str().unwrap_or("(not text)")
}

fn refusal(reason: String) -> Error {
    Error::new(StatusCode::FORBIDDEN, format!("request refused: {reason}"))
}

fn is_own(authority: &str, about: &About) -> bool {
    let Some(host) = host_of(authority) else { return false };
    let advertised = host_of(&about.http_address);
    let mut names = ["localhost", &about.name].into_iter().chain(advertised.as_deref());
    host.parse::<IpAddr>().is_ok() || names.any(|name| name.eq_ignore_ascii_case(&host))
}

/// Without the port, an IPv6 address's brackets or a full name's final dot.
fn host_of(authority: &str) -> Option<String> {
    let parsed: Authority = authority.parse().ok().filter(|_| !authority.contains('@'))?;
    let host = parsed.host().trim_matches(['[', ']']);
    Some(host.strip_suffix('.').unwrap_or(host).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OVER_TLS: &str = "/over-tls";

    fn passes(uri: &str, headers: &[(&str, &str)]) -> bool {
        let about = About {
            name: "db1".to_owned(),
            region: "global".to_owned(),
            datacenter: "dc1".to_owned(),
            http_address: "db1.example:4646".to_owned(),
            rpc_address: None,
            servers: tokio::sync::watch::channel(Vec::new()).1,
            has_ui: false,
        };
        let request = headers
            .iter()
            .fold(http::Request::get(uri), |request, (name, value)| request.header(*name, *value));
        let request = if uri == OVER_TLS { request.extension(Secure) } else { request };
        check(&request.body(()).unwrap().into_parts().0, &about).is_ok()
    }

    #[test]
    fn only_addresses_and_the_agents_names_are_hosts() {
        for host in
            ["127.0.0.1:4646", "[::1]:4646", "10.0.0.7", "LocalHost.", "db1:1", "db1.example"]
        {
            assert!(passes("/", &[("host", host)]), "{host}");
        }
        for host in ["", "a.example", "localhost.a.example", "127.0.0.1.example", "a.example@db1"] {
            assert!(!passes("/", &[("host", host)]), "{host}");
        }
        assert!(!passes("http://a.example/", &[("host", "localhost")]));
        assert!(!passes("/", &[("host", "localhost"), ("host", "a.example")]));
    }

    #[test]
    fn only_the_listeners_own_origin_passes() {
        let from = |origin| passes("/", &[("host", "localhost:4646"), ("origin", origin)]);
        assert!(from("http://localhost:4646"));
        for origin in ["http://localhost:3000", "http://a.example", "null", "", "localhost:4646"] {
            assert!(!from(origin), "{origin}");
        }
        assert!(!passes("/", &[("origin", "null")]));
    }

    #[test]
    fn over_tls_any_host_passes_but_only_from_its_own_origin() {
        let from = |origin| passes(OVER_TLS, &[("host", "a.example"), ("origin", origin)]);
        assert!(from("https://a.example"));
        assert!(!from("http://a.example") && !from("https://b.example"));
    }

    #[test]
    fn a_fetch_from_another_site_or_port_is_refused() {
        let from = |site| passes("/", &[("host", "localhost"), (FETCH_SITE, site)]);
        assert!(from("none") && from("same-origin"));
        assert!(!from("cross-site") && !from("same-site"));
    }
}
