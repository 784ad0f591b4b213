//! The Container Storage Interface, version 1.

pub mod wire;
