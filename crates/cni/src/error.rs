//! Why a network could not be made or removed.

use std::path::PathBuf;
use std::time::Duration;

/// The specification's code by which a plugin says that it has nothing to clean up.
pub(crate) const UNKNOWN_CONTAINER: u64 = 3;
/// Its code for a fault that should pass.
pub(crate) const TRY_AGAIN_LATER: u64 = 11;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    System(#[from] linux::Error),
    #[error(
        "CNI plugin {name:?} is not in {searched}; install the containernetworking-plugins \
         package, or set client.cni_path"
    )]
    NoPlugin { name: String, searched: String },
    #[error("{name} is not on the agent's PATH; install the iptables package")]
    NoFirewall { name: &'static str },
    #[error("no file in {} defines CNI network {name:?}{unread}", directory.display())]
    NoNetwork { name: String, directory: PathBuf, unread: String },
    /// It names the key alone, since a value may be a secret.
    #[error("CNI argument {key:?} {why}")]
    Argument { key: String, why: &'static str },
    #[error("CNI plugin {plugin:?} of network {network:?} failed to {command}: {why}")]
    Refused {
        plugin: String,
        network: String,
        command: &'static str,
        code: Option<u64>,
        why: String,
    },
    #[error("`{command}` failed: {why}")]
    Firewall { command: String, why: String },
    #[error("{} did not finish within {timeout:?}, and was killed", program.display())]
    TimedOut { program: PathBuf, timeout: Duration },
    #[error("{} printed more than {limit} bytes, and was killed", program.display())]
    Flooded { program: PathBuf, limit: usize },
    #[error("a CNI plugin that an earlier agent started still holds {}", path.display())]
    Outlived { path: PathBuf },
    #[error("{} has format {found}, from a newer Tentpeg", path.display())]
    NewerMark { path: PathBuf, found: u32 },
}
