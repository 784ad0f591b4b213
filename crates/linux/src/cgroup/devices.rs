//! Which devices a cgroup's processes may use: v1 has a controller for it, and v2 takes a program.

use std::fmt::{self, Display};
use std::io;

use serde::{Deserialize, Serialize};

use super::{Cgroup, Controller, device_program, files};
use crate::{Context, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    Block,
    Char,
}

/// Allows some uses of some devices. A number that is `None` matches any.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceRule {
    pub kind: DeviceKind,
    pub major: Option<u32>,
    pub minor: Option<u32>,
    pub read: bool,
    pub write: bool,
    pub mknod: bool,
}

impl DeviceRule {
    /// What every container needs. It may make any node, as package managers do, but open only
    /// `null`, `zero`, `full`, `random`, `urandom`, `tty`, `ptmx`, its terminals, and `net/tun`, which
    /// VPN images make for themselves. `console` is left out: a node for it opens the host's.
    pub fn standard() -> Vec<Self> {
        let node =
            |kind| Self { kind, major: None, minor: None, read: false, write: false, mknod: true };
        let usable = |major, minor| Self {
            major: Some(major),
            minor,
            read: true,
            write: true,
            ..node(DeviceKind::Char)
        };
        let singles = [(1, 3), (1, 5), (1, 7), (1, 8), (1, 9), (5, 0), (5, 2), (10, 200)];
        let mut rules = vec![node(DeviceKind::Block), node(DeviceKind::Char), usable(136, None)];
        rules.extend(singles.map(|(major, minor)| usable(major, Some(minor))));
        rules
    }
}

/// As v1 spells it, such as `c 136:* rwm`.
impl Display for DeviceRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind == DeviceKind::Block { 'b' } else { 'c' };
        let [major, minor] = [self.major, self.minor]
            .map(|number| number.map_or_else(|| "*".to_owned(), |number| number.to_string()));
        let uses = [(self.read, 'r'), (self.write, 'w'), (self.mknod, 'm')];
        let uses: String = uses.iter().filter(|it| it.0).map(|it| it.1).collect();
        write!(f, "{kind} {major}:{minor} {uses}")
    }
}

impl Cgroup {
    /// Denies every use of a device that no rule allows. It fails on a host that has no way to.
    pub fn restrict_devices(&self, rules: &[DeviceRule]) -> Result<()> {
        if let Some(directory) = self.owned_in_v1(Controller::Devices).next() {
            files::write(directory, "devices.deny", "a")?;
            let mut rules = rules.iter().filter(|rule| rule.read || rule.write || rule.mknod);
            return rules.try_for_each(|rule| files::write(directory, "devices.allow", rule));
        }
        for directory in self.owned_in_v2() {
            if files::exists(directory)? {
                let attached = device_program::attach(directory, rules);
                return attached.context("attach device rules to", directory);
            }
        }
        Err(io::Error::other("it has neither cgroup v2 nor the devices controller"))
            .context("restrict devices with", "/sys/fs/cgroup")
    }
}
