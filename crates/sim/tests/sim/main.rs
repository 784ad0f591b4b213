//! The simulator's seeds, and stories that are told to the cores directly, on its model host.

#![cfg(test)]

mod fixtures;
mod forfeits;
mod found;
mod one_group;
mod prestop;
mod props;
mod rare;
mod seeds;
mod shutdown;
mod templates;
