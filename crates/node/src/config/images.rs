//! Where images come from, and how long they are kept.

use std::time::Duration;

pub use oci::{Mirror, Registries, RegistrySettings, registry_name};

#[derive(Debug, Clone)]
pub struct ImagesConfig {
    /// The proxies and Docker's default config file are not set here, but by the environment.
    pub registries: Registries,
    /// For a task that gives none.
    pub pull_timeout: Duration,
    /// Whether unused images are removed.
    pub collects: bool,
    /// How long an image must have been unused.
    pub collect_delay: Duration,
}

impl Default for ImagesConfig {
    fn default() -> Self {
        Self {
            registries: Registries::default(),
            pull_timeout: Duration::from_secs(5 * 60),
            collects: true,
            collect_delay: Duration::from_secs(3 * 60),
        }
    }
}
