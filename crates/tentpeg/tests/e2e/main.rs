//! Stories that drive the real `tentpeg` binary on the real kernel, each in namespaces of its own.

#![allow(clippy::unwrap_used, reason = "the harness fails a test by panicking")]

mod agent;
mod agent_config;
mod artifacts;
mod basics;
mod benchmarks;
mod cli;
mod cluster;
mod containers;
mod crash_matrix;
mod csi_plugin_command;
mod deployments;
mod dev;
mod disks_and_mounts;
mod doctor;
mod ephemeral_disks;
mod exits;
mod found_on_the_host;
mod harness;
mod host_contract;
mod http_api;
mod http_calls;
mod install;
mod kills_finish;
mod lifecycle;
mod limits;
mod logs;
mod metrics;
mod no_stale_start;
mod nomad_cli;
mod openapi;
mod pools;
mod postgres;
mod power_cuts;
mod prestop;
mod profile_watch;
mod python_nomad;
mod reconfiguration;
mod schedules;
mod scheduling;
mod services;
mod storage;
mod storage_api;
mod task_environment;
mod templates;
mod traefik;
mod ui;
mod upgrades;
mod variables;
mod versions;
mod volume_api;
mod volume_cli;
mod volumes;
mod why_and_audit;

testplugin::entry_point!();
