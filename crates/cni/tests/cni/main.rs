//! The crate against the distribution's real plugins and `iptables`.

#![allow(clippy::unwrap_used, reason = "these are tests' helpers")]

mod bridge;
mod faults;
mod protocol;
mod site;
