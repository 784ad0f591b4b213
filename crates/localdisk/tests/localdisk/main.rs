//! The plugin as a process, through its socket, on the real kernel.

#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod accounts;
mod calls;
mod codes;
mod copies;
mod damage;
mod guards;
mod lifecycle;
mod process;
mod rig;
mod sanity;
mod shared;
