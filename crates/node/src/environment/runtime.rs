//! The `NOMAD_*` variables that tell a task who and where it is.

use std::net::SocketAddr;
use std::path::PathBuf;

use model::{CoreSet, MemoryMax, Port, TaskGrant};

use super::{Context, Variables};
use crate::task_dirs::{LOCAL, SECRETS, SHARED};

pub(super) fn variables(context: &Context) -> Variables {
    let Context { job, slot, task, alloc, grant, node, alloc_dir, .. } = context;
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    let task_dir = alloc_dir.join(task.name.as_str());
    let identity = [
        ("ALLOC_DIR", text(alloc_dir.join(SHARED))),
        ("ALLOC_ID", alloc.to_string()),
        ("ALLOC_INDEX", slot.index.to_string()),
        ("ALLOC_NAME", slot.to_string()),
        ("DC", node.datacenter.clone()),
        ("GROUP_NAME", slot.group.to_string()),
        ("JOB_ID", slot.job.id.to_string()),
        ("JOB_NAME", job.spec.name.clone()),
        ("NAMESPACE", slot.job.namespace.to_string()),
        ("REGION", context.region.to_owned()),
        ("SECRETS_DIR", text(task_dir.join(SECRETS))),
        ("SHORT_ALLOC_ID", alloc.short()),
        ("TASK_DIR", text(task_dir.join(LOCAL))),
        ("TASK_NAME", task.name.to_string()),
    ];
    let cgroup = context.parent_cgroup.map(|name| ("PARENT_CGROUP", name.to_owned()));
    let limits = grant.tasks.get(&task.name).into_iter().flat_map(limits);
    let fixed = identity.into_iter().chain(cgroup).chain(limits);
    fixed
        .map(|(name, value)| (format!("NOMAD_{name}"), value))
        .chain(grant.ports.iter().flat_map(port))
        .collect()
}

/// A label or a meta key, as it appears in a variable's name.
pub(super) fn clean(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_")
}

fn limits(grant: &TaskGrant) -> Vec<(&'static str, String)> {
    let mut limits = vec![
        ("CPU_LIMIT", grant.cpu_mhz.to_string()),
        ("MEMORY_LIMIT", grant.memory_mb.to_string()),
    ];
    if let MemoryMax::Mb(megabytes) = grant.memory_max {
        limits.push(("MEMORY_MAX_LIMIT", megabytes.to_string()));
    }
    if !grant.cores.is_empty() {
        limits.push(("CPU_CORES", core_list(&grant.cores)));
    }
    limits
}

fn port(port: &Port) -> [(String, String); 7] {
    let address = SocketAddr::new(port.address, port.number).to_string();
    let listen_on = port.to.unwrap_or(port.number).to_string();
    [
        ("ADDR", address.clone()),
        ("HOST_ADDR", address),
        ("IP", port.address.to_string()),
        ("HOST_IP", port.address.to_string()),
        ("PORT", listen_on.clone()),
        ("ALLOC_PORT", listen_on),
        ("HOST_PORT", port.number.to_string()),
    ]
    .map(|(kind, value)| (format!("NOMAD_{kind}_{}", clean(&port.label)), value))
}

/// As in `0-2,7`.
fn core_list(cores: &CoreSet) -> String {
    let cores: Vec<u16> = cores.iter().copied().collect();
    let runs = cores.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        single => single.iter().map(u16::to_string).collect(),
    });
    runs.collect::<Vec<_>>().join(",")
}
