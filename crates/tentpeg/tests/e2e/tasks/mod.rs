//! What a node gives a task, and how it starts, limits and stops one.

mod artifacts;
mod environment;
mod ephemeral_disks;
mod lifecycle;
mod limits;
mod prestop;
mod templates;
mod variables;
