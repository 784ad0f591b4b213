//! The lists that more than one command prints.

use std::cmp::Reverse;

use api::{
    AllocationListStub, CsiPluginListStub, CsiVolumeListStub, Deployment, Evaluation,
    HostVolumeStub, JobListStub, Namespace, NodeListStub, NodePool, StorageOperation,
};

use super::format::{self, Detail, Table, row};

pub fn jobs(jobs: &[JobListStub], with_namespace: bool) -> String {
    let rows = jobs.iter().map(|job| {
        let status = job_status(&job.status, job.stop);
        row![
            job.id,
            job.namespace,
            job_type(job),
            job.priority,
            status,
            format::unix_time(job.submit_time)
        ]
    });
    Table::new("ID|Namespace|Type|Priority|Status|Submit Date", rows)
        .show_if(with_namespace, "Namespace")
        .render()
}

fn job_type(job: &JobListStub) -> String {
    let periodic = if job.periodic { "/periodic" } else { "" };
    let parameterized = if job.parameterized_job { "/parameterized" } else { "" };
    format!("{}{periodic}{parameterized}", job.r#type)
}

pub fn job_status(status: &str, stopped: bool) -> String {
    if stopped { format!("{status} (stopped)") } else { status.to_owned() }
}

/// The newest first.
pub fn allocations(allocations: &[AllocationListStub], detail: Detail) -> String {
    if allocations.is_empty() {
        return "No allocations placed".to_owned();
    }
    let mut allocations: Vec<_> = allocations.iter().collect();
    allocations.sort_by_key(|allocation| (Reverse(allocation.create_index), &allocation.name));
    let rows = allocations.into_iter().map(|allocation| {
        row![
            detail.id(&allocation.id),
            allocation.eval_id,
            detail.id(&allocation.node_id),
            allocation.node_name,
            allocation.task_group,
            allocation.job_version,
            allocation.desired_status,
            allocation.client_status,
            detail.when(allocation.create_time),
            detail.when(allocation.modify_time),
        ]
    });
    Table::new(
        "ID|Eval ID|Node ID|Node Name|Task Group|Version|Desired|Status|Created|Modified",
        rows,
    )
    .show_if(detail.verbose, "Eval ID|Node Name")
    .render()
}

pub fn evaluations(evaluations: &[Evaluation], detail: Detail) -> String {
    evaluation_table(evaluations, detail).render()
}

/// The newest first.
pub fn evaluation_table(evaluations: &[Evaluation], detail: Detail) -> Table {
    let mut evaluations: Vec<_> = evaluations.iter().collect();
    evaluations.sort_by_key(|evaluation| Reverse(evaluation.create_index));
    let rows = evaluations.into_iter().map(|evaluation| {
        row![
            detail.id(&evaluation.id),
            evaluation.priority,
            evaluation.triggered_by,
            evaluation.job_id,
            evaluation.namespace,
            detail.id(&evaluation.node_id),
            evaluation.status,
            placement_failures(evaluation),
        ]
    });
    Table::new("ID|Priority|Triggered By|Job ID|Namespace|Node ID|Status|Placement Failures", rows)
}

pub fn placement_failures(evaluation: &Evaluation) -> String {
    match evaluation.status.as_str() {
        "blocked" => "N/A - In Progress".to_owned(),
        _ => (!evaluation.failed_tg_allocs.is_empty()).to_string(),
    }
}

pub fn nodes(nodes: &[NodeListStub], detail: Detail) -> String {
    node_table(nodes, detail).show_if(false, "OS|Running Allocs").render()
}

/// With the columns too that a list has only if it is asked for them.
pub fn node_table(nodes: &[NodeListStub], detail: Detail) -> Table {
    let rows = nodes.iter().map(|node| {
        row![
            detail.id(&node.id),
            node.node_pool,
            node.datacenter,
            node.name,
            node.node_class,
            node.attributes.get("os.name").map_or("", String::as_str),
            node.address,
            node.version,
            node.drain,
            node.scheduling_eligibility,
            node.status,
            node.running_allocations.map(|count| count.to_string()).unwrap_or_default(),
        ]
    });
    Table::new(
        "ID|Node Pool|DC|Name|Class|OS|Address|Version|Drain|Eligibility|Status|Running Allocs",
        rows,
    )
    .show_if(detail.verbose, "Address|Version")
}

pub fn namespaces(namespaces: &[Namespace]) -> String {
    format::table(
        "Name|Description",
        namespaces.iter().map(|namespace| row![namespace.name, namespace.description]),
    )
}

pub fn node_pools(pools: &[NodePool]) -> String {
    format::table("Name|Description", pools.iter().map(|pool| row![pool.name, pool.description]))
}

pub fn csi_volumes(volumes: &[CsiVolumeListStub]) -> String {
    if volumes.is_empty() {
        return "No CSI volumes".to_owned();
    }
    let rows = volumes
        .iter()
        .map(|it| row![it.id, it.name, it.namespace, it.plugin_id, it.schedulable, it.access_mode]);
    format::table("ID|Name|Namespace|Plugin ID|Schedulable|Access Mode", rows)
}

pub fn host_volumes(volumes: &[HostVolumeStub], detail: Detail) -> String {
    if volumes.is_empty() {
        return "No dynamic host volumes".to_owned();
    }
    let rows = volumes.iter().map(|it| {
        let (id, node) = (detail.id(&it.id), detail.id(&it.node_id));
        row![id, it.name, it.namespace, it.plugin_id, node, it.node_pool, it.state]
    });
    format::table("ID|Name|Namespace|Plugin ID|Node ID|Node Pool|State", rows)
}

pub fn plugins(plugins: &[CsiPluginListStub]) -> String {
    if plugins.is_empty() {
        return "No CSI plugins".to_owned();
    }
    let rows = plugins.iter().map(|plugin| {
        row![
            plugin.id,
            plugin.provider,
            format!("{}/{}", plugin.controllers_healthy, plugin.controllers_expected),
            format!("{}/{}", plugin.nodes_healthy, plugin.nodes_expected),
        ]
    });
    format::table("ID|Provider|Controllers Healthy/Expected|Nodes Healthy/Expected", rows)
}

/// The newest first.
pub fn storage_operations(operations: &[StorageOperation], detail: Detail) -> String {
    if operations.is_empty() {
        return "No storage operations".to_owned();
    }
    let mut operations: Vec<_> = operations.iter().collect();
    operations.sort_by_key(|operation| Reverse(operation.create_index));
    let rows = operations.into_iter().map(|operation| {
        row![
            detail.id(&operation.id),
            operation.kind,
            operation.volume_id,
            operation.namespace,
            operation.plugin_id,
            detail.id(&operation.node_id),
            operation.status,
            detail.when(operation.create_time),
            operation.status_description,
        ]
    });
    format::table("ID|Kind|Volume ID|Namespace|Plugin ID|Node ID|Status|Created|Description", rows)
}

pub fn deployments(deployments: &[Deployment], detail: Detail) -> String {
    if deployments.is_empty() {
        return "No deployments found".to_owned();
    }
    let rows = deployments.iter().map(|it| {
        row![detail.id(&it.id), it.job_id, it.job_version, it.status, it.status_description]
    });
    format::table("ID|Job ID|Job Version|Status|Description", rows)
}
