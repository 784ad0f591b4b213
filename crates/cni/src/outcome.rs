//! What a chain's result says that tasks need, in any version of the specification.

use std::net::IpAddr;

use ipnet::IpNet;
use model::Dns;
use serde_json::Value;

use crate::request::INTERFACE;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The interface that has the first address.
    pub interface: Option<String>,
    pub addresses: Vec<IpAddr>,
    pub dns: Dns,
}

impl Outcome {
    pub(crate) fn of(result: &Value) -> Self {
        let current = list(&result["ips"]).filter_map(|ip| {
            let index = ip["interface"].as_u64().and_then(|index| usize::try_from(index).ok());
            let name = match index.and_then(|index| result["interfaces"].get(index)) {
                // One with no sandbox is the host's.
                Some(it) if it["sandbox"].as_str().is_none_or(str::is_empty) => return None,
                Some(it) => it["name"].as_str(),
                None => None,
            };
            Some((name.unwrap_or(INTERFACE), address(&ip["address"])?))
        });
        // Before version 0.3.
        let old = ["ip4", "ip6"].map(|family| Some((INTERFACE, address(&result[family]["ip"])?)));
        let mut found = Vec::from_iter(current.chain(old.into_iter().flatten()));
        found.retain(|(_, address)| !address.is_loopback());
        Self {
            interface: found.first().map(|(name, _)| (*name).to_owned()),
            addresses: found.iter().map(|(_, address)| *address).collect(),
            dns: dns(&result["dns"]),
        }
    }
}

fn dns(said: &Value) -> Dns {
    // Each becomes one word of a `resolv.conf`.
    let word = |value: &Value| {
        let is_word = |text: &&str| !text.is_empty() && !text.contains(char::is_whitespace);
        value.as_str().filter(is_word).map(str::to_owned)
    };
    let words = |key| Vec::from_iter(list(&said[key]).filter_map(word));
    let mut searches = words("search");
    if searches.is_empty() {
        searches.extend(word(&said["domain"]));
    }
    Dns { servers: words("nameservers"), searches, options: words("options") }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn address(value: &Value) -> Option<IpAddr> {
    value.as_str()?.parse().ok().as_ref().map(IpNet::addr)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_namespaces_own_addresses_count() {
        let outcome = Outcome::of(&json!({
            "interfaces": [
                {"name": "lo", "sandbox": "/ns"}, {"name": "br0"}, {"name": "net1", "sandbox": "/ns"},
            ],
            "ips": [
                {"interface": 0, "address": "127.0.0.1/8"},
                {"interface": 1, "address": "10.0.0.1/24"},
                {"interface": 2, "address": "10.0.0.2/24"},
                {"interface": -1, "address": "fd00::2/64"},
            ],
            "dns": {"nameservers": ["10.0.0.1", "1\nsearch x"], "domain": "lab"},
        }));
        assert_eq!(outcome.interface.as_deref(), Some("net1"));
        assert_eq!(format!("{:?}", outcome.addresses), "[10.0.0.2, fd00::2]");
        assert_eq!([outcome.dns.servers, outcome.dns.searches], [["10.0.0.1"], ["lab"]]);

        let old = Outcome::of(&json!({"ip4": {"ip": "10.0.0.3/24"}}));
        assert_eq!(old.addresses, [IpAddr::from([10, 0, 0, 3])]);
        assert_eq!(Outcome::of(&Value::Null), Outcome::default());
    }
}
