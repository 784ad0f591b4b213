//! The small syntaxes inside strings, for files and flags alike. An error says what was expected.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use model::{PluginRole, PoolName};
use tracing::level_filters::LevelFilter;

use super::template::expand;

type Parsed<T> = Result<T, String>;

/// Nomad's limit.
const LONGEST_POOL_NAME: usize = 128;
/// What `sockaddr_un` has room for.
const LONGEST_SOCKET_PATH: usize = 107;

pub fn log_level(text: &str) -> Parsed<LevelFilter> {
    let level = text.parse().ok().filter(|_| text.starts_with(char::is_alphabetic));
    level.ok_or_else(|| format!("{text:?} is not trace, debug, info, warn, error or off"))
}

pub fn absolute_path(text: &str) -> Parsed<PathBuf> {
    let path = Some(PathBuf::from(text)).filter(|path| path.is_absolute());
    path.ok_or_else(|| format!("{text:?} is not an absolute path"))
}

/// `unix:///PATH`, or the path alone.
pub fn socket(text: &str) -> Parsed<PathBuf> {
    let path = text.strip_prefix("unix://").unwrap_or(text);
    if path.len() > LONGEST_SOCKET_PATH {
        return Err(format!("a socket's path can have at most {LONGEST_SOCKET_PATH} bytes"));
    }
    absolute_path(path).map_err(|_| format!("{text:?} is not unix:///PATH"))
}

pub fn plugin_role(text: &str) -> Parsed<PluginRole> {
    let role = PluginRole::ALL.into_iter().find(|role| role.name() == text);
    role.ok_or_else(|| format!("{text:?} is not node, controller or monolith"))
}

pub fn disk_name(text: &str) -> Parsed<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    match !text.is_empty() && text.bytes().all(is_allowed) {
        true => Ok(()),
        false => Err(format!("a disk's name has only letters, digits, \"-\" and \"_\": {text:?}")),
    }
}

pub fn bytes(text: &str) -> Parsed<u64> {
    match jobspec::parse_size(text) {
        Ok(0) => Err("it must be more than zero".to_owned()),
        parsed => parsed.map_err(|mistake| format!("{text:?} {mistake}")),
    }
}

pub fn datacenter(text: &str) -> Parsed<String> {
    if text.contains(['*', '\0']) {
        return Err(format!("{text:?} cannot be a datacenter, as jobs use \"*\" to match several"));
    }
    Ok(text.to_owned())
}

pub fn pool(text: &str) -> Parsed<PoolName> {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    if text == PoolName::ALL {
        Err(format!("no node can join {text:?}, which stands for every pool"))
    } else if (1..=LONGEST_POOL_NAME).contains(&text.len()) && text.chars().all(is_allowed) {
        Ok(text.into())
    } else {
        Err(format!("{text:?} is not 1 to {LONGEST_POOL_NAME} letters, digits, \"-\" and \"_\""))
    }
}

pub fn server(text: &str) -> Parsed<String> {
    if text.contains("provider=") {
        return Err("cloud auto-join is not supported: list the servers' addresses".to_owned());
    }
    let expanded = expand(text)?;
    let address = expanded.trim();
    rpc::check_address(address).map(|()| address.to_owned()).map_err(|error| error.to_string())
}

pub fn interface(text: &str) -> Parsed<String> {
    expand(text)
}

pub fn ip_address(text: &str) -> Parsed<IpAddr> {
    let text = &expand(text)?;
    match text.as_str() {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        _ => {
            let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            bare.unwrap_or(text).parse().map_err(|_| format!("{text:?} is not an IP address"))
        }
    }
}

/// One or more, with spaces between them.
pub fn ip_addresses(text: &str) -> Parsed<Vec<IpAddr>> {
    let mut addresses = Vec::new();
    for word in expand(text)?.split_whitespace() {
        let address = ip_address(word)?;
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    if addresses.is_empty() { ip_address(text).map(|only| vec![only]) } else { Ok(addresses) }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostAndPort {
    /// An IPv6 address is in brackets.
    host: String,
    port: Option<u16>,
}

impl HostAndPort {
    pub fn named(host: String) -> Self {
        Self { host, port: None }
    }

    pub fn or_port(&self, port: u16) -> String {
        format!("{}:{}", self.host, self.port.unwrap_or(port))
    }
}

impl From<IpAddr> for HostAndPort {
    fn from(address: IpAddr) -> Self {
        Self::named(if address.is_ipv6() { format!("[{address}]") } else { address.to_string() })
    }
}

pub fn host_and_port(text: &str) -> Parsed<HostAndPort> {
    let text = &*expand(text)?;
    if let Ok(address) = ip_address(text) {
        return Ok(address.into());
    }
    if let Ok(address) = text.parse::<SocketAddr>() {
        return Ok(HostAndPort { port: Some(address.port()), ..address.ip().into() });
    }
    let (host, port) = text.split_once(':').map_or((text, None), |(host, port)| (host, Some(port)));
    let is_allowed = |character: char| character.is_alphanumeric() || "-_.".contains(character);
    match port.map(str::parse).transpose() {
        Ok(port) if !host.is_empty() && host.chars().all(is_allowed) => {
            Ok(HostAndPort { host: host.to_owned(), port })
        }
        _ => Err(format!("{text:?} is not HOST or HOST:PORT")),
    }
}

/// The items of a list with commas.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A list such as `0,10-15,22`.
pub fn ranges<T: FromStr + PartialOrd>(text: &str) -> Parsed<Vec<RangeInclusive<T>>> {
    let range = |item: &str| {
        let (low, high) = item.split_once('-').unwrap_or((item, item));
        Some(low.trim().parse().ok()?..=high.trim().parse().ok()?).filter(|all| !all.is_empty())
    };
    let mistake = |item| format!("{item:?} is not a number in bounds, or a range such as 10-15");
    items(text).map(|item| range(item).ok_or_else(|| mistake(item))).collect()
}

/// Each port or core in a list of ranges.
pub fn numbers(text: &str) -> Parsed<BTreeSet<u16>> {
    let mut ranges = ranges::<u16>(text)?;
    ranges.sort_by_key(|range| *range.start());
    let mut all = BTreeSet::new();
    for range in ranges {
        // Skipping what is there already keeps the work bounded however the ranges overlap.
        let start = all.last().map_or(*range.start(), |last: &u16| *last.max(range.start()));
        all.extend(start..=*range.end());
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_advertised_address_gets_the_port_that_it_lacks() {
        for (text, expected) in [
            ("10.0.0.1", "10.0.0.1:7"),
            ("10.0.0.1:80", "10.0.0.1:80"),
            ("::1", "[::1]:7"),
            ("[::1]:80", "[::1]:80"),
            ("db-1.example", "db-1.example:7"),
            ("db:80", "db:80"),
        ] {
            assert_eq!(host_and_port(text).unwrap().or_port(7), expected);
        }
        for text in [":80", "db:", "db:99999", "http://db", "a b"] {
            assert!(host_and_port(text).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn a_list_of_ranges_is_their_union(
            spans in prop::collection::vec((65_500..=u16::MAX, 0..10_u16), 0..8),
        ) {
            let ranges = spans.iter().map(|&(low, length)| (low, low.saturating_add(length)));
            let text: Vec<_> = ranges.clone().map(|(low, high)| format!("{low}-{high}")).collect();
            let expected = ranges.flat_map(|(low, high)| low..=high).collect();
            prop_assert_eq!(numbers(&text.join(", ")), Ok(expected));
        }
    }
}
