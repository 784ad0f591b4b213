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
    *images = ImagesConfig::default();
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
