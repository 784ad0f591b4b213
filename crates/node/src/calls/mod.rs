//! Answers to the calls that only an allocation's own node can serve.

mod confinement;
pub mod files;
pub mod host_usage;
pub mod logs;
mod stream;
#[cfg(test)]
mod testing;
