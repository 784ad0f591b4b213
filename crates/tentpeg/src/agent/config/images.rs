//! The keys of `plugin "docker"` that say where images come from, and how long they are kept.

use std::path::PathBuf;
use std::time::Duration;

use jobspec::hcl1::Body;
use jobspec::{Diagnostic, Diagnostics};
use node::{ImagesConfig, RegistrySettings};

use super::reading::{Unhonoured, merge, parsed, set};

/// `body` is the plugin's `config` block. Keys that are not about images are left in it.
pub(super) fn read(
    body: &mut Body,
    images: &mut ImagesConfig,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostics> {
    let registries = &mut images.registries;
    merge::<Duration>(&mut images.pull_timeout, body.duration("image_pull_timeout")?);
    merge::<Duration>(&mut registries.stall_timeout, body.duration("pull_activity_timeout")?);
    if let Some(mut auth) = body.block("auth")? {
        registries.logins.file = path(&mut auth, "config")?;
        registries.logins.helper = parsed(&mut auth, "helper", helper)?;
        auth.finish()?;
    }
    for (host, block) in body.labelled_blocks("registry")? {
        let mistake = |cause: String| block.location().error(format!("registry {host:?}: {cause}"));
        let name = node::registry_name(&host).map_err(|cause| mistake(cause.to_string()))?;
        if registries.hosts.contains_key(&name) {
            return Err(mistake("it has another block already".into()).into());
        }
        registries.hosts.insert(name, registry(block)?);
    }
    if let Some(mut gc) = body.block("gc")? {
        set(&mut images.collects, gc.bool("image")?);
        set(&mut images.collect_delay, gc.duration("image_delay")?);
        let reason = "nothing is left of a container once it has ended";
        unhonoured.ignore(&mut gc, &["container", "dangling_containers"], reason);
        gc.finish()?;
    }
    Ok(())
}

fn registry(mut block: Body) -> Result<RegistrySettings, Diagnostics> {
    let client_files = match (path(&mut block, "cert_file")?, path(&mut block, "key_file")?) {
        (Some(_), None) => return Err(block.error("cert_file", "it needs a key_file").into()),
        (None, Some(_)) => return Err(block.error("key_file", "it needs a cert_file").into()),
        (certificate, key) => certificate.zip(key),
    };
    let mirrors = block.list("mirrors")?.unwrap_or_default();
    let mirrors = mirrors.iter().map(|mirror| mirror.parse()).collect::<Result<_, _>>();
    let settings = RegistrySettings {
        ca_file: path(&mut block, "ca_file")?,
        client_files,
        insecure: block.bool("insecure")?,
        mirrors: mirrors.map_err(|cause| block.error("mirrors", cause))?,
    };
    block.finish()?;
    Ok(settings)
}

fn path(body: &mut Body, key: &str) -> Result<Option<PathBuf>, Diagnostic> {
    parsed(body, key, |text| std::path::absolute(text))
}

fn helper(name: &str) -> Result<String, &'static str> {
    match name.contains('/') {
        true => Err("give what follows `docker-credential-` in the name of a program on PATH"),
        false => Ok(name.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{BOTH, load, node};
    use super::*;

    fn plugin(keys: &str) -> String {
        format!("plugin \"docker\" {{\n config {{\n {keys} \n }}\n }}")
    }

    #[test]
    fn the_keys_reach_the_node() {
        let keys = r#"
            image_pull_timeout = "20m"
            pull_activity_timeout = "1m"
            auth { config = "/etc/logins.json", helper = "ecr-login" }
            gc { image = false, image_delay = "0s", dangling_containers { enabled = true } }
            registry "index.docker.io" { mirrors = ["http://cache.test:5000/hub/"] }
            registry "own.test:443" { ca_file = "/ca", cert_file = "/cert", key_file = "/key" }
            registry "plain.test" { insecure = true }"#;
        let ImagesConfig { registries, pull_timeout, collects, collect_delay } =
            node(&[&plugin(keys)]).images;
        let minutes = [20, 1, 0].map(Duration::from_mins);
        assert_eq!([pull_timeout, registries.stall_timeout, collect_delay], minutes);
        assert!(!collects);
        assert_eq!(registries.logins.file, Some("/etc/logins.json".into()));
        assert_eq!(registries.logins.helper.as_deref(), Some("ecr-login"));
        let hosts = registries.hosts;
        assert_eq!(hosts["docker.io"].mirrors, ["http://cache.test:5000/hub".parse().unwrap()]);
        assert_eq!(hosts["own.test:443"].ca_file, Some("/ca".into()));
        assert_eq!(hosts["own.test:443"].client_files, Some(("/cert".into(), "/key".into())));
        assert_eq!(hosts["plain.test"].insecure, Some(true));
    }

    #[test]
    fn a_mistake_is_named() {
        for (keys, words) in [
            (r#"registry "https://a.test" {}"#, "a registry is HOST or HOST:PORT"),
            ("registry \"docker.io\" {}\nregistry \"index.docker.io\" {}", "another block"),
            (r#"registry "a.test" { cert_file = "/cert" }"#, "needs a key_file"),
            (r#"registry "a.test" { mirrors = ["ftp://b.test"] }"#, "mirrors"),
            (r#"registry "a.test" { mirror = "b.test" }"#, "mirrors"),
            (r#"auth { helper = "/bin/helper" }"#, "on PATH"),
        ] {
            let error = load(&[BOTH, &plugin(keys)], &[]).err().unwrap();
            assert!(error.contains(words), "{keys}: {error}");
        }
    }
}
