//! Reading the file that describes a namespace or a node pool.

use std::path::Path;

use anyhow::{Context, Result};
use jobspec::hcl1::{self, Body};
use serde::de::DeserializeOwned;

use super::input;

/// Reads the API's own JSON if the file holds that, and else lets `from_hcl` read it.
pub fn read<T: DeserializeOwned>(
    path: &Path,
    json: bool,
    from_hcl: fn(Body) -> Result<T>,
) -> Result<T> {
    let source = input::read(path)?;
    let text = source.text()?;
    if json || text.trim_start().starts_with('{') {
        return api::decode::from_slice(text.as_bytes()).context(source.name);
    }
    from_hcl(hcl1::parse(source)?.body())
}

/// Refuses by name the settings that Nomad has and that would do nothing here.
pub fn refuse(body: &mut Body, keys: &[&str]) -> Result<()> {
    match keys.iter().find(|key| !body.take(key).is_empty()) {
        Some(key) => Err(body.error(key, "is not supported yet").into()),
        None => Ok(()),
    }
}
