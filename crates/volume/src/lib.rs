//! Clients for CSI plugins and Docker volume plugins.
//!
//! Both speak in `model`'s terms. A method is one try, under a deadline: whether and when to try
//! again is its caller's decision. A plugin is not trusted to answer sensibly, briefly, or without
//! repeating the secrets that it was given.
//!
//! [`csi`] and [`docker`] each have a `Client`. Both hold answers to `limits`, and pass error text
//! through `redact`. [`csi::wire`] and [`guard`] are also the built-in plugin's.

pub mod csi;
pub mod docker;
pub mod guard;
mod limits;
mod redact;
mod socket;

use std::time::Duration;

/// How long a plugin gets for all the calls of one probe.
pub const PROBE_DEADLINE: Duration = Duration::from_secs(5);
