//! Stories of volumes and their plugins. `volumes` and `volume_*` use the built-in ones. Most of
//! the rest use the strict plugins, which refuse and record any call that is out of order.

pub mod cast;
mod csi_plugin_command;
mod data_stays;
mod docker;
mod hostpath;
mod insight;
mod late_plugins;
mod local_disk;
mod maintenance;
mod one_writer;
mod orphans;
mod plugin_jobs;
mod postgres;
mod registration;
mod releases;
mod requests;
mod secrets;
mod stalls;
mod volume_api;
mod volume_cli;
mod volumes;
