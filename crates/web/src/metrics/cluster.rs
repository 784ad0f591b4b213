//! The leader's series about nodes, jobs and evaluations.

use model::acl::{Level, NamespaceCapability, Permissions};
use model::{
    CpuRequest, DeploymentStatus, EvalStatus, Evaluation, JobSpec, Node, NodeStatus, Parentage,
    Timestamp,
};
use server::{JobStatus, JobView, State};

use super::sheet::{Label, Sheet, label};

pub fn add(sheet: &mut Sheet, state: &State, may: &Permissions, now: Timestamp) {
    add_totals(sheet, state, now);
    for node in state.nodes(..) {
        if sheet.admits(may.node(Level::Read)) {
            add_node(sheet, node);
        }
    }
    for view in state.jobs(..) {
        let spec = &view.job.spec;
        let is_wanted = sheet.telemetry.summarizes_dispatched_jobs || spec.dispatch().is_none();
        if is_wanted
            && sheet.admits(may.in_namespace(&spec.key.namespace, NamespaceCapability::ReadJob))
        {
            add_job(sheet, state, view);
        }
    }
}

fn add_totals(sheet: &mut Sheet, state: &State, now: Timestamp) {
    let nodes = |status| state.nodes(..).filter(|node| node.status == status).count();
    for status in [NodeStatus::Ready, NodeStatus::Down] {
        sheet.row([label("status", status.name())]).gauge(
            "tentpeg.cluster.nodes",
            "Nodes.",
            nodes(status),
        );
    }
    let jobs = |status| state.jobs(..).filter(|view| view.status() == status).count();
    let (mut blocked, mut waiting, mut ready) = (0_usize, 0_usize, 0_usize);
    for evaluation in state.evaluations(..) {
        match evaluation.status {
            EvalStatus::Blocked => blocked += 1,
            EvalStatus::Pending if evaluation.wait_until > Some(now) => waiting += 1,
            EvalStatus::Pending => ready += 1,
            EvalStatus::Complete | EvalStatus::Canceled => {}
        }
    }
    sheet
        .row([])
        .gauge("nomad.nomad.heartbeat.active", "Nodes that are ready.", nodes(NodeStatus::Ready))
        .gauge("nomad.nomad.job_status.pending", "Pending jobs.", jobs(JobStatus::Pending))
        .gauge("nomad.nomad.job_status.running", "Running jobs.", jobs(JobStatus::Running))
        .gauge("nomad.nomad.job_status.dead", "Dead jobs.", jobs(JobStatus::Dead))
        .gauge(
            "nomad.nomad.blocked_evals.total_blocked",
            "Evaluations that wait for room.",
            blocked,
        )
        .gauge("nomad.nomad.broker.total_waiting", "Evaluations that wait for a time.", waiting)
        .gauge("nomad.nomad.broker.total_ready", "Evaluations that wait for the scheduler.", ready);
}

fn add_node(sheet: &mut Sheet, node: &Node) {
    let (info, is_ready) = (&node.info, node.status == NodeStatus::Ready);
    sheet
        .row([
            label("node_id", info.id),
            label("node_name", &info.name),
            label("datacenter", &info.datacenter),
        ])
        .gauge("tentpeg.cluster.node.ready", "0 if it is down.", is_ready)
        .gauge("tentpeg.cluster.node.eligible", "1 if it may be given work.", !node.is_ineligible)
        .gauge("tentpeg.cluster.node.draining", "1 if it is draining.", node.drain.is_some())
        .gauge("tentpeg.cluster.node.strays", "Allocations that only it knows.", node.strays.len());
}

fn add_job(sheet: &mut Sheet, state: &State, view: JobView) {
    let spec = &view.job.spec;
    let labels = job_labels(spec);
    for (group, it) in view.summary() {
        sheet
            .row(labels.iter().cloned().chain([label("task_group", group)]))
            .gauge("nomad.nomad.job_summary.queued", "Instances with no node.", it.queued)
            .gauge("nomad.nomad.job_summary.starting", "Pending allocations.", it.starting)
            .gauge("nomad.nomad.job_summary.running", "Running allocations.", it.running)
            .gauge("nomad.nomad.job_summary.complete", "Complete allocations.", it.complete)
            .gauge("nomad.nomad.job_summary.failed", "Failed allocations.", it.failed)
            .gauge("nomad.nomad.job_summary.lost", "Lost allocations.", it.lost)
            .gauge("nomad.nomad.job_summary.unknown", "Allocations on silent nodes.", it.unknown);
    }
    if let Some(blocked) = view.blocked() {
        let (cpu_mhz, memory_mb) = shortfall(spec, blocked);
        sheet
            .row(labels.clone())
            .gauge("nomad.nomad.blocked_evals.job.cpu", "MHz that it cannot get.", cpu_mhz)
            .gauge("nomad.nomad.blocked_evals.job.memory", "MiB that it cannot get.", memory_mb);
    }
    if let Some(deployment) = state.current_deployment(&spec.key) {
        let has_failed = matches!(deployment.status, DeploymentStatus::Failed { .. });
        let is_active = deployment.status.is_active();
        sheet
            .row(labels)
            .gauge("tentpeg.cluster.deployment.active", "1 if it is under way.", is_active)
            .gauge("tentpeg.cluster.deployment.failed", "1 if it has failed.", has_failed);
    }
}

fn job_labels(spec: &JobSpec) -> Vec<Label> {
    let mut labels = vec![label("namespace", &spec.key.namespace), label("job", &spec.key.id)];
    if let Some(parent) = spec.parent() {
        labels.push(label("parent_id", parent));
        let own_part = spec.key.id.strip_prefix(parent.as_str()).unwrap_or_default();
        let kinds = [("periodic_id", Parentage::PERIODIC), ("dispatch_id", Parentage::DISPATCHED)];
        let launch = |(name, start)| Some(label(name, own_part.strip_prefix::<&str>(start)?));
        labels.extend(kinds.into_iter().filter_map(launch));
    }
    labels
}

/// What the unplaced instances ask for, of each resource that ran out.
fn shortfall(spec: &JobSpec, blocked: &Evaluation) -> (u64, u64) {
    let (mut cpu_mhz, mut memory_mb) = (0, 0);
    for (group, failure) in &blocked.failures {
        let short_of = |resource| match failure.metrics.exhausted.contains_key(resource) {
            true => u64::from(failure.unplaced),
            false => 0,
        };
        for task in spec.group(group).into_iter().flat_map(|group| &group.tasks) {
            if let CpuRequest::Mhz(mhz) = task.resources.cpu {
                cpu_mhz += short_of("cpu") * u64::from(mhz);
            }
            memory_mb += short_of("memory") * u64::from(task.resources.reserved_memory_mb());
        }
    }
    (cpu_mhz, memory_mb)
}
