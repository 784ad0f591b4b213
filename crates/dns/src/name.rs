//! What a name under `consul.` or `nomad.` stands for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const DOMAINS: [&str; 2] = ["consul", "nomad"];

#[derive(Debug, PartialEq, Eq)]
pub enum Meaning {
    Apex,
    Service(Selection),
    /// The target of an SRV record, which spells out its address.
    Address(IpAddr),
    /// It has no records, but names under it may. A resolver that asks label by label would give up
    /// if it were told that there is no such name.
    Ancestor,
    Nothing,
}

/// In lower case.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub name: String,
    pub tag: Option<String>,
    pub namespace: Option<String>,
    pub datacenter: Option<String>,
}

/// Its domain too. `None` if the name is in neither.
pub fn parse(labels: &[String]) -> Option<(&'static str, Meaning)> {
    let (last, labels) = labels.split_last()?;
    let domain = DOMAINS.into_iter().find(|domain| domain == last)?;
    Some((domain, meaning(&Vec::from_iter(labels.iter().map(String::as_str)))))
}

fn meaning(labels: &[&str]) -> Meaning {
    let (subject, namespace, datacenter) = match *labels {
        [] => return Meaning::Apex,
        [ref subject @ .., "service"] => (subject, None, None),
        [ref subject @ .., "service", dc] | [ref subject @ .., "service", dc, "dc"] => {
            (subject, None, Some(dc))
        }
        [ref subject @ .., "service", ns, "ns"] => (subject, Some(ns), None),
        [ref subject @ .., "service", ns, "ns", dc, "dc"] => (subject, Some(ns), Some(dc)),
        [name, tag] if name.starts_with('_') && tag.starts_with('_') => (labels, None, None),
        [hex, "addr"] | [hex, "addr", _] => {
            return address(hex).map_or(Meaning::Nothing, Meaning::Address);
        }
        [_] | [_, "ns" | "dc"] | ["addr", _] | ["ns", _, "dc"] | [_, "ns", _, "dc"] => {
            return Meaning::Ancestor;
        }
        _ => return Meaning::Nothing,
    };
    let Some((name, tag)) = name_and_tag(subject) else { return Meaning::Ancestor };
    let (namespace, datacenter) = (namespace.map(Into::into), datacenter.map(Into::into));
    Meaning::Service(Selection { name: name.to_owned(), tag, namespace, datacenter })
}

/// `TAG.NAME`, where a tag may have dots, or RFC 2782's `_NAME._TAG`, where a protocol is no tag.
fn name_and_tag<'a>(subject: &[&'a str]) -> Option<(&'a str, Option<String>)> {
    match *subject {
        [] => None,
        [only] if only.starts_with('_') => None,
        [name, tag]
            if let Some((name, tag)) = name.strip_prefix('_').zip(tag.strip_prefix('_')) =>
        {
            Some((name, (!matches!(tag, "tcp" | "udp")).then(|| tag.to_owned())))
        }
        [ref tag @ .., name] => Some((name, (!tag.is_empty()).then(|| tag.join(".")))),
    }
}

fn address(hex: &str) -> Option<IpAddr> {
    let bits = u128::from_str_radix(hex, 16).ok().filter(|_| !hex.starts_with('+'))?;
    match hex.len() {
        8 => Some(Ipv4Addr::from_bits(bits as u32).into()),
        32 => Some(Ipv6Addr::from_bits(bits).into()),
        _ => None,
    }
}

/// The name that means `address`.
pub fn of_address(address: IpAddr, domain: &str) -> String {
    match address {
        IpAddr::V4(address) => format!("{:08x}.addr.{domain}", address.to_bits()),
        IpAddr::V6(address) => format!("{:032x}.addr.{domain}", address.to_bits()),
    }
}
