//! The files by which a task resolves names: `resolv.conf` and `hosts`.

use std::net::IpAddr;

use model::Dns;

const LOOPBACK_HOSTS: &str = "\
127.0.0.1\tlocalhost
::1\tlocalhost ip6-localhost ip6-loopback
fe00::0\tip6-localnet
ff00::0\tip6-mcastprefix
ff02::1\tip6-allnodes
ff02::2\tip6-allrouters
";

/// Reads a `resolv.conf`, and passes over what it does not know.
pub fn parse_resolv_conf(text: &str) -> Dns {
    let mut dns = Dns::default();
    for line in text.lines() {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with(['#', ';']));
        match words.next() {
            Some("nameserver") => dns.servers.extend(words.next().map(str::to_owned)),
            Some("search" | "domain") => dns.searches = words.map(str::to_owned).collect(),
            Some("options") => dns.options.extend(words.map(str::to_owned)),
            _ => {}
        }
    }
    dns
}

/// Takes each list from the first of `choices` that has it.
pub fn merge_dns(choices: &[&Dns]) -> Dns {
    let first = |list: fn(&Dns) -> &Vec<String>| {
        choices.iter().map(|dns| list(dns)).find(|it| !it.is_empty()).cloned().unwrap_or_default()
    };
    Dns {
        servers: first(|dns| &dns.servers),
        searches: first(|dns| &dns.searches),
        options: first(|dns| &dns.options),
    }
}

/// Whether a server of the host's can be reached from another network namespace.
pub fn is_reachable_from_namespace(server: &str) -> bool {
    // One with a zone, such as `fe80::1%eth0`, does not parse, and names an interface of the host.
    server
        .parse::<IpAddr>()
        .is_ok_and(|it| !it.to_canonical().is_loopback() && !it.is_unspecified())
}

pub fn resolv_conf(dns: &Dns) -> String {
    let servers = dns.servers.iter().map(|server| format!("nameserver {server}\n"));
    let lists = [("search", &dns.searches), ("options", &dns.options)];
    let lists = lists.into_iter().filter(|(_, words)| !words.is_empty());
    servers.chain(lists.map(|(key, words)| format!("{key} {}\n", words.join(" ")))).collect()
}

/// `entries` after the host's own file, or without one after the names of loopback.
pub fn hosts<'a>(
    of_host: Option<&str>,
    entries: impl IntoIterator<Item = (IpAddr, &'a str)>,
) -> String {
    let first = of_host.unwrap_or(LOOPBACK_HOSTS).lines().map(|line| format!("{line}\n"));
    first.chain(entries.into_iter().map(|(address, name)| format!("{address}\t{name}\n"))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_job_replaces_only_the_lists_that_it_gives() {
        let host = "# made\nnameserver 10.0.0.1 # first\ndomain old\nsearch a b\noptions ndots:2";
        let job = Dns { searches: vec!["own".into()], ..Dns::default() };
        let merged = merge_dns(&[&job, &parse_resolv_conf(host)]);
        assert_eq!(resolv_conf(&merged), "nameserver 10.0.0.1\nsearch own\noptions ndots:2\n");
    }

    #[test]
    fn the_hosts_loopback_is_out_of_a_namespaces_reach() {
        for server in ["127.0.0.53", "::1", "::ffff:127.0.0.1", "0.0.0.0", "fe80::1%eth0"] {
            assert!(!is_reachable_from_namespace(server), "{server}");
        }
        assert!(is_reachable_from_namespace("10.0.0.1"));
    }

    #[test]
    fn an_entry_has_a_line_of_its_own() {
        let text = hosts(Some("::1 localhost"), [([10, 0, 0, 1].into(), "db")]);
        assert_eq!(text, "::1 localhost\n10.0.0.1\tdb\n");
    }

    proptest! {
        #[test]
        fn what_is_read_can_be_written_and_read_again(
            text in "((nameserver|search|domain|options|sortlist)?( [a1.#;é]{0,3}){0,3}\r?\n){0,6}"
        ) {
            let dns = parse_resolv_conf(&text);
            prop_assert_eq!(parse_resolv_conf(&resolv_conf(&dns)), dns);
        }
    }
}
