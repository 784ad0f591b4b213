//! Holds the README, the manual and the examples to the real binary.

mod commands;
mod crates;
mod examples;
mod getting_started;
mod links;
mod pages;
mod snippets;

pub use pages::Page;
