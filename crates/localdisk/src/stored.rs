//! Small JSON files that carry their format's version, and that a crash never leaves half written.

use std::fs;
use std::path::Path;

use linux::files::if_present;
use linux::{Context, durable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    value: T,
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = if_present(fs::read(path).context("read", path))? else { return Ok(None) };
    let damaged = |problem| Error::Damaged { path: path.to_owned(), problem };
    let unreadable = |error| damaged(format!("is damaged: {error}"));
    let Versioned { format, value: () } = serde_json::from_slice(&bytes).map_err(unreadable)?;
    if format != FORMAT {
        return Err(damaged(format!("has format {format}, and this release reads {FORMAT}")));
    }
    serde_json::from_slice(&bytes).map(Some).map_err(unreadable)
}

/// The caller makes sure that nobody else writes to `path` or `draft` meanwhile.
pub fn write(path: &Path, draft: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_vec_pretty(&Versioned { format: FORMAT, value });
    let mut text = text.context("encode", path)?;
    text.push(b'\n');
    Ok(durable::replace(path, draft, &text)?)
}
