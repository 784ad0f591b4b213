//! The server over real SQLite and loopback gRPC, with a scripted node.

#![cfg(test)]

mod backups;
mod durability;
mod elected;
mod harness;
mod history;
mod inquiries;
mod nodes;
