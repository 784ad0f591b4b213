//! The keys of `plugin "docker"` that say where images come from, and how long they are kept.

// SCAFFOLD
#![allow(dead_code, unused_variables)]

use jobspec::Diagnostics;
use jobspec::hcl1::Body;

use super::reading::Unhonoured;

/// `body` is the plugin's `config` block. Keys that are not about images are left in it.
pub(super) fn read(
    body: &mut Body,
    images: &mut node::ImagesConfig,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostics> {
    Ok(())
}
