//! Which drivers a node offers, and the attributes that Nomad's jobs constrain on.

use std::collections::BTreeMap;

use model::{Container, DriverInfo, RawExec};

use super::CgroupFacts;
use crate::{Config, DriversConfig, programs};

/// No Docker is installed. This is for jobs that constrain on it, which would match no node without.
const DOCKER_VERSION: &str = "20.10.0";

const RAW_EXEC_IS_OFF: &str =
    r#"disabled; enable it with plugin "raw_exec" { config { enabled = true } }"#;
const DENIED: &str = "disabled by driver.allowlist or driver.denylist in client.options";
const NO_CGROUPS: &str = "it needs an agent that runs as root, on a host with cgroups";

pub(super) fn detect(
    config: &Config,
    cgroups: Option<CgroupFacts>,
) -> BTreeMap<String, DriverInfo> {
    let lack = match cgroups {
        Some(cgroups) => {
            programs::default_runtime(cgroups.version == "2").err().map(|it| it.to_string())
        }
        None => Some(NO_CGROUPS.to_owned()),
    };
    let of_container = |name| match config.drivers.disabled.contains(name) {
        true => (name, Some(DENIED)),
        false => (name, lack.as_deref()),
    };
    let raw_exec = (RawExec::NAME, (!config.raw_exec.enabled).then_some(RAW_EXEC_IS_OFF));
    let describe = |(name, obstacle): (&str, Option<&str>)| {
        let description = obstacle.unwrap_or("Healthy").to_owned();
        (name.to_owned(), DriverInfo { usable: obstacle.is_none(), description })
    };
    DriversConfig::NAMES.map(of_container).into_iter().chain([raw_exec]).map(describe).collect()
}

/// An empty value stands for no attribute.
pub(super) fn attributes(
    config: &DriversConfig,
    drivers: &BTreeMap<String, DriverInfo>,
) -> Vec<(String, String)> {
    let mut attributes = Vec::new();
    for (name, _) in drivers.iter().filter(|(_, driver)| driver.usable) {
        attributes.push((format!("driver.{name}"), "1".to_owned()));
        if ![Container::DOCKER, Container::PODMAN].contains(&name.as_str()) {
            continue;
        }
        let (_, allowed) = config.of_images(name);
        let flag = |is_set: bool| if is_set { "true" } else { "" }.to_owned();
        let mut runtimes = allowed.allow_runtimes.clone();
        runtimes.retain(|name| programs::runtime_named(name).is_ok());
        let details = [
            ("os_type", "linux".to_owned()),
            ("privileged.enabled", flag(allowed.allow_privileged)),
            ("runtimes", runtimes.join(",")),
            ("version", if name == Container::DOCKER { DOCKER_VERSION } else { "" }.to_owned()),
            ("volumes.enabled", flag(allowed.allow_volumes)),
        ];
        attributes.extend(details.map(|(key, value)| (format!("driver.{name}.{key}"), value)));
    }
    attributes
}
