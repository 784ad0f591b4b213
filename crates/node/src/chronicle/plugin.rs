//! Copies the built-in plugin's log into the agent's, field by field.

use model::PluginId;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStderr;
use tracing::Level;

use super::log_at;

#[derive(Default, Deserialize)]
struct Line {
    level: String,
    message: String,
    volume: Option<String>,
    path: Option<String>,
    error: Option<String>,
    repeats: Option<u64>,
}

pub(crate) async fn relay_plugin_log(stderr: Option<ChildStderr>) {
    let Some(stderr) = stderr else { return };
    let mut lines = BufReader::new(stderr).split(b'\n');
    while let Ok(Some(text)) = lines.next_segment().await {
        // A panic, or its last words, are not JSON.
        let stray = |_| Line { message: String::from_utf8_lossy(&text).into(), ..Line::default() };
        let Line { level, message, volume, path, error, repeats } =
            serde_json::from_slice(&text).unwrap_or_else(stray);
        let (level, plugin) = (level.parse().unwrap_or(Level::WARN), PluginId::LOCAL);
        log_at!(level, plugin, volume, path, error, repeats, "{message}");
    }
}
