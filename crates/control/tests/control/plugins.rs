//! Plugins and volumes to start from, and a node's part in the storage protocol.

use std::sync::Arc;

use control::*;
use model::controller::*;
use model::protocol::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;

pub const DISKS: &str = "disks";
pub const WRITER: AccessMode = AccessMode::SingleNodeWriter;
const FEATURES: [Feature; 7] = {
    use Feature::*;
    [Controller, CreateDelete, Attach, Expand, OnlineExpansion, Snapshot, Clone]
};

/// A healthy instance on the node with this number.
pub fn instance(role: PluginRole, number: u128) -> PluginInstance {
    let facts = PluginFacts {
        features: FEATURES.into(),
        node_id: format!("host-{number}"),
        topology: Topology::of_node(node_id(number)),
        ..Default::default()
    };
    PluginInstance { role, alloc: None, trouble: None, facts: Some(Arc::new(facts)) }
}

pub fn plugin_task(role: PluginRole) -> PluginTask {
    let (mount_dir, stage_publish_base_dir) = Default::default();
    let (id, health_timeout) = (DISKS.into(), seconds(30));
    PluginTask { id, role, mount_dir, stage_publish_base_dir, health_timeout }
}

pub fn monolith(number: u128) -> PluginInstance {
    instance(PluginRole::Monolith, number)
}

pub fn with_facts(
    mut instance: PluginInstance,
    edit: impl FnOnce(&mut PluginFacts),
) -> PluginInstance {
    edit(Arc::make_mut(instance.facts.as_mut().unwrap()));
    instance
}

pub fn ailing(instance: PluginInstance) -> PluginInstance {
    PluginInstance { trouble: Some("no socket".into()), ..instance }
}

pub fn plugin_news(id: &str, instance: PluginInstance) -> StorageNews {
    let node = instance.role.serves_node().then(|| instance.clone());
    let controller = instance.role.serves_controller().then_some(instance);
    StorageNews {
        plugins: Some([(id.into(), NodePlugin { node, controller })].into()),
        ..Default::default()
    }
}

pub fn volume_key(id: &str) -> VolumeKey {
    VolumeKey { namespace: NamespaceName::default(), id: id.into() }
}

pub fn capability(access: AccessMode) -> Capability {
    Capability { access, attachment: AttachmentMode::FileSystem }
}

pub fn volume(id: &str) -> VolumeSpec {
    VolumeSpec {
        key: volume_key(id),
        name: id.into(),
        kind: VolumeKind::Csi,
        plugin: DISKS.into(),
        size: SizeRange { min: 100, max: 0 },
        capabilities: AccessMode::ALL.map(capability).into(),
        mount_options: MountOptions::default(),
        parameters: Properties::new(),
        secrets: Secrets::default(),
        topology: TopologyRequest::default(),
        content: None,
    }
}

pub fn host_volume(name: &str, node: Option<u128>) -> VolumeSpec {
    let kind = VolumeKind::Host { node: node.map(node_id), pool: None, constraints: Vec::new() };
    let modes = AccessMode::ALL.into_iter().filter(|mode| !mode.spans_nodes());
    let capabilities = modes.map(capability).collect();
    VolumeSpec {
        key: volume_key(""),
        kind,
        plugin: PluginId::MKDIR.into(),
        capabilities,
        ..volume(name)
    }
}

pub fn secrets(value: &str) -> Secrets {
    Secrets([("password".into(), value.into())].into())
}

pub fn create(spec: VolumeSpec) -> Command {
    Command::CreateVolume(Box::new(spec))
}

pub fn adopt(spec: VolumeSpec, external_id: &str) -> Command {
    let backing = Backing { external_id: external_id.into(), ..Default::default() };
    Command::RegisterVolume { spec: Box::new(spec), backing }
}

pub fn delete(id: &str) -> Command {
    Command::DeleteVolume { volume: volume_key(id), secrets: Secrets::default() }
}

pub fn deregister(id: &str, force: bool) -> Command {
    Command::DeregisterVolume { volume: volume_key(id), force }
}

pub fn fence(number: u128) -> Command {
    Command::FenceNode { node: node_id(number) }
}

pub fn csi(id: &str) -> VolumeSource {
    VolumeSource::Csi { id: id.into(), per_alloc: false }
}

pub fn host(name: &str, sticky: bool) -> VolumeSource {
    VolumeSource::Host { name: name.into(), per_alloc: false, sticky }
}

pub trait EditVolumes: Edit {
    fn mounting(self, source: VolumeSource, access: AccessMode) -> Self {
        self.group(|group| {
            let label = VolumeLabel::from(format!("v{}", group.volumes.len()));
            let (destination, propagation) = (label.to_string(), Propagation::Private);
            let mount = VolumeMount {
                volume: label.clone(),
                destination,
                read_only: false,
                propagation,
                subpath: None,
            };
            group.tasks[0].volume_mounts.push(mount);
            let (capability, mount_options) = (capability(access), MountOptions::default());
            group.volumes.push(VolumeRequest {
                label,
                source,
                read_only: false,
                capability,
                mount_options,
            });
        })
    }

    fn read_only(self) -> Self {
        self.group(|group| group.volumes[0].read_only = true)
    }

    fn on(self, number: u128) -> Self {
        self.constrain("${node.unique.name}", "=", &format!("node-{number}"))
    }
}

impl EditVolumes for JobSpec {}

/// One instance that uses the volume `data`.
pub fn user(id: &str, access: AccessMode) -> JobSpec {
    job(id, JobKind::Service, 1).mounting(csi("data"), access)
}

/// What a plugin that works would say.
pub fn success(call: &Call) -> Answer {
    match call {
        Call::Create { name, size, .. } => Answer::Volume(Backing {
            external_id: format!("id-{name}"),
            bytes: size.min,
            ..Default::default()
        }),
        Call::Attach { node, .. } => {
            Answer::Attached { publish_context: [("at".into(), node.clone())].into() }
        }
        Call::Expand { size, .. } => Answer::Expanded { bytes: size.min, grows_on_nodes: true },
        Call::CreateSnapshot { volume, name, .. } => Answer::Snapshot(Snapshot {
            id: format!("id-{name}"),
            source_id: volume.clone(),
            bytes: 1,
            created_at: Timestamp(0),
            is_ready: true,
        }),
        _ => Answer::Done,
    }
}

fn describe(node: NodeId, call: &Call) -> String {
    let what = match call {
        Call::Create { .. } => "create".into(),
        Call::Validate { .. } => "validate".into(),
        Call::Delete { .. } => "delete".into(),
        Call::Expand { .. } => "expand".into(),
        Call::Attach { node, .. } => format!("attach {node}"),
        Call::Detach { node, .. } => format!("detach {node}"),
        Call::CreateSnapshot { .. } => "snapshot".into(),
        Call::DeleteSnapshot { .. } => "delete snapshot".into(),
        other => format!("{other:?}"),
    };
    format!("{}: {what}", node.as_u128())
}

impl Cluster {
    /// Nodes 1 and up, each with a monolith.
    pub fn of_monoliths(count: u128) -> Self {
        let mut cluster = Self::with((1..=count).map(node));
        (1..=count).for_each(|number| cluster.serve(number, monolith(number)));
        cluster
    }

    /// Likewise, with the volume `data`, which all can reach.
    pub fn with_data(count: u128) -> Self {
        let mut cluster = Self::of_monoliths(count);
        cluster.make(volume("data"));
        cluster
    }

    pub fn serve(&mut self, number: u128, instance: PluginInstance) {
        self.report_storage(node_id(number), plugin_news(DISKS, instance));
    }

    pub fn make(&mut self, spec: VolumeSpec) -> VolumeKey {
        let key = self.command(create(spec)).volume.unwrap();
        self.answer_all();
        key
    }

    /// Runs a job of one instance until it has its volumes.
    pub fn start(&mut self, spec: JobSpec) -> Arc<Allocation> {
        let id = spec.key.id.clone();
        self.run(spec);
        self.answer_all();
        let alloc = self.only(&id);
        assert!(self.is_granted(&alloc));
        alloc
    }

    /// The unanswered errands, each as its node's number and its call.
    pub fn calls(&self) -> Vec<String> {
        self.errands.values().map(|(node, errand)| describe(*node, &errand.call)).collect()
    }

    /// The one unanswered errand.
    #[track_caller]
    pub fn errand(&self) -> (NodeId, Errand) {
        assert_eq!(self.errands.len(), 1, "{:?}", self.calls());
        self.errands.values().next().unwrap().clone()
    }

    pub fn answer(&mut self, id: ErrandId, result: Result<Answer, Fault>) {
        let (node, _) = self.errands.remove(&id).unwrap();
        self.report_storage(
            node,
            StorageNews { errands: vec![(id, result)], ..Default::default() },
        );
    }

    /// Fails the one unanswered errand, and returns its node's number.
    #[track_caller]
    pub fn refuse(&mut self, code: Code) -> u128 {
        let (node, errand) = self.errand();
        self.answer(errand.id, Err(Fault::new(code, format!("plugin says {code:?}"))));
        node.as_u128()
    }

    /// Lets errands succeed until none is left, and returns them as [`Self::calls`] does.
    pub fn answer_all(&mut self) -> Vec<String> {
        let mut calls = Vec::new();
        while let Some((node, errand)) = self.errands.values().next().cloned() {
            calls.push(describe(node, &errand.call));
            self.answer(errand.id, Ok(success(&errand.call)));
        }
        calls
    }

    pub fn report_claims(&mut self, node: NodeId, alloc: AllocId, status: &ClaimStatus) {
        let claims = self.state.allocation_claims(alloc).map(|it| (it.id.clone(), status.clone()));
        self.report_storage(node, StorageNews { claims: claims.collect(), ..Default::default() });
    }

    pub fn release(&mut self, alloc: &Allocation) {
        let released = ClaimStatus { phase: ClaimPhase::Released, ..Default::default() };
        self.report_claims(alloc.node, alloc.id, &released);
    }

    /// Its processes end, and its node lets go of its volumes.
    pub fn finish(&mut self, alloc: &Allocation) {
        self.report(alloc, Phase::Complete);
        self.release(alloc);
    }

    /// What the node was last told of the allocation's first volume.
    pub fn permit(&self, alloc: &Allocation) -> &Permit {
        &self.orders[&ClaimId { alloc: alloc.id, label: "v0".into() }].permit
    }

    pub fn is_granted(&self, alloc: &Allocation) -> bool {
        matches!(self.permit(alloc), Permit::Granted(_))
    }

    #[track_caller]
    pub fn reason(&self, alloc: &Allocation) -> &str {
        match self.permit(alloc) {
            Permit::Withheld(Some(reason)) | Permit::Suspended(reason) => reason,
            other => panic!("{other:?}"),
        }
    }

    pub fn outcome(&self, reply: &Reply) -> &OperationStatus {
        &self.state.operation(reply.operation.unwrap()).unwrap().status
    }

    pub fn data(&self) -> Option<&Volume> {
        self.state.volume(&volume_key("data")).map(|volume| &**volume)
    }

    /// Why the job's blocked evaluation rules nodes out.
    pub fn causes(&self, job: &str) -> String {
        let failure = &self.job(job).blocked().unwrap().failures["main"];
        failure.metrics.filtered.keys().cloned().collect::<Vec<_>>().join("; ")
    }
}

#[track_caller]
pub fn says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
