//! Several machines, and who may use them.

mod failover;
pub mod servers;
mod tokens;
