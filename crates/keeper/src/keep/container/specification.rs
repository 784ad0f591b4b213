//! The little that the keeper reads and changes in a container's specification.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use model::Propagation;
use serde_json::{Value, json};

use super::bundle::Bundle;
use crate::{Container, WindowSize};

/// Adds what follows from how the keeper sets the stage.
pub(super) fn complete(container: &mut Container, bundle: &Bundle) {
    let Some(Value::Object(linux)) = container.specification.get_mut("linux") else { return };
    let is_shared = container.sources.iter().any(|it| it.propagation == Propagation::Bidirectional);
    linux.insert("rootfsPropagation".into(), json!(if is_shared { "rshared" } else { "rslave" }));
    // runc refuses a comma in the path of a namespace, and the stage's may have one.
    let (keeper, descriptor) = (std::process::id(), bundle.tree().as_fd().as_raw_fd());
    let namespaces = linux.get_mut("namespaces").and_then(Value::as_array_mut);
    for path in namespaces.into_iter().flatten().filter_map(|it| it.get_mut("path")) {
        let staged = path.as_str().map(|it| Path::new(it).strip_prefix(container.stage.bundle()));
        if let Some(Ok(rest)) = staged {
            *path = json!(format!("/proc/{keeper}/fd/{descriptor}/{}", rest.display()));
        }
    }
}

/// In place of any other that it would have.
pub(super) fn join_pid_namespace(container: &mut Container, path: &Path) {
    let namespaces = &mut container.specification["linux"]["namespaces"];
    let others = namespaces.as_array().into_iter().flatten().filter(|it| it["type"] != "pid");
    *namespaces = others.cloned().chain([json!({ "type": "pid", "path": path })]).collect();
}

pub(in crate::keep) fn uid(container: &Container) -> Option<u32> {
    container.specification["process"]["user"]["uid"].as_u64()?.try_into().ok()
}

/// Where the container sees its sources.
pub(super) fn destinations(container: &Container) -> BTreeSet<PathBuf> {
    let sources: Vec<_> =
        (0..container.sources.len()).map(|it| container.stage.source(it)).collect();
    let is_source = |path: &str| sources.iter().any(|source| source == Path::new(path));
    let mounts = container.specification["mounts"].as_array().into_iter().flatten();
    let binds = mounts.filter(|mount| mount["source"].as_str().is_some_and(is_source));
    binds.filter_map(|mount| Some(Path::new("/").join(mount["destination"].as_str()?))).collect()
}

/// The container's own process, but for its command and its terminal.
pub(super) fn process_for(
    specification: &[u8],
    command: Vec<&str>,
    terminal: Option<WindowSize>,
) -> serde_json::Result<Vec<u8>> {
    #[derive(serde::Deserialize)]
    struct Specification {
        process: serde_json::Map<String, Value>,
    }
    let Specification { mut process } = serde_json::from_slice(specification)?;
    process.insert("args".into(), json!(command));
    process.insert("terminal".into(), json!(terminal.is_some()));
    if let Some(WindowSize { rows, columns }) = terminal {
        process.insert("consoleSize".into(), json!({ "height": rows, "width": columns }));
        let is_term =
            |variable: &Value| variable.as_str().is_some_and(|it| it.starts_with("TERM="));
        if let Some(Value::Array(env)) = process.get_mut("env")
            && !env.iter().any(is_term)
        {
            env.push(json!("TERM=xterm"));
        }
    }
    serde_json::to_vec(&process)
}
