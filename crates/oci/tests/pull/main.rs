//! Pulls from a real `docker-registry`. The tests' own servers only give tokens and inject faults.

#![allow(clippy::unwrap_used, reason = "it fails a test by panicking")]

mod access;
mod content;
mod faults;
mod harness;
mod logins;
mod web;
