//! The agent as an operator meets it: its process, configuration, log, metrics and doctor.

mod config;
mod dev;
mod doctor;
mod logs;
mod metrics;
mod process;
mod reconfiguration;
