//! The cast of the end-to-end tests. All of it works only inside [`testkit::isolated`], so every
//! test has the default ports to itself.
//!
//! | To | Use |
//! |---|---|
//! | Start, kill and ask an agent | [`Agent`], whose methods are spread over the files here by subject |
//! | Make a job | [`Job`], [`Task`] and [`Volume`] |
//! | Learn what a task did, without asking Tentpeg | [`Probe`] and [`diary`] |
//! | Run a command | [`Program`] and [`CommandLine`] |
//! | Break the host, or cut its power | [`host`] and [`guest`] |
//! | See that nothing leaked | [`leftovers`] |

mod agent;
mod alloc;
mod asking;
mod command_line;
mod config;
mod containers;
pub mod diary;
mod events;
pub mod exec;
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
mod values;
pub mod volume;

pub use agent::Agent;
pub use asking::{AWAITS_ASSIGNMENT, QUICK_HEARTBEATS};
pub use command_line::{CommandLine, assert_has, squeezed};
pub use events::Events;
pub use http::{CLIENT as HTTP, assert_refused};
pub use job::{Job, Task};
pub use leftovers::{wait_until_no_task_is_left, wait_until_nothing_is_left};
pub use probe::{Journal, Probe, SECOND};
pub use program::{
    AS_NOBODY, BINARY, Program, Running, binary_for_anyone, in_checkout, write_file,
};
pub use scrape::Scrape;
pub use values::{column, equal, merge, text, wait_for_equal};
pub use volume::{Volume, rows_of};
