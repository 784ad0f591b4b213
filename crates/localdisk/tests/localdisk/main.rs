//! The plugin as a process, through its socket, on the real kernel.

#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod calls;
mod lifecycle;
mod rig;
mod sanity;
