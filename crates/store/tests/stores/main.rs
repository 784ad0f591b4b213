//! The contract of both stores, and the faults of the shared one on real etcd.

mod access;
mod contract;
mod election;
mod fencing;
mod outages;
mod proxy;
mod server;
mod upkeep;
