//! An agent that runs containers, from a registry of the test's own.

use serde_json::json;
use testimage::Registry;

use super::Task;
use super::config::Builder;

impl Builder {
    /// Has it trust the registry, and log in to it from a Docker config file.
    pub fn registry(self, registry: &Registry) -> Self {
        self.registry_and(registry, "")
    }

    /// `keys` go in the `config` of `plugin "docker"` too.
    pub fn registry_and(self, registry: &Registry, keys: &str) -> Self {
        let (address, ca_file) = (&registry.address, registry.ca_file());
        let login = json!({ "username": Registry::USER, "password": Registry::PASSWORD });
        let logins = json!({ "auths": { address: login } }).to_string();
        let logins = super::write_file("docker/config.json", &logins);
        self.config(&format!(
            r#"
plugin "docker" {{
  config {{
    auth {{ config = {logins:?} }}
    registry "{address}" {{ ca_file = {ca_file:?} }}
    {keys}
  }}
}}
"#
        ))
    }
}

impl Task {
    /// Runs a script in a container of `image`.
    pub fn docker(image: &str, script: &str) -> Self {
        Self::shell(script).with(json!({ "Driver": "docker", "Config": { "image": image } }))
    }

    /// Runs a script under the `exec` driver.
    pub fn exec(script: &str) -> Self {
        Self::shell(script).with(json!({ "Driver": "exec" }))
    }

    /// Like [`Task::docker`], on the host's network, so that it needs no CNI plugin.
    pub fn docker_on_host(image: &str, script: &str) -> Self {
        Self::docker(image, script).config(json!({ "network_mode": "host" }))
    }
}
