//! Finds an image by Docker's `manifest.json`, or else by the `index.json` of an OCI layout.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::members::Members;
use super::{Error, Member, Saved};
use crate::index::{MAX_DOCUMENTS, MAX_NESTING, may_be_image};
use crate::layer::limits::Limit;
use crate::{Digest, layer};

const NAME_ANNOTATIONS: [&str; 2] =
    ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
const MAX_NAMES_IN_ERROR: usize = 10;
/// Each is looked up, perhaps through many links.
const LISTED: Limit = Limit::new(1024, "layers or manifests in one list");

type IsWanted<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerImage {
    config: PathBuf,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<PathBuf>>,
}

/// An index, or a manifest.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: Option<String>,
    artifact_type: Option<String>,
    digest: String,
    platform: Option<Platform>,
    annotations: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

pub fn image(
    members: &Members,
    is_wanted: IsWanted<'_>,
    architecture: &str,
) -> Result<Saved, Error> {
    let (docker, oci) = (Path::new("manifest.json"), Path::new("index.json"));
    if members.find(docker).is_ok() {
        let images = parse(docker, &members.document(docker)?)?;
        docker_image(members, images, is_wanted)
    } else if members.find(oci).is_ok() {
        let index: Document = parse(oci, &members.document(oci)?)?;
        let named = named(index.images().unwrap_or_default(), Descriptor::names, is_wanted)?;
        oci_image(members, named, architecture)
    } else {
        Err(Error::NoCatalog)
    }
}

fn docker_image(
    members: &Members,
    images: Vec<DockerImage>,
    is_wanted: IsWanted<'_>,
) -> Result<Saved, Error> {
    let names = |image: &DockerImage| image.repo_tags.clone().unwrap_or_default();
    let image = named(images, names, is_wanted)?.swap_remove(0);
    let layers = find_all(members, &image.layers.unwrap_or_default())?;
    Ok(Saved { config: members.document(&image.config)?, layers })
}

fn oci_image(members: &Members, top: Vec<Descriptor>, architecture: &str) -> Result<Saved, Error> {
    let invalid = |why: String| Error::invalid(Path::new("index.json"), why);
    // What is yet to be tried, the best last, each with the number of nested indexes above it.
    let (mut ahead, mut choices, mut depth) = (Vec::new(), top, 0);
    for _ in 0..MAX_DOCUMENTS {
        if depth > MAX_NESTING {
            return Err(invalid(format!("it nests more than {MAX_NESTING} indexes")));
        }
        let suitable = for_platform(members, choices, architecture)?;
        ahead.extend(suitable.into_iter().rev().map(|choice| (choice, depth)));
        let none = || Error::NoSuchPlatform { architecture: architecture.to_owned() };
        let (chosen, above) = ahead.pop().ok_or_else(none)?;
        let document: Document = parse(&chosen.path(), &chosen.read(members)?)?;
        if let Some(config) = document.config {
            let paths = Vec::from_iter(document.layers.iter().flatten().map(Descriptor::path));
            let layers = find_all(members, &paths)?;
            return Ok(Saved { config: config.read(members)?, layers });
        }
        let neither = || Error::invalid(&chosen.path(), "it is neither a manifest nor an index");
        (choices, depth) = (document.images().ok_or_else(neither)?, above + 1);
    }
    Err(invalid(format!("it leads to no image within {MAX_DOCUMENTS} documents")))
}

fn find_all(members: &Members, paths: &[PathBuf]) -> Result<Vec<Member>, Error> {
    check_length(paths)?;
    paths.iter().map(|path| members.find(path)).collect()
}

fn check_length<T>(list: &[T]) -> Result<(), layer::Error> {
    LISTED.check(list.len() as u64).map_err(layer::Error::reading)
}

/// The images that are wanted, of which there is at least one.
fn named<T>(
    mut images: Vec<T>,
    names: impl Fn(&T) -> Vec<String>,
    is_wanted: IsWanted<'_>,
) -> Result<Vec<T>, Error> {
    if matches!(&images[..], [lone] if !names(lone).iter().any(|name| name.contains([':', '/']))) {
        return Ok(images);
    }
    let some_names = images.iter().flat_map(&names).take(MAX_NAMES_IN_ERROR).collect();
    images.retain(|image| names(image).iter().any(|name| is_wanted(name)));
    if images.is_empty() { Err(Error::NoSuchImage { names: some_names }) } else { Ok(images) }
}

/// The best first. An index may list platforms that were not saved. The lowest variant runs on the
/// most machines.
fn for_platform(
    members: &Members,
    mut choices: Vec<Descriptor>,
    architecture: &str,
) -> Result<Vec<Descriptor>, Error> {
    check_length(&choices)?;
    let fits =
        |platform: &Platform| platform.os == "linux" && platform.architecture == architecture;
    choices.retain(|choice| choice.platform.as_ref().is_none_or(fits));
    choices.sort_by_cached_key(|choice| {
        let variant = choice.platform.as_ref().map(|platform| platform.variant.clone());
        (members.find(&choice.path()).is_err(), variant.is_none(), variant)
    });
    Ok(choices)
}

impl Document {
    /// `None` unless it is an index.
    fn images(self) -> Option<Vec<Descriptor>> {
        let mut listed = self.manifests?;
        listed.retain(|it| {
            may_be_image(it.media_type.as_deref(), it.artifact_type.as_deref(), &it.digest)
        });
        Some(listed)
    }
}

impl Descriptor {
    fn names(&self) -> Vec<String> {
        let name = |key| self.annotations.as_ref()?.get(key).cloned();
        NAME_ANNOTATIONS.into_iter().filter_map(name).collect()
    }

    /// It is only ever looked up among the archive's members.
    fn path(&self) -> PathBuf {
        format!("blobs/{}", self.digest.replacen(':', "/", 1)).into()
    }

    fn read(&self, members: &Members) -> Result<Vec<u8>, Error> {
        let bytes = members.document(&self.path())?;
        let actual = Digest::of(&bytes);
        if actual.as_str() != self.digest {
            return Err(Error::invalid(&self.path(), format!("its digest is {actual}")));
        }
        Ok(bytes)
    }
}

fn parse<T: DeserializeOwned>(path: &Path, json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|error| Error::invalid(path, error))
}
