//! The volumes of a run, what its jobs ask of them, and the jobs of its plugins.

use fastrand::Rng;
use model::{
    AccessMode, AttachmentMode, Capability, JobKind, JobSpec, PluginRole, PluginTask, RestartMode,
    Role, SizeRange, VolumeKey, VolumeKind, VolumeMount, VolumeRequest, VolumeSource, VolumeSpec,
};

use super::{job, random_job, task};
use crate::backend::Vendor;
use crate::clock::{between, one_in};

/// The job that contends for another's volume. Operators purge it as the faults end.
pub(crate) const RIVAL: &str = "rival";
/// How many volumes are made for a `per_alloc` request.
const INSTANCES: u32 = 2;

/// Gives the jobs volumes that they can all have at once, and adds the jobs that go with those.
pub(crate) fn add_volumes(jobs: &mut Vec<JobSpec>, rng: &mut Rng) -> Vec<VolumeSpec> {
    let mut volumes = Vec::new();
    for (place, spec) in jobs.iter_mut().enumerate() {
        let most = if one_in(rng, 3) { 2 } else { 1 };
        let wanted = rng.usize(usize::from(place == 0)..=most);
        for label in ["data", "logs"].into_iter().take(wanted) {
            let (request, made) = invent(spec, label, rng);
            ask_for(spec, request, rng);
            volumes.extend(made);
        }
    }
    if rng.bool() {
        let mut rival = random_job(RIVAL, rng);
        let mut request = jobs[0].groups[0].volumes[0].clone();
        request.capability =
            rng.choice(volumes[0].capabilities.clone()).unwrap_or(request.capability);
        request.read_only = request.capability.access.is_read_only() || one_in(rng, 3);
        rival.kind = if rival.kind.runs_on_every_node() { JobKind::Service } else { rival.kind };
        rival.groups[0].reschedule = job(RIVAL, rival.kind, 1, Vec::new()).groups[0].reschedule;
        ask_for(&mut rival, request, rng);
        jobs.push(rival);
    }
    if volumes.iter().any(|volume| volume.plugin == Vendor::Networked.id()) {
        jobs.push(plugin_job("net-node", JobKind::System, PluginRole::Node, rng));
        jobs.push(plugin_job("net-controller", JobKind::Service, PluginRole::Controller, rng));
    }
    volumes
}

fn invent(spec: &JobSpec, label: &str, rng: &mut Rng) -> (VolumeRequest, Vec<VolumeSpec>) {
    let is_everywhere = spec.kind.runs_on_every_node();
    // Two local volumes could be made on different nodes.
    let vendors = [Vendor::Networked, Vendor::Networked, Vendor::Docker, Vendor::Local];
    let vendor = vendors[rng.usize(..if is_everywhere || label != "data" { 3 } else { 4 })];
    let fits = |access: &AccessMode| match vendor {
        _ if is_everywhere => access.spans_nodes() && *access != AccessMode::MultiNodeSingleWriter,
        Vendor::Local => !access.spans_nodes(),
        // Instances that must share a node could be tied to different ones by their other volumes.
        _ => label == "data" || *access != AccessMode::SingleNodeMultiWriter,
    };
    let modes: Vec<_> = AccessMode::ALL.into_iter().filter(fits).collect();
    let mut capabilities: Vec<_> = (0..rng.usize(1..=2))
        .map(|_| modes[rng.usize(..modes.len())])
        .map(|access| Capability { access, attachment: AttachmentMode::FileSystem })
        .collect();
    capabilities.dedup();

    let (id, per_alloc) = (format!("{}-{label}", spec.key.id), !is_everywhere && one_in(rng, 4));
    let ids = match per_alloc {
        true => (0..INSTANCES).map(|index| format!("{id}[{index}]")).collect(),
        false => vec![id.clone()],
    };
    let request = VolumeRequest {
        label: label.into(),
        source: VolumeSource::Csi { id: id.as_str().into(), per_alloc },
        read_only: capabilities[0].access.is_read_only() || one_in(rng, 6),
        capability: capabilities[0],
        mount_options: Default::default(),
    };
    (request, ids.iter().map(|id| volume(id, vendor, capabilities.clone())).collect())
}

pub(super) fn volume(id: &str, vendor: Vendor, capabilities: Vec<Capability>) -> VolumeSpec {
    VolumeSpec {
        key: VolumeKey { namespace: Default::default(), id: id.into() },
        name: id.to_owned(),
        kind: VolumeKind::Csi,
        plugin: vendor.id(),
        size: SizeRange { min: 1 << 20, max: 0 },
        capabilities,
        mount_options: Default::default(),
        parameters: Default::default(),
        secrets: Default::default(),
        topology: Default::default(),
        content: None,
    }
}

/// The main task mounts it, and any of the others may.
pub(super) fn ask_for(spec: &mut JobSpec, request: VolumeRequest, rng: &mut Rng) {
    let group = &mut spec.groups[0];
    for (place, task) in group.tasks.iter_mut().enumerate() {
        if place == 0 || !one_in(rng, 3) {
            task.volume_mounts.push(VolumeMount {
                volume: request.label.clone(),
                destination: request.label.to_string(),
                read_only: false,
                propagation: Default::default(),
                subpath: None,
            });
        }
    }
    group.volumes.push(request);
    spec.groups[0].count = spec.groups[0].count.min(most_instances(spec));
}

/// How many instances of the job its volumes and its ports have room for.
pub(crate) fn most_instances(spec: &JobSpec) -> u32 {
    let room = |request: &VolumeRequest| match (&request.source, request.capability.access) {
        (VolumeSource::Csi { per_alloc: true, .. }, _) => INSTANCES,
        (VolumeSource::Pool { .. }, _) => u32::MAX,
        (_, AccessMode::MultiNodeSingleWriter) if !request.read_only => 1,
        (_, access) if access.is_exclusive() => 1,
        _ => u32::MAX,
    };
    let of_ports = spec.groups[0].ports.iter().filter_map(|port| port.fixed.and(Some(1)));
    spec.groups[0].volumes.iter().map(room).chain(of_ports).min().unwrap_or(u32::MAX)
}

/// Each of its instances then keeps the others from moving.
pub(crate) fn must_share_a_node(spec: &JobSpec) -> bool {
    let ties = |request: &VolumeRequest| {
        matches!(request.source, VolumeSource::Csi { per_alloc: false, .. })
            && !request.capability.access.spans_nodes()
    };
    spec.groups[0].count > 1 && spec.groups[0].volumes.iter().any(ties)
}

fn plugin_job(id: &str, kind: JobKind, role: PluginRole, rng: &mut Rng) -> JobSpec {
    let mut task = task("main", Role::Main);
    task.restart.mode = if one_in(rng, 4) { RestartMode::Fail } else { RestartMode::Delay };
    task.restart.interval = between(rng, 20_000, 40_000);
    task.shutdown_delay = between(rng, 0, 2000) * u32::from(one_in(rng, 5));
    task.plugin = Some(PluginTask {
        id: Vendor::Networked.id(),
        role,
        mount_dir: "/csi".to_owned(),
        stage_publish_base_dir: "/local/csi".to_owned(),
        health_timeout: between(rng, 3000, 30_000),
    });
    job(id, kind, 1, vec![task])
}

pub(crate) fn is_plugin(spec: &JobSpec) -> bool {
    spec.groups[0].tasks[0].plugin.is_some()
}

/// Whether the job asks for a volume of the vendor's: one of `volumes`, or of a pool.
pub(crate) fn uses(spec: &JobSpec, vendor: Vendor, volumes: &[VolumeSpec]) -> bool {
    let mut sources = spec.groups[0].volumes.iter().map(|request| &request.source);
    sources.any(|source| {
        let VolumeSource::Csi { id, .. } = source else { return vendor == Vendor::Local };
        volumes.iter().any(|it| it.key.id.starts_with(id.as_str()) && it.plugin == vendor.id())
    })
}
