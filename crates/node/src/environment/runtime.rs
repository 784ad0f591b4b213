//! The `NOMAD_*` variables that tell a task who and where it is.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use model::{CoreSet, Driver, MemoryMax, Port, Task, TaskGrant};

use super::{Context, Variables};
use crate::task_dirs::{LOCAL, SECRETS, SHARED};

pub(super) fn variables(context: &Context) -> Variables {
    let Context { job, slot, task, alloc, grant, node, alloc_dir, .. } = context;
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    let (alloc_dir, task_dir) = match task.driver {
        Driver::RawExec(_) => (*alloc_dir, alloc_dir.join(task.name.as_str())),
        Driver::Exec(_) | Driver::Docker(_) | Driver::Podman(_) => (Path::new("/"), "/".into()),
    };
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
    let limits = grant.tasks.get(&task.name).into_iter().flat_map(|it| limits(it, task));
    let parent = job.spec.parent().map(|id| ("JOB_PARENT_ID", id.to_string()));
    let fixed = identity.into_iter().chain(parent).chain(cgroup).chain(limits);
    fixed
        .map(|(name, value)| (format!("NOMAD_{name}"), value))
        .chain(ports_of_other_tasks(context))
        .chain(grant.ports.iter().flat_map(|it| port(it, task, context.interface)))
        .collect()
}

/// A label or a meta key, as it appears in a variable's name.
pub(super) fn clean(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_")
}

fn limits(grant: &TaskGrant, task: &Task) -> Vec<(&'static str, String)> {
    let own_memory_mb = grant.memory_mb.saturating_sub(task.resources.secrets_mb.unwrap_or(0));
    let mut limits =
        vec![("CPU_LIMIT", grant.cpu_mhz.to_string()), ("MEMORY_LIMIT", own_memory_mb.to_string())];
    if let MemoryMax::Mb(megabytes) = grant.memory_max {
        limits.push(("MEMORY_MAX_LIMIT", megabytes.to_string()));
    }
    if !grant.cores.is_empty() {
        limits.push(("CPU_CORES", core_list(&grant.cores)));
    }
    limits
}

fn port(
    port: &Port,
    task: &Task,
    interface: Option<(&str, IpAddr)>,
) -> impl Iterator<Item = (String, String)> {
    let address = SocketAddr::new(port.address, port.number).to_string();
    let listen_on = listened_on(port, task);
    let on_host = [
        ("ADDR", address.clone()),
        ("HOST_ADDR", address),
        ("IP", port.address.to_string()),
        ("HOST_IP", port.address.to_string()),
        ("PORT", listen_on.to_string()),
        ("ALLOC_PORT", listen_on.to_string()),
        ("HOST_PORT", port.number.to_string()),
    ];
    let in_namespace = interface.map(|(name, address)| {
        [
            ("ALLOC_INTERFACE", name.to_owned()),
            ("ALLOC_IP", address.to_string()),
            ("ALLOC_ADDR", SocketAddr::new(address, listen_on).to_string()),
        ]
    });
    let all = on_host.into_iter().chain(in_namespace.into_iter().flatten());
    all.map(|(kind, value)| (format!("NOMAD_{kind}_{}", clean(&port.label)), value))
}

fn listened_on(port: &Port, task: &Task) -> u16 {
    let mapped = task.driver.container().and_then(|it| it.network.port_map.get(&port.label));
    mapped.copied().or(port.to).unwrap_or(port.number)
}

/// Ports that a container asked for in the old way, which its group also knows by its name.
fn ports_of_other_tasks(context: &Context) -> Vec<(String, String)> {
    let group = context.job.spec.group(&context.slot.group);
    let tasks = group.into_iter().flat_map(|group| &group.tasks);
    let mut variables = Vec::new();
    for task in tasks.filter(|task| task.name != context.task.name) {
        let Some(container) = task.driver.container() else { continue };
        let ports = context.grant.ports.iter();
        for port in ports.filter(|port| container.network.own_ports.contains(&port.label)) {
            let name = clean(&format!("{}_{}", task.name, port.label));
            let values = [
                ("ADDR", SocketAddr::new(port.address, port.number).to_string()),
                ("IP", port.address.to_string()),
                ("PORT", port.number.to_string()),
                ("HOST_PORT", port.number.to_string()),
            ];
            variables.extend(values.map(|(kind, value)| (format!("NOMAD_{kind}_{name}"), value)));
        }
    }
    variables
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
