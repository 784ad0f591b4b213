//! The common forms of go-sockaddr's templates, by which one file suits every host of a fleet.

use node::HostAddress;

const FORMS: &str = "GetPrivateIP, GetPublicIP, GetInterfaceIP \"NAME\" or \
                     GetDefaultInterfaces | attr \"name\"";

/// Replaces each `{{ ... }}` with what it stands for on this host.
pub fn expand(text: &str) -> Result<String, String> {
    if !text.contains("{{") {
        return Ok(text.to_owned());
    }
    let addresses = node::host_addresses();
    expand_with(text, &addresses.map_err(|error| format!("cannot list the interfaces: {error}"))?)
}

fn expand_with(mut text: &str, addresses: &[HostAddress]) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("{{") {
        let (action, after) = rest.split_once("}}").ok_or("a \"{{\" has no \"}}\"")?;
        expanded += before;
        expanded += &evaluate(action.trim(), addresses)?;
        text = after;
    }
    Ok(expanded + text)
}

fn evaluate(action: &str, addresses: &[HostAddress]) -> Result<String, String> {
    let first = |lack: &str, fits: &dyn Fn(&HostAddress) -> bool| {
        let found = addresses.iter().find(|address| fits(address));
        found.ok_or_else(|| format!("{{{{ {action} }}}}: this host has no {lack}"))
    };
    let spaced = action.replace('|', " | ");
    let found = match spaced.split_whitespace().collect::<Vec<_>>()[..] {
        ["GetPrivateIP"] => first("private address", &HostAddress::is_private)?,
        ["GetPublicIP"] => first("public address", &HostAddress::is_public)?,
        ["GetInterfaceIP", name] if let Some(name) = unquoted(name) => {
            first("interface of that name with an address", &|it| it.interface == name)?
        }
        ["GetDefaultInterfaces", "|", "attr", key] if unquoted(key) == Some("name") => {
            return Ok(first("default route", &|it| it.has_default_route)?.interface.clone());
        }
        _ => return Err(format!("{{{{ {action} }}}} is not supported: use {FORMS}")),
    };
    Ok(found.ip.to_string())
}

fn unquoted(word: &str) -> Option<&str> {
    ['"', '`'].into_iter().find_map(|quote| word.strip_prefix(quote)?.strip_suffix(quote))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host() -> [HostAddress; 4] {
        [("eth0", "9.9.9.9"), ("lo", "127.0.0.1"), ("wg0", "100.64.0.3"), ("eth1", "fd00::1")].map(
            |(interface, ip)| HostAddress {
                interface: interface.to_owned(),
                ip: ip.parse().unwrap(),
                has_default_route: interface == "eth0",
            },
        )
    }

    #[test]
    fn the_common_forms_stand_for_the_hosts_addresses() {
        for (text, expected) in [
            ("{{ GetPrivateIP }}:4647", "100.64.0.3:4647"),
            ("127.0.0.1 {{GetPublicIP}} {{ GetInterfaceIP `eth1` }}", "127.0.0.1 9.9.9.9 fd00::1"),
            (r#"{{ GetInterfaceIP "wg0" }}"#, "100.64.0.3"),
            (r#"{{GetDefaultInterfaces|attr "name"}}"#, "eth0"),
        ] {
            assert_eq!(expand_with(text, &host()).unwrap(), expected);
        }
    }

    #[test]
    fn any_other_form_or_a_missing_address_is_refused_by_name() {
        for (text, expected) in [
            ("{{ GetPrivateIP }}", "{{ GetPrivateIP }}: this host has no private address"),
            ("{{ GetPublicIP }}", "no public address"),
            (r#"{{ GetInterfaceIP "eth0" }}"#, "no interface of that name"),
            ("{{ GetAllInterfaces | limit 1 }}", "GetAllInterfaces | limit 1 }} is not supported"),
            ("{{ GetPrivateIP", "has no \"}}\""),
        ] {
            let error = expand_with(text, &host()[1..2]).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
