//! The documents that describe an image, in OCI's and Docker's formats alike.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::error::{PullError, Result, quoted};
use crate::index::{Choice, Listing, choices};
use crate::platform::{Machine, Platform};
use crate::{Digest, ImageConfig};

/// The media types of the manifests that are understood, for an `Accept` header.
pub(crate) const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
pub(crate) const CONFIG_TYPES: [&str; 4] = [
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
    "application/octet-stream",
    "",
];
/// The most that overlayfs stacks.
const MAX_LAYERS: usize = 500;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    #[serde(default)]
    media_type: String,
    pub digest: Digest,
    pub size: u64,
}

#[derive(Debug)]
pub(crate) enum Document {
    Index(Vec<Choice>),
    Manifest(Manifest),
}

#[derive(Debug)]
pub(crate) struct Manifest {
    pub config: Descriptor,
    /// The lowest first.
    pub layers: Vec<Descriptor>,
}

impl Document {
    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields {
            schema_version: u32,
            manifests: Option<Vec<Listing>>,
            config: Option<Descriptor>,
            #[serde(default, deserialize_with = "or_default")]
            layers: Vec<Descriptor>,
        }

        let unusable = |cause: &str| PullError::unusable("its manifest", cause);
        let Fields { schema_version, manifests, config, layers } =
            serde_json::from_slice(json).map_err(|error| unusable(&error.to_string()))?;
        match (schema_version, manifests, config) {
            (1, ..) => Err(unusable("it is in Docker's obsolete schema 1; push the image again")),
            (2, Some(manifests), None) => {
                choices(manifests).map(Self::Index).map_err(|error| unusable(&error.to_string()))
            }
            (2, None, Some(config)) if !CONFIG_TYPES.contains(&config.media_type.as_str()) => {
                Err(unusable(&format!("it is not of an image, but of {}", config.media_type)))
            }
            (2, None, Some(_)) if layers.iter().any(|it| it.media_type.ends_with("+encrypted")) => {
                Err(unusable("its layers are encrypted"))
            }
            (2, None, Some(config)) => Ok(Self::Manifest(Manifest { config, layers })),
            _ => Err(unusable("it is neither an index nor an image's manifest of schema 2")),
        }
    }
}

/// What an image's configuration says.
#[derive(Debug)]
pub(crate) struct Description {
    pub id: Digest,
    /// The digests of its layers once they are uncompressed, the lowest first.
    pub diff_ids: Vec<Digest>,
    pub config: ImageConfig,
}

impl Description {
    /// `layers` is how many the manifest lists.
    pub fn parse(json: &[u8], layers: usize, machine: &Machine) -> Result<Self> {
        #[derive(Deserialize)]
        struct Fields {
            #[serde(default, deserialize_with = "or_default")]
            config: Process,
            rootfs: Root,
        }
        #[derive(Deserialize)]
        struct Root {
            #[serde(rename = "type")]
            kind: Option<String>,
            #[serde(default, deserialize_with = "or_default")]
            diff_ids: Vec<Digest>,
        }

        let unusable = |cause: String| PullError::unusable("its configuration", cause);
        let malformed = |error: serde_json::Error| unusable(error.to_string());
        let platform: Platform = serde_json::from_slice(json).map_err(malformed)?;
        if !machine.may_run(&platform) {
            let (offered, wanted) = (platform.to_string(), machine.to_string());
            return Err(PullError::WrongPlatform { offered, wanted });
        }
        let Fields { config, rootfs } = serde_json::from_slice(json).map_err(malformed)?;
        if let Some(kind) = rootfs.kind.filter(|kind| !["", "layers"].contains(&kind.as_str())) {
            return Err(unusable(format!("its root is of the unknown type {:?}", quoted(&kind))));
        }
        match rootfs.diff_ids.len() {
            count if count > MAX_LAYERS => {
                Err(unusable(format!("it has {count} layers, and the limit is {MAX_LAYERS}")))
            }
            count if count != layers => {
                Err(unusable(format!("it lists {count} layers, and its manifest {layers}")))
            }
            _ => {
                Ok(Self { id: Digest::of(json), diff_ids: rootfs.diff_ids, config: config.into() })
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Process {
    entrypoint: Option<Words>,
    cmd: Option<Words>,
    env: Option<Vec<String>>,
    user: Option<String>,
    working_dir: Option<String>,
    stop_signal: Option<String>,
    volumes: Option<BTreeMap<String, IgnoredAny>>,
}

/// Docker takes one string for a list of one.
#[derive(Deserialize)]
#[serde(untagged)]
enum Words {
    One(String),
    Many(Vec<String>),
}

impl From<Process> for ImageConfig {
    fn from(process: Process) -> Self {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let list = |words| match words {
            Some(Words::One(word)) => vec![word],
            Some(Words::Many(words)) => words,
            None => Vec::new(),
        };
        Self {
            entrypoint: list(process.entrypoint),
            command: list(process.cmd),
            env: process.env.unwrap_or_default(),
            user: given(process.user),
            working_dir: given(process.working_dir),
            stop_signal: given(process.stop_signal),
            volumes: process.volumes.unwrap_or_default().into_keys().collect(),
        }
    }
}

/// Go writes an empty list or map as `null`.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> std::result::Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::index::suitable;

    #[test]
    fn what_is_not_an_image_is_refused_by_name() {
        let blob = |kind: &str| json!({ "mediaType": kind, "digest": Digest::of(b""), "size": 0 });
        for (document, words) in [
            (json!({ "schemaVersion": 1, "fsLayers": [] }), "schema 1"),
            (json!({ "schemaVersion": 2, "config": blob("x/helm") }), "but of x/helm"),
            (json!({ "schemaVersion": 2, "config": blob(""), "manifests": [] }), "neither"),
            (json!({ "schemaVersion": 2, "manifests": [{ "digest": "sha256:../x" }] }), "a digest"),
            (
                json!({ "schemaVersion": 2, "config": blob(""), "layers": [blob("t+encrypted")] }),
                "encrypted",
            ),
        ] {
            let error = Document::parse(document.to_string().as_bytes()).unwrap_err();
            assert!(error.to_string().contains(words) && !error.may_pass(), "{error}");
        }
    }

    #[test]
    fn an_index_may_list_what_is_unknown() {
        let (other, image) = (Digest::of(b"other"), Digest::of(b"image"));
        for stranger in [
            json!({ "mediaType": "application/xml", "digest": other, "size": 1 }),
            json!({ "artifactType": "application/spdx+json", "digest": other, "size": 1 }),
            json!({ "digest": format!("blake3:{}", other.hex()), "size": 1 }),
        ] {
            let entries = [stranger, json!({ "digest": image, "size": 1 })];
            let json = json!({ "schemaVersion": 2, "manifests": entries }).to_string();
            let Document::Index(index) = Document::parse(json.as_bytes()).unwrap() else {
                panic!("{json} is an index");
            };
            assert_eq!(suitable(&index, &Machine::this()), std::slice::from_ref(&image), "{json}");
        }
    }

    #[test]
    fn a_root_that_is_not_made_of_layers_is_refused() {
        let parse = |kind: &str| {
            let json = json!({ "rootfs": { "type": kind, "diff_ids": [] } }).to_string();
            Description::parse(json.as_bytes(), 0, &Machine::this())
        };
        parse("layers").unwrap();
        let error = parse("layers+base").unwrap_err();
        assert!(error.to_string().contains("layers+base") && !error.may_pass(), "{error}");
    }

    #[test]
    fn a_configuration_is_read_as_go_writes_it() {
        let json = br#"{"config": {"Entrypoint": null, "Cmd": "sh", "User": "", "Env": null,
            "Volumes": {"/data": {}}, "StopSignal": "SIGQUIT"}, "rootfs": {"diff_ids": null}}"#;
        let expected = ImageConfig {
            command: vec!["sh".into()],
            stop_signal: Some("SIGQUIT".into()),
            volumes: vec!["/data".into()],
            ..ImageConfig::default()
        };
        assert_eq!(Description::parse(json, 0, &Machine::this()).unwrap().config, expected);
        let error = Description::parse(json, 1, &Machine::this()).unwrap_err();
        assert!(error.to_string().contains("lists 0 layers"), "{error}");
    }
}
