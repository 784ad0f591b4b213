//! The `client.dns` block.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use jobspec::hcl1::Body;
use jobspec::{Diagnostic, Diagnostics};
use node::{DNS_PORT, DnsConfig, IpNet};

use super::reading::{merge, parsed, set};
use super::value;

/// A client would go on using a stopped instance for this long.
const LONGEST_TTL: Duration = Duration::from_secs(3600);
const MAX_LIST_ITEMS: usize = 64;

pub(super) fn read(mut block: Body, dns: &mut DnsConfig) -> Result<(), Diagnostics> {
    set(&mut dns.enabled, block.bool("enabled")?);
    set(&mut dns.addresses, parsed(&mut block, "address", addresses)?);
    merge(&mut dns.port, block.integer::<u16>("port")?);
    set(&mut dns.serves_bridge, block.bool("bridge")?);
    set(&mut dns.keeps_host_servers, block.bool("keep_host_servers")?);
    set(&mut dns.only_passing, block.bool("only_passing")?);
    set(&mut dns.ttl, block.duration("ttl")?);
    if dns.ttl > LONGEST_TTL {
        return Err(block.error("ttl", "it can be 1h at most").into());
    }
    set(&mut dns.clients, list(&mut block, "allow_from", range)?);
    set(&mut dns.recursors, list(&mut block, "recursors", recursor)?);
    set(&mut dns.namespaces, list(&mut block, "namespaces", namespace)?);
    block.finish()
}

fn list<T>(
    block: &mut Body,
    key: &str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<Vec<T>>, Diagnostic> {
    let Some(texts) = block.list(key)? else { return Ok(None) };
    if texts.len() > MAX_LIST_ITEMS {
        return Err(block.error(key, format!("it can have {MAX_LIST_ITEMS} items at most")));
    }
    let items = texts.iter().map(|text| parse(text).map_err(|error| block.error(key, error)));
    items.collect::<Result<_, _>>().map(Some)
}

/// From a wildcard, a reply might leave by another address than its query came to.
fn addresses(text: &str) -> Result<Vec<IpAddr>, String> {
    let addresses = value::ip_addresses(text)?;
    match addresses.iter().find(|address| address.is_unspecified()) {
        Some(any) => Err(format!("name each address, with spaces between them, and not {any}")),
        None => Ok(addresses.iter().map(IpAddr::to_canonical).collect()),
    }
}

fn range(text: &str) -> Result<IpNet, String> {
    let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    range.map_err(|_| format!("{text:?} is not an address, or a range such as 10.0.0.0/8"))
}

fn recursor(text: &str) -> Result<SocketAddr, String> {
    let address = text.parse().or_else(|_| value::ip_address(text).map(|ip| (ip, DNS_PORT).into()));
    address.map_err(|_| format!("{text:?} is not IP or IP:PORT"))
}

fn namespace(text: &str) -> Result<model::NamespaceName, String> {
    let is_label = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    match is_label && !text.is_empty() {
        true => Ok(text.into()),
        false => Err(format!("{text:?} is not the name of one namespace")),
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{BOTH, load, node};
    use super::*;

    #[test]
    fn it_is_off_and_on_loopback_until_its_keys_say_otherwise() {
        let default = node(&[]).networks.dns;
        assert!(!default.enabled && default.addresses.iter().all(IpAddr::is_loopback));
        let text = r#"client { dns {
          enabled = true, address = "127.0.0.2 ::1", port = 53, bridge = false, ttl = "5s"
          keep_host_servers = false, only_passing = true, namespaces = ["a", "b"]
          allow_from = ["10.0.0.0/8"], recursors = ["10.0.0.1", "[fd00::1]:54"]
        } }"#;
        let expected = DnsConfig {
            enabled: true,
            addresses: ["127.0.0.2", "::1"].map(|it| it.parse().unwrap()).into(),
            port: 53,
            serves_bridge: false,
            keeps_host_servers: false,
            clients: vec!["10.0.0.0/8".parse().unwrap()],
            recursors: ["10.0.0.1:53", "[fd00::1]:54"].map(|it| it.parse().unwrap()).into(),
            namespaces: vec!["a".into(), "b".into()],
            only_passing: true,
            ttl: Duration::from_secs(5),
        };
        assert_eq!(node(&[text]).networks.dns, expected);
    }

    #[test]
    fn a_bad_value_is_refused_with_its_key() {
        for (key, value, expected) in [
            ("address", r#""0.0.0.0""#, "name each address"),
            ("ttl", r#""2h""#, "1h at most"),
            ("allow_from", r#"["lan"]"#, "not an address"),
            ("recursors", r#"["dns.test"]"#, "not IP or IP:PORT"),
            ("recursors", r#"["172.26.64.1"]"#, "the listener itself"),
            ("namespaces", r#"["*"]"#, "one namespace"),
            ("namespaces", "[]", "must name"),
        ] {
            let text = format!("client {{ dns {{ enabled = true, {key} = {value} }} }}");
            let Err(error) = load(&[BOTH, &text], &[]) else { panic!("{text} was accepted") };
            assert!(
                error.contains(&format!("client.dns.{key}")) && error.contains(expected),
                "{error}"
            );
        }
    }
}
