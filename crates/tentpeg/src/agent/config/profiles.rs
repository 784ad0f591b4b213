//! The `server` block's `storage_profiles`, which replaces the whole of an earlier one.

use jobspec::Diagnostics;
use jobspec::hcl1::Body;
use server::{ProfileUri, ProfileWatch};

use super::reading::{parsed, unquoted};
use super::server::SHORTEST_PERIOD;
use super::value;

/// An error quotes no line, since the URI may hold a password.
pub(super) fn read(block: Body) -> Result<ProfileWatch, Diagnostics> {
    watch(block).map_err(|errors| errors.map(unquoted))
}

fn watch(mut block: Body) -> Result<ProfileWatch, Diagnostics> {
    let uri: Option<ProfileUri> = parsed(&mut block, "uri", str::parse)?;
    let poll_interval = block.duration("poll_interval")?.filter(|interval| !interval.is_zero());
    let ca_file = parsed(&mut block, "ca_file", value::absolute_path)?;
    block.clone().finish()?;
    let refusal = |key, message: &str| Diagnostics::from(block.error(key, message));
    let uri = uri.ok_or_else(|| refusal("uri", "this is required"))?;
    if poll_interval.is_some_and(|interval| interval < SHORTEST_PERIOD) {
        return Err(refusal("poll_interval", &format!("must be at least {SHORTEST_PERIOD:?}")));
    }
    if ca_file.is_some() && matches!(uri, ProfileUri::File(_)) {
        return Err(refusal("ca_file", "this is for an https:// uri"));
    }
    Ok(ProfileWatch { uri, poll_interval, ca_file })
}
