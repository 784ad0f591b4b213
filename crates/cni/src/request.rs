//! All that plugins are told about one namespace. A DEL is told the same as its ADD.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Chain, Error, Result};

/// The interface that plugins are asked to make.
pub(crate) const INTERFACE: &str = "eth0";

/// Without it the standard plugins refuse any argument that they do not know.
const IGNORE_UNKNOWN: &str = "IgnoreUnknown";
/// A quarter of what the kernel allows one variable.
const MAX_ARGUMENT_BYTES: usize = 32 << 10;

/// It is not `Debug`, since a configuration or an argument may hold a secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    /// Unique on the host. Plugins name their leases and rules by it.
    pub container_id: String,
    pub chain: Chain,
    pub arguments: Arguments,
    pub ports: Vec<PortMapping>,
    /// Its plugins may keep state on disk, so they are owed a DEL even after a reboot.
    pub outlasts_boot: bool,
}

/// It carries both TCP and UDP.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PortMapping {
    /// `None` is every address of the host.
    pub address: Option<IpAddr>,
    pub host: u16,
    pub inside: u16,
}

impl PortMapping {
    pub(crate) fn capability(&self) -> [Value; 2] {
        ["tcp", "udp"].map(|protocol| {
            let mut mapping =
                json!({"hostPort": self.host, "containerPort": self.inside, "protocol": protocol});
            if let Some(address) = self.address {
                mapping["hostIP"] = json!(address);
            }
            mapping
        })
    }
}

/// What goes in `CNI_ARGS`. That has no quoting, so what would not stay one pair is refused.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Arguments(BTreeMap<String, String>);

impl Arguments {
    pub fn insert(&mut self, key: &str, value: &str) -> Result<()> {
        let why = if key.is_empty() {
            "has no name"
        } else if [key, value].iter().any(|text| text.contains([';', '=', '\0'])) {
            "holds \";\", \"=\" or a NUL, which CNI_ARGS cannot carry"
        } else if self.0.contains_key(key) {
            "is already set"
        } else if self.text().len() + key.len() + value.len() > MAX_ARGUMENT_BYTES {
            "takes the arguments past 32 KiB"
        } else {
            self.0.insert(key.to_owned(), value.to_owned());
            return Ok(());
        };
        Err(Error::Argument { key: key.to_owned(), why })
    }

    pub(crate) fn text(&self) -> String {
        let lenient =
            (!self.0.contains_key(IGNORE_UNKNOWN)).then(|| format!("{IGNORE_UNKNOWN}=true"));
        let pairs = self.0.iter().map(|(key, value)| format!("{key}={value}"));
        Vec::from_iter(lenient.into_iter().chain(pairs)).join(";")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_plugin_reads_just_the_pairs_that_were_accepted(
            pairs in prop::collection::vec(("[ab;=]{0,2}", "[a ;=$\"\n]{0,3}"), 0..6),
        ) {
            let mut arguments = Arguments::default();
            let mut accepted = vec![vec![IGNORE_UNKNOWN, "true"]];
            for (key, value) in &pairs {
                accepted.extend(arguments.insert(key, value).ok().map(|()| vec![&**key, &**value]));
            }
            accepted.sort();
            let text = arguments.text();
            let read: Vec<Vec<_>> = text.split(';').map(|pair| pair.split('=').collect()).collect();
            prop_assert_eq!(read, accepted);
        }
    }
}
