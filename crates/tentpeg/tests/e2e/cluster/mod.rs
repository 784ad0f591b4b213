//! Several machines, and who may use them.

mod acl;
mod backups;
mod chaos;
mod disconnect;
mod events;
mod failover;
mod guards;
mod launch_rights;
mod leases;
mod maintenance;
mod metrics;
mod narrow_reads;
mod operator;
mod rejoin;
pub mod servers;
mod tls;
mod tokens;
