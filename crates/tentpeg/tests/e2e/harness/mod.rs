//! The cast of the end-to-end tests. All of it works only inside [`testkit::isolated`], so every
//! test has the default ports to itself.

mod agent;
mod alloc;
mod asking;
mod config;
mod containers;
pub mod diary;
mod events;
pub mod guest;
pub mod host;
mod http;
mod job;
pub mod leftovers;
pub mod postgres;
mod probe;
mod program;
mod scrape;
pub mod script;
pub mod volume;

pub use agent::Agent;
pub use asking::{AWAITS_ASSIGNMENT, QUICK_HEARTBEATS};
pub use events::Events;
pub use http::CLIENT as HTTP;
pub use job::{Job, Task};
pub use leftovers::{wait_until_no_task_is_left, wait_until_nothing_is_left};
pub use probe::{Journal, Probe, SECOND};
pub use program::{Program, Running, write_file};
pub use scrape::Scrape;
pub use volume::Volume;
