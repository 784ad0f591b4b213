//! The entries of an index: which of them may be images, and which suits this machine.

use serde::Deserialize;

use crate::Digest;
use crate::digest::BadDigest;
use crate::error::PullError;
use crate::manifest::{CONFIG_TYPES, MANIFEST_TYPES};
use crate::platform::{Machine, Platform};

/// It is chosen like any other, so that it can be refused by name.
const DOCKER_SCHEMA_1: &str = "application/vnd.docker.distribution.manifest.v1";
const MAX_PLATFORMS_NAMED: usize = 12;
/// How deep indexes may be inside one another.
pub(crate) const MAX_NESTING: usize = 4;
/// The manifests and indexes that are read in search of one image.
pub(crate) const MAX_DOCUMENTS: usize = 32;

/// An entry as it is written.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Listing {
    media_type: Option<String>,
    artifact_type: Option<String>,
    digest: String,
    platform: Option<Platform>,
}

/// An entry that may lead to an image.
#[derive(Debug)]
pub(crate) struct Choice {
    digest: Digest,
    platform: Option<Platform>,
}

/// An index may list anything, and what is not understood must not keep its images from use.
pub(crate) fn may_be_image(
    media_type: Option<&str>,
    artifact_type: Option<&str>,
    digest: &str,
) -> bool {
    let is_manifest = |kind: &str| {
        kind.is_empty()
            || kind.starts_with(DOCKER_SCHEMA_1)
            || MANIFEST_TYPES.split(", ").any(|known| known == kind)
    };
    media_type.is_none_or(is_manifest)
        && artifact_type.is_none_or(|kind| CONFIG_TYPES.contains(&kind))
        && digest.split_once(':').is_none_or(|(name, _)| matches!(name, "sha256" | "sha512"))
}

pub(crate) fn choices(mut index: Vec<Listing>) -> Result<Vec<Choice>, BadDigest> {
    index.retain(|it| {
        may_be_image(it.media_type.as_deref(), it.artifact_type.as_deref(), &it.digest)
    });
    let choice = |it: Listing| Ok(Choice { digest: it.digest.parse()?, platform: it.platform });
    index.into_iter().map(choice).collect()
}

/// The entries that suit the machine, the best first. Those that name no platform come last.
pub(crate) fn suitable(index: &[Choice], machine: &Machine) -> Vec<Digest> {
    let rank = |it: &Choice| it.platform.as_ref().map_or(Some(usize::MAX), |it| machine.rank(it));
    let mut ranked = Vec::from_iter(index.iter().filter_map(|it| Some((rank(it)?, &it.digest))));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, digest)| digest.clone()).collect()
}

/// The error for an index that has nothing suitable.
pub(crate) fn wrong_platform(index: &[Choice], machine: &Machine) -> PullError {
    let names = index.iter().flat_map(|entry| &entry.platform).map(Platform::to_string);
    // Attestations are listed under this name.
    let names = names.filter(|name| name != "unknown/unknown").take(MAX_PLATFORMS_NAMED);
    let offered = names.reduce(|list, name| format!("{list}, {name}"));
    let offered = offered.unwrap_or_else(|| "no platform".to_owned());
    PullError::WrongPlatform { offered, wanted: machine.to_string() }
}
