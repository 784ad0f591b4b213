//! The firewall rules for a whole subnet. Each agent has its own, marked with a comment.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use ipnet::IpNet;
use linux::files::find_program;

use super::Subnet;
use crate::program::{self, complaint, system_path};
use crate::{Error, Result};

/// The firewall plugin makes it, and sends all forwarded traffic through it.
pub(super) const ADMIN_CHAIN: &str = "NOMAD-ADMIN";

/// The exit status of `iptables` for a rule or a chain that is not there.
const ABSENT: i32 = 1;

pub(super) struct Rules<'a> {
    pub subnet: Subnet,
    pub owner: &'a str,
    pub timeout: Duration,
}

struct Rule {
    table: &'static str,
    chain: &'static str,
    /// `-A` puts it after the operator's rules, and `-I` before them.
    add: &'static str,
    words: String,
}

impl Rules<'_> {
    pub fn are_in_place(&self) -> bool {
        self.all().all(|rule| matches!(self.has(&rule), Ok(true)))
    }

    pub fn install(&self) -> Result<()> {
        for rule in self.all() {
            if !self.has(&rule)? {
                self.run(rule.add, &rule, None)?;
            }
        }
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        for rule in self.all() {
            // An `iptables` that outlived its agent may have added it a second time.
            while self.run("-D", &rule, Some(ABSENT))? {}
        }
        Ok(())
    }

    fn all(&self) -> impl Iterator<Item = Rule> {
        let Subnet { bridge, range } = &self.subnet;
        let rule = |table, chain, add, words| Rule { table, chain, add, words };
        let way_out = format!("-s {range} ! -o {bridge} -j MASQUERADE");
        // The firewall plugin lets only replies in, where the host drops what it does not know.
        let mapped_ports = format!("-d {range} -o {bridge} -m conntrack --ctstate DNAT -j ACCEPT");
        // portmap turns `route_localnet` on, which would open the host's loopback to every task.
        let loopback = format!(
            "-d 127.0.0.0/8 -i {bridge} -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP"
        );
        [rule("nat", "POSTROUTING", "-A", way_out), rule("filter", ADMIN_CHAIN, "-A", mapped_ports)]
            .into_iter()
            .chain(range.addr().is_ipv4().then(|| rule("filter", "INPUT", "-I", loopback)))
    }

    fn has(&self, rule: &Rule) -> Result<bool> {
        self.run("-C", rule, Some(ABSENT))
    }

    /// Says whether it succeeded. Any failure but the `expected` one is an error.
    fn run(&self, verb: &str, rule: &Rule, expected: Option<i32>) -> Result<bool> {
        let program = program(self.subnet.range)?;
        let mut words = vec!["-w", "-t", rule.table, verb, rule.chain];
        words.extend(["-m", "comment", "--comment", self.owner]);
        words.extend(rule.words.split(' '));
        let mut command = Command::new(&program);
        let output = program::run(command.args(&words).stdin(Stdio::null()), self.timeout)?;
        if output.status.success() || (expected.is_some() && output.status.code() == expected) {
            return Ok(output.status.success());
        }
        let command = format!("{} {}", program.display(), words.join(" "));
        Err(Error::Firewall { command, why: complaint(&output) })
    }
}

pub(super) fn program(range: IpNet) -> Result<PathBuf> {
    let name = if range.addr().is_ipv4() { "iptables" } else { "ip6tables" };
    find_program(name, std::env::split_paths(&system_path())).ok_or(Error::NoFirewall { name })
}
