//! What the node says in the log of its tasks, its steps and its plugin.

mod plugin;
mod steps;
mod tasks;

pub(crate) use self::plugin::relay_plugin_log;
pub(crate) use self::steps::{alloc_of, log_step};
pub(crate) use self::tasks::Chronicle;
pub use self::tasks::TaskCounts;

/// Logs at a level that is not a constant, which `tracing` cannot.
macro_rules! log_at {
    ($level:expr, $($line:tt)*) => {
        match $level {
            tracing::Level::ERROR => tracing::error!($($line)*),
            tracing::Level::WARN => tracing::warn!($($line)*),
            tracing::Level::INFO => tracing::info!($($line)*),
            _ => tracing::debug!($($line)*),
        }
    };
}
use log_at;
