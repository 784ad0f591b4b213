//! go-sockaddr's pipelines, which choose among the host's addresses. They are templates too, with
//! functions of their own over lists of structs.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{builtin, regexp};
use crate::call::{Call, Function, function};
use crate::error::{Fallible, Fault};
use crate::value::{Role, Value};
use crate::{Delimiters, HostAddress, syntax};

const FUNCTIONS: &[Function] = &[
    function("GetAllInterfaces", 0..=0, |call| interfaces(call, |_| true)),
    function("GetDefaultInterfaces", 0..=0, |call| interfaces(call, |it| it.has_default_route)),
    function("GetPrivateInterfaces", 0..=0, |call| interfaces(call, HostAddress::is_private)),
    function("GetPublicInterfaces", 0..=0, |call| interfaces(call, HostAddress::is_public)),
    function("GetPrivateIP", 0..=0, |call| ips(call, 1, HostAddress::is_private)),
    function("GetPrivateIPs", 0..=0, |call| ips(call, usize::MAX, HostAddress::is_private)),
    function("GetPublicIP", 0..=0, |call| ips(call, 1, HostAddress::is_public)),
    function("GetPublicIPs", 0..=0, |call| ips(call, usize::MAX, HostAddress::is_public)),
    function("GetInterfaceIP", 1..=1, |call| interface_ips(call, 1)),
    function("GetInterfaceIPs", 1..=1, |call| interface_ips(call, usize::MAX)),
    function("include", 3..=3, |call| filter(call, true)),
    function("exclude", 3..=3, |call| filter(call, false)),
    function("sort", 2..=2, sort),
    function("limit", 2..=2, |call| Ok(Value::list(call.list(1)?.iter().take(call.count(0)?)))),
    function("offset", 2..=2, |call| Ok(Value::list(call.list(1)?.iter().skip(call.count(0)?)))),
    function("attr", 2..=2, |call| attributes(call, 1, 1, "")),
    function("join", 3..=3, |call| attributes(call, 2, usize::MAX, &call.text(1)?)),
];

pub fn run(call: &mut Call) -> Fallible<Value> {
    let source = format!("{{{{ {} }}}}", call.text(0)?);
    call.renderer.budget.step(source.len())?;
    let tree = syntax::parse(&source, Delimiters::default(), find);
    let result = tree.and_then(|tree| call.renderer.capture(&tree.main, Value::Nil));
    // Its offset is in the argument, not in the template.
    result.map_err(
        |Fault { message, .. }| {
            if call.may_quote() { message.into() } else { "its pipeline failed".into() }
        },
    )
}

fn find(name: &str) -> Result<&'static Function, String> {
    let found = FUNCTIONS.iter().chain(builtin::FUNCTIONS).find(|function| function.name == name);
    found.ok_or_else(|| format!("its function {name:?} is not supported"))
}

fn host_addresses(call: &mut Call) -> Fallible<Vec<HostAddress>> {
    /// Listing them takes about as long as this many steps.
    const STEPS: usize = 5000;
    call.renderer.budget.step(STEPS)?;
    let addresses = call.renderer.reads.world()?.addresses();
    addresses.map_err(|error| format!("cannot list the interfaces: {error}").into())
}

fn to_value(address: &HostAddress) -> Value {
    let fields = vec![
        ("Name", address.interface.as_str().into()),
        ("Address", address.ip.to_string().into()),
        ("Default", address.has_default_route.into()),
    ];
    Value::record(Role::Plain, fields)
}

fn from_value(value: &Value) -> Option<HostAddress> {
    let Value::Record(record) = value else { return None };
    Some(HostAddress {
        interface: record.get("Name")?.as_text()?.into_owned(),
        ip: record.get("Address")?.as_text()?.parse().ok()?,
        has_default_route: record.get("Default")?.is_true(),
    })
}

fn addresses(call: &Call, position: usize) -> Fallible<Vec<HostAddress>> {
    let addresses: Option<_> = call.list(position)?.iter().map(from_value).collect();
    addresses.ok_or_else(|| "it takes a list of interfaces".into())
}

fn interfaces(call: &mut Call, fits: fn(&HostAddress) -> bool) -> Fallible<Value> {
    Ok(Value::list(host_addresses(call)?.iter().filter(|it| fits(it)).map(to_value)))
}

fn ips(call: &mut Call, most: usize, fits: impl Fn(&HostAddress) -> bool) -> Fallible<Value> {
    let fitting = host_addresses(call)?.into_iter().filter(fits).take(most);
    Ok(Vec::from_iter(fitting.map(|address| address.ip.to_string())).join(" ").into())
}

fn interface_ips(call: &mut Call, most: usize) -> Fallible<Value> {
    let name = regexp::pattern(call, &call.text(0)?)?.regex;
    ips(call, most, |address| name.is_match(&address.interface) && !address.ip.is_loopback())
}

fn filter(call: &mut Call, includes: bool) -> Fallible<Value> {
    let (selector, wanted) = (call.text(0)?.to_lowercase(), call.text(1)?);
    let mut kept = Vec::new();
    for address in addresses(call, 2)? {
        call.renderer.budget.step(wanted.len())?;
        let fits = match &*selector {
            "name" => regexp::pattern(call, &wanted)?.regex.is_match(&address.interface),
            "address" => regexp::pattern(call, &wanted)?.regex.is_match(&address.ip.to_string()),
            "flag" | "flags" => !traits(&selector, &wanted, &address)?.contains(&false),
            _ => traits(&selector, &wanted, &address)?.contains(&true),
        };
        if fits == includes {
            kept.push(to_value(&address));
        }
    }
    Ok(Value::list(kept))
}

/// Whether the address has each of what `wanted` separates by `|`.
fn traits(selector: &str, wanted: &str, address: &HostAddress) -> Fallible<Vec<bool>> {
    let has = |word: &str| {
        Ok(match (selector, &*word.to_lowercase()) {
            ("network", _) if let Ok(range) = word.parse::<IpNet>() => range.contains(&address.ip),
            ("type", "ipv4") => address.ip.is_ipv4(),
            ("type", "ipv6") => address.ip.is_ipv6(),
            ("type", "ip") | ("flag" | "flags", "up") => true,
            ("flag" | "flags", "loopback") => address.ip.is_loopback(),
            ("flag" | "flags", "forwardable" | "global unicast") => !address.ip.is_loopback(),
            ("rfc", "1918") => matches!(address.ip, IpAddr::V4(ip) if ip.is_private()),
            ("rfc", "6890") => !address.is_public(),
            _ => return Err("this selector or its value is not supported".into()),
        })
    };
    wanted.split('|').map(has).collect()
}

/// By keys that commas separate, each of which a `-` reverses.
fn sort(call: &mut Call) -> Fallible<Value> {
    let (keys, mut addresses) = (call.text(0)?, addresses(call, 1)?);
    for key in keys.rsplit(',').map(str::trim) {
        call.renderer.budget.step(addresses.len())?;
        let order: fn(&HostAddress, &HostAddress) -> _ = match key.trim_start_matches(['+', '-']) {
            "address" => |a, b| a.ip.cmp(&b.ip),
            "name" => |a, b| a.interface.cmp(&b.interface),
            "type" => |a, b| a.ip.is_ipv6().cmp(&b.ip.is_ipv6()),
            "default" => |a, b| b.has_default_route.cmp(&a.has_default_route),
            "private" => |a, b| b.is_private().cmp(&a.is_private()),
            _ => return Err("it sorts by address, name, type, default or private".into()),
        };
        addresses.sort_by(|a, b| if key.starts_with('-') { order(b, a) } else { order(a, b) });
    }
    Ok(Value::list(addresses.iter().map(to_value)))
}

/// The attribute that the first argument names, of the list at `position`.
fn attributes(call: &Call, position: usize, most: usize, separator: &str) -> Fallible<Value> {
    let attribute: fn(&HostAddress) -> String = match &*call.text(0)?.to_lowercase() {
        "name" => |it| it.interface.clone(),
        "address" => |it| it.ip.to_string(),
        _ => return Err("the attribute must be name or address".into()),
    };
    let addresses = addresses(call, position)?;
    let chosen = addresses.iter().take(most);
    call.write(|sink| sink.join(chosen, separator, |sink, it| sink.put(attribute(it))))
}
