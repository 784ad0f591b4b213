//! Functions on IPv4 and IPv6 prefixes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::{Arguments, Function, MANY, function};
use crate::hcl2::{Outcome, Value};

pub const FUNCTIONS: &[Function] = &[
    function("cidrhost", 2..=2, host),
    function("cidrnetmask", 1..=1, |call| Ok(Value::string(prefix(call)?.netmask().to_string()))),
    function("cidrsubnet", 3..=3, subnet),
    function("cidrsubnets", 1..=MANY, subnets),
];

fn prefix(call: &Arguments) -> Outcome<IpNet> {
    call.get(0, |value| {
        value.to_text()?.parse().map_err(|_| value.is_not("a prefix such as 10.0.0.0/8"))
    })
}

/// The offset of the last address in a prefix.
fn last_offset(network: IpNet) -> u128 {
    match network.hostmask() {
        IpAddr::V4(mask) => mask.to_bits().into(),
        IpAddr::V6(mask) => mask.to_bits(),
    }
}

/// The address `offset` places into the prefix, if that is still inside it.
fn address(network: IpNet, offset: u128) -> Option<IpAddr> {
    (offset <= last_offset(network)).then(|| match network.network() {
        IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() | offset as u32).into(),
        IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() | offset).into(),
    })
}

/// The first subnet that is `bits` longer.
fn extended(network: IpNet, bits: u8) -> Outcome<IpNet> {
    IpNet::new(network.network(), network.prefix_len().saturating_add(bits))
        .map_err(|_| format!("{network} cannot be extended by {bits} bits"))
}

/// A negative number counts from the end.
fn host(call: &Arguments) -> Outcome<Value> {
    let (network, number): (_, i128) = (prefix(call)?, call.integer(1)?);
    let offset =
        u128::try_from(number).ok().or_else(|| last_offset(network).checked_add_signed(number + 1));
    let host = offset.and_then(|offset| address(network, offset));
    Ok(Value::string(host.ok_or_else(|| format!("{network} has no host {number}"))?.to_string()))
}

fn subnet(call: &Arguments) -> Outcome<Value> {
    let (network, number): (_, u128) = (prefix(call)?, call.integer(2)?);
    let first = extended(network, call.integer(1)?)?;
    let offset = last_offset(first).saturating_add(1).checked_mul(number);
    let start = offset.filter(|offset| offset & last_offset(first) == 0);
    let start = start.and_then(|offset| address(network, offset));
    let start = start.ok_or_else(|| format!("{network} has no subnet {number} of that size"))?;
    Ok(Value::string(format!("{start}/{}", first.prefix_len())))
}

/// Each subnet starts at the first free address that is aligned to its size.
fn subnets(call: &Arguments) -> Outcome<Value> {
    let network = prefix(call)?;
    let mut free = Some(0_u128);
    let mut next = |bits| {
        let first = extended(network, bits)?;
        let mask = last_offset(first);
        let offset = free.and_then(|free| free.checked_add(mask)).map(|end| end & !mask);
        free = offset.and_then(|offset| (offset | mask).checked_add(1));
        let start = offset.and_then(|offset| address(network, offset));
        let start = start.ok_or_else(|| format!("{network} has no room for all the subnets"))?;
        Ok(Value::string(format!("{start}/{}", first.prefix_len())))
    };
    let all = call.rest(1, Value::to_integer)?.into_iter().map(&mut next);
    Ok(Value::list(all.collect::<Outcome<Vec<_>>>()?))
}
