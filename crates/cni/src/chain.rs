//! A network's configuration: its name, and its plugins in the order of an ADD.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::PortMapping;

/// Far more than any real network has. Each costs a process.
const MAX_PLUGINS: usize = 32;
/// The versions of the specification whose results are understood, the highest first.
const VERSIONS: [&str; 7] = ["1.1.0", "1.0.0", "0.4.0", "0.3.1", "0.3.0", "0.2.0", "0.1.0"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub name: String,
    /// Of the specification.
    pub(crate) version: Option<String>,
    /// The versions that the file leaves a choice of, the highest first. A mark holds only the one
    /// that was chosen.
    #[serde(skip)]
    pub(crate) choices: Vec<&'static str>,
    /// Empty for a namespace with loopback alone.
    pub(crate) plugins: Vec<Plugin>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Plugin(pub Value);

impl Plugin {
    pub fn program(&self) -> &str {
        self.0["type"].as_str().unwrap_or_default()
    }

    /// The plugin that it asks for addresses.
    pub fn ipam(&self) -> Option<&str> {
        self.0["ipam"]["type"].as_str().filter(|name| !name.is_empty())
    }
}

impl Chain {
    /// Reads a list of plugins or a single one, whatever its file is called.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let document: Value = serde_json::from_slice(text).map_err(|error| error.to_string())?;
        let name = document["name"].as_str().ok_or("it has no \"name\"")?.to_owned();
        if !is_plain(&name) {
            return Err(format!(
                "its name, {name:?}, is not letters, digits, \"_\", \".\" and \"-\""
            ));
        }
        let plugins = match &document["plugins"] {
            Value::Null => vec![Plugin(document.clone())],
            Value::Array(list) if (1..=MAX_PLUGINS).contains(&list.len()) => {
                list.iter().cloned().map(Plugin).collect()
            }
            _ => return Err(format!("\"plugins\" is not a list of 1 to {MAX_PLUGINS}")),
        };
        if let Some(index) = plugins.iter().position(|plugin| !is_plain(plugin.program())) {
            return Err(format!("plugin {} has no \"type\" that is a program's name", index + 1));
        }
        if let Some(index) = plugins.iter().position(|it| !it.ipam().is_none_or(is_plain)) {
            return Err(format!("plugin {} has an \"ipam\" that names no program", index + 1));
        }
        let version = version_of(&document)?;
        let choices = choices_of(&document, version.as_deref());
        Ok(Self { name, version, choices, plugins })
    }

    /// All that an ADD runs, by itself or through another.
    pub(crate) fn programs(&self) -> impl Iterator<Item = &str> {
        self.plugins.iter().flat_map(|it| [Some(it.program()), it.ipam()]).flatten()
    }

    /// What `plugin` reads on its standard input.
    pub(crate) fn input(
        &self,
        plugin: &Plugin,
        ports: &[PortMapping],
        previous: Option<&Value>,
    ) -> Value {
        let mut input: Map<_, _> = plugin.0.as_object().cloned().unwrap_or_default();
        // These are the runtime's alone to set.
        input.retain(|key, _| key != "prevResult" && !key.starts_with("cni.dev/"));
        input.insert("name".into(), json!(self.name));
        input.extend(self.version.iter().map(|version| ("cniVersion".into(), json!(version))));
        input.extend(previous.map(|result| ("prevResult".into(), result.clone())));
        let capabilities = input.remove("capabilities").unwrap_or_default();
        if capabilities["portMappings"] == true && !ports.is_empty() {
            let mappings: Vec<_> = ports.iter().flat_map(PortMapping::capability).collect();
            input.insert("runtimeConfig".into(), json!({"portMappings": mappings}));
        }
        input.into()
    }
}

/// The one to use unless the plugins agree on another. Of several, they are likeliest to know the
/// lowest.
fn version_of(document: &Value) -> Result<Option<String>, String> {
    match &document["cniVersion"] {
        Value::String(version) => Ok(Some(version.clone())),
        Value::Null => {
            let versions = document["cniVersions"].as_array().into_iter().flatten();
            Ok(versions.filter_map(Value::as_str).min().map(str::to_owned))
        }
        _ => Err("\"cniVersion\" is not a string".into()),
    }
}

/// Empty if the file offers nothing but `usual`.
fn choices_of(document: &Value, usual: Option<&str>) -> Vec<&'static str> {
    let listed = document["cniVersions"].as_array().map_or(&[][..], Vec::as_slice);
    let is_offered = |version: &&str| usual == Some(*version) || listed.contains(&json!(version));
    let offered = Vec::from_iter(VERSIONS.into_iter().filter(is_offered));
    if offered == usual.as_slice() { Vec::new() } else { offered }
}

/// The specification's rule for a network's name, which also keeps it within one part of a path.
fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(document: Value) -> Result<Chain, String> {
        Chain::parse(document.to_string().as_bytes())
    }

    #[test]
    fn a_plugin_gets_the_networks_name_and_only_the_capabilities_that_it_declares() {
        let plugins = json!([
            {"type": "a", "name": "other", "own": [1], "prevResult": {}, "cni.dev/x": 1},
            {"type": "b", "capabilities": {"portMappings": true, "mac": true}},
        ]);
        let chain = parse(json!({"cniVersion": "1.0.0", "name": "n", "plugins": plugins})).unwrap();
        let ports = [PortMapping { address: Some([10, 0, 0, 1].into()), host: 8080, inside: 80 }];
        assert_eq!(
            chain.input(&chain.plugins[0], &ports, None),
            json!({"type": "a", "name": "n", "cniVersion": "1.0.0", "own": [1]})
        );
        let mappings = ["tcp", "udp"].map(|protocol| {
            json!({"hostIP": "10.0.0.1", "hostPort": 8080, "containerPort": 80, "protocol": protocol})
        });
        assert_eq!(
            chain.input(&chain.plugins[1], &ports, Some(&json!({"ips": []}))),
            json!({
                "type": "b", "name": "n", "cniVersion": "1.0.0",
                "prevResult": {"ips": []}, "runtimeConfig": {"portMappings": mappings},
            })
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (document, expected) in [
            (json!([]), "no \"name\""),
            (json!({"name": "../x", "type": "a"}), "\"../x\", is not letters"),
            (json!({"name": "n"}), "plugin 1 has no \"type\""),
            (json!({"name": "n", "plugins": [{"type": "a"}, {"type": "/bin/sh"}]}), "plugin 2"),
            (json!({"name": "n", "type": "a", "ipam": {"type": "../b"}}), "an \"ipam\""),
            (json!({"name": "n", "plugins": []}), "1 to 32"),
            (json!({"name": "n", "type": "a", "cniVersion": 1.0}), "not a string"),
        ] {
            let mistake = parse(document).unwrap_err();
            assert!(mistake.contains(expected), "{mistake}");
        }
        assert!(Chain::parse(&[b'['; 100_000]).unwrap_err().contains("recursion limit"));
    }

    proptest! {
        #[test]
        fn no_name_that_is_accepted_leaves_its_directory(name in "[a/.\\x00-]{0,4}", kind in "[a/.]{0,4}") {
            if let Ok(chain) = parse(json!({"name": name, "type": kind})) {
                for part in [&chain.name, chain.plugins[0].program()] {
                    prop_assert_eq!(std::path::Path::new(part).file_name(), Some(part.as_ref()));
                }
            }
        }
    }
}
