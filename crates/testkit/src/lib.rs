//! Support for tests that need the real kernel.
//!
//! ```ignore
//! #[test]
//! fn a_daemon_is_found_by_its_marker() {
//!     testkit::isolated(|| {
//!         let marker = testkit::marker();
//!         Command::new("sleep").args(["1000", &marker]).spawn().unwrap();
//!         testkit::wait_until("the daemon runs", || testkit::pids_with(&marker).len() == 1);
//!     });
//! }
//! ```
//!
//! [`isolated`] runs the test binary again, for that one test, as a chain of three processes:
//!
//! | Stage | Job |
//! |---|---|
//! | supervisor | Makes the cgroups and the scratch directory, and removes them however the test ends. |
//! | init | Pid 1 of the new namespaces: sets up the private view of the host, then reaps orphans. |
//! | body | Runs the closure. |
//!
//! It needs no other program, so it also works in a bare virtual machine.
//! The helpers here panic when they fail, as assertions do.

mod cap;
mod cgroup_tree;
mod etcd;
mod host;
mod init;
mod isolation;
mod questions;
mod requirements;
mod samples;
mod stage;
mod supervisor;
mod wait;

pub use cap::Cap;
pub use etcd::{Etcd, EtcdMember};
pub use host::{
    Mount, Process, cgroup_mounts, cgroups, is_alive, marker, mounts, pids_with, processes,
};
pub use isolation::{Isolation, isolated, scratch};
pub use questions::ask_in_isolation;
pub use requirements::{is_root, program, skip};
pub use samples::{assert_understood, repository, sample};
pub use wait::{PATIENCE, lengthen_waits, wait_for, wait_for_ok, wait_until};
