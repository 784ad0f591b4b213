//! Volumes, plugins, pools and profiles.

mod commands;
pub mod external;
pub mod operations;
pub mod plugins;
pub mod pools;
pub mod profiles;
pub mod provision;
pub mod releases;
pub mod volumes;
