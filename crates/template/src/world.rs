//! All that a template can learn of the outside.

use std::io;
use std::net::IpAddr;

use model::Timestamp;
use model::inquiry::{Finding, Inquiry};

pub trait World {
    fn env(&self, name: &str) -> Option<String>;

    /// It fails if the file has more than `max_bytes`. Only the error's kind is shown.
    fn file(&mut self, path: &str, max_bytes: usize) -> io::Result<Vec<u8>>;

    fn now(&self) -> Timestamp;

    /// The one that variables and services are in, unless the template names another.
    fn namespace(&self) -> &str;

    /// `None` if there is none yet. One rendering asks each thing once.
    fn finding(&mut self, inquiry: &Inquiry) -> Option<Finding>;

    /// Best first.
    fn addresses(&self) -> io::Result<Vec<HostAddress>>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostAddress {
    pub interface: String,
    pub ip: IpAddr,
    pub has_default_route: bool,
}

impl HostAddress {
    /// In the ranges of RFC 6890 that an interface may have, and that are routed within a site only.
    pub fn is_private(&self) -> bool {
        match self.ip {
            IpAddr::V4(address) => {
                let is_shared = matches!(address.octets(), [100, 64..=127, ..]);
                let is_for_benchmarks = matches!(address.octets(), [198, 18..=19, ..]);
                address.is_private() || is_shared || is_for_benchmarks
            }
            IpAddr::V6(address) => address.is_unique_local(),
        }
    }

    pub fn is_public(&self) -> bool {
        !self.is_private() && !self.ip.is_loopback()
    }
}
