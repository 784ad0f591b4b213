//! Fetches and unpacks artifacts, without privileges.
//!
//! | Process | Runs as | Does |
//! |---|---|---|
//! | the agent | root | Keeps a [`Shelf`] for each artifact, and moves what is whole from there to the task. |
//! | the warden | root | Reads the order. Kills the fetcher when the agent hangs up, or dies. |
//! | the fetcher | `nobody` | Downloads, or runs git, and unpacks. It can write only to the shelf. |
//!
//! The agent trusts nothing that the fetcher leaves, and looks only once all its processes are gone.

mod config;
mod fetcher;
mod order;
mod shelf;
mod summon;

pub use config::Config;
pub use fetcher::{FETCHER_ARG, run_fetcher};
pub use linux::process::Opening;
pub use shelf::{Shelf, Stock};
pub use summon::{Fetch, FetchError};

/// Of directories in an artifact. It bounds the agent's recursion and its open descriptors.
const MAX_DEPTH: usize = 128;
