//! The runtime's `config.json` for a task.

pub mod root_files;
pub mod seccomp;
