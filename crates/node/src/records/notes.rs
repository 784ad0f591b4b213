//! What an agent leaves in its run directory about its configuration, for the next one. Like the
//! tasks that it is for, a note goes with a reboot. A node runs without one if it must.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::replace;

/// A note of another shape needs another name, so this is a part of it.
const FORMAT: u32 = 1;

fn file_name(name: &str) -> String {
    format!("{name}-v{FORMAT}.json")
}

pub(crate) fn read<T: DeserializeOwned>(run_dir: &Path, name: &str) -> Option<T> {
    let path = run_dir.join(file_name(name));
    let note = serde_json::from_slice(&std::fs::read(&path).ok()?);
    note.inspect_err(
        |error| tracing::warn!(path = %path.display(), %error, "ignoring a damaged note"),
    )
    .ok()
}

pub(crate) fn write(run_dir: &Path, name: &str, note: &impl Serialize) {
    let path = run_dir.join(file_name(name));
    let text = serde_json::to_string(note).map_err(std::io::Error::other);
    if let Err(error) = text.and_then(|text| replace(&path, &text, false)) {
        tracing::warn!(path = %path.display(), %error, "cannot leave a note for the next agent");
    }
}
