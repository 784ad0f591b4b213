//! The agent's log, on standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use super::Config;

/// At lower levels these log whole frames, and so whatever secrets the frames carry.
const WIRE_LIBRARIES: [&str; 7] =
    ["axum", "h2", "hyper", "hyper_util", "tonic", "tower", "tungstenite"];

/// Starts the log, and says in it which settings have no effect.
pub(super) fn start(config: &Config) {
    let quieter = config.log_level.min(LevelFilter::WARN);
    let targets = Targets::new()
        .with_default(config.log_level)
        .with_targets(WIRE_LIBRARIES.map(|library| (library, quieter)));
    // Reporting a failed write would panic once the terminal has gone.
    let text = fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let format =
        if config.log_json { text.json().flatten_event(true).boxed() } else { text.boxed() };
    // It fails only if the process has a log already.
    let _ = tracing_subscriber::registry().with(format).with(targets).try_init();

    for ignored in &config.ignored {
        tracing::warn!("{ignored}");
    }
}
