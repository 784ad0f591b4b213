//! Several machines, and who may use them.

mod acl;
mod backups;
mod failover;
pub mod servers;
mod tls;
mod tokens;
