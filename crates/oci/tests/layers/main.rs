//! Layers, saved images and seccomp profiles, against the real kernel and other people's tools.

#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

mod archives;
mod bad_input;
mod formats;
mod hostile;
mod limits;
mod root_files;
mod seccomp;
mod stacks;
mod support;
