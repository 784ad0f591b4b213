//! The cast of the end-to-end tests. All of it works only inside [`testkit::isolated`], so every
//! test has the default ports to itself.

mod agent;
mod alloc;
mod config;
pub mod diary;
mod events;
mod http;
mod job;
mod leftovers;
mod program;
pub mod script;

pub use agent::Agent;
pub use events::Events;
pub use job::{Job, Task};
pub use leftovers::{wait_until_no_task_is_left, wait_until_nothing_is_left};
pub use program::{Program, write_file};
