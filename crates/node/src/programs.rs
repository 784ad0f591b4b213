//! Finds the programs that containers need. It only looks at files, so it costs a start nothing.

use std::path::PathBuf;

/// A service's `PATH` often lacks the first kind, and Docker keeps its `init` in the last.
const USUAL_PLACES: &str =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/libexec/docker";

#[derive(Debug, thiserror::Error)]
#[error("this node has no {program}; install the package {package}")]
pub struct Missing {
    pub program: String,
    pub package: String,
}

/// `runc`, or else `crun`, which refuses a host that has both versions of cgroups.
pub fn default_runtime(is_cgroup_v2: bool) -> Result<PathBuf, Missing> {
    runtime_named("runc").or_else(|missing| find("crun").filter(|_| is_cgroup_v2).ok_or(missing))
}

/// By the name that Docker knows it by.
pub(crate) fn runtime_named(name: &str) -> Result<PathBuf, Missing> {
    let (program, package) = match name {
        "nvidia" => ("nvidia-container-runtime", "nvidia-container-toolkit"),
        name => (name, name),
    };
    find(program).ok_or_else(|| Missing { program: program.into(), package: package.into() })
}

/// A static program that serves as a container's first process.
pub fn init() -> Result<PathBuf, Missing> {
    let missing = || Missing { program: "tini-static".into(), package: "tini".into() };
    find("tini-static").or_else(|| find("docker-init")).ok_or_else(missing)
}

fn find(program: &str) -> Option<PathBuf> {
    let own = std::env::var_os("PATH").unwrap_or_default();
    let places = std::env::split_paths(&own).chain(std::env::split_paths(USUAL_PLACES));
    linux::files::find_program(program, places.filter(|place| place.is_absolute()))
}
