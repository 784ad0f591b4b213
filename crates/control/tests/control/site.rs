//! A cluster whose nodes have disks, behind a plugin that keeps strict accounts of them.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use control::*;
use model::controller::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::invariants;
use crate::plugins::*;

pub const MIB: u64 = 1 << 20;

pub struct Site {
    pub cluster: Cluster,
    /// In MiB, by node and name. Each node starts with an `ssd` of 100 and an `hdd` of 1000.
    pub disks: BTreeMap<(NodeId, String), u64>,
    /// Each with its disk and its bytes, by id.
    pub volumes: BTreeMap<String, ((NodeId, String), u64)>,
}

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

/// `slow` is on the `hdd`, and any other on the `ssd`.
pub fn profile(name: &str) -> Profile {
    let disk = if name == "slow" { "hdd" } else { "ssd" };
    let parameters = [("disk".into(), disk.into()), ("class".into(), name.into())].into();
    Profile {
        name: name.into(),
        selector: Selector::Plugin(DISKS.into()),
        parameters,
        ..Profile::built_in()
    }
}

pub fn apply(names: &[&str]) -> Command {
    Command::ApplyProfiles(names.iter().map(|name| profile(name)).collect())
}

pub fn provider(number: u128) -> PluginInstance {
    use Feature::*;
    let features = [Controller, Topology, CreateDelete, Expand, GetCapacity, ListVolumes];
    with_facts(monolith(number), |facts| facts.features = features.into())
}

pub fn provider_key(number: u128) -> ProviderKey {
    ProviderKey { node: node_id(number), plugin: DISKS.into() }
}

pub fn pool(profile: &str, size_mb: u64) -> VolumeSource {
    VolumeSource::Pool { profile: profile.into(), size_mb }
}

/// Its volumes are `ID.main.v0.INDEX`.
pub fn keeper(id: &str, count: u32, profile: &str, size_mb: u64) -> JobSpec {
    job(id, JobKind::Service, count).mounting(pool(profile, size_mb), WRITER)
}

pub fn reservation(profile: &str, namespace: &str) -> ReservationKey {
    ReservationKey {
        provider: provider_key(1),
        profile: profile.into(),
        namespace: namespace.into(),
    }
}

pub fn is_round(call: &Call) -> bool {
    matches!(call, Call::Capacity { .. } | Call::ListVolumes { .. })
}

pub fn measures(call: &Call, profile: &str) -> bool {
    matches!(call, Call::Capacity { shape, .. } if shape.parameters["class"] == profile)
}

impl Site {
    /// Nodes 1 and up, after their first rounds.
    pub fn new(nodes: u128, profiles: &[&str]) -> Self {
        let cluster = Cluster::with((1..=nodes).map(large_node));
        let mut site = Self { cluster, disks: BTreeMap::new(), volumes: BTreeMap::new() };
        site.command(apply(profiles));
        for number in 1..=nodes {
            site.resize(number, "ssd", 100);
            site.resize(number, "hdd", 1000);
            site.serve(number, provider(number));
        }
        site.work();
        site
    }

    pub fn resize(&mut self, number: u128, disk: &str, size_mb: u64) {
        self.disks.insert((node_id(number), disk.into()), size_mb);
    }

    /// A volume that Tentpeg did not make.
    pub fn plant(&mut self, id: &str, size_mb: u64) {
        self.volumes.insert(id.into(), ((node_id(1), "ssd".into()), size_mb * MIB));
    }

    pub fn free(&self, disk: &(NodeId, String)) -> u64 {
        let used = self.volumes.values().filter(|(on, _)| on == disk).map(|(_, bytes)| bytes);
        (self.disks[disk] * MIB).saturating_sub(used.sum())
    }

    /// What the plugin does. It rounds sizes up to an even number of MiB.
    pub fn perform(&mut self, node: NodeId, call: &Call) -> Result<Answer, Fault> {
        let disk = |shape: &Shape| (node, shape.parameters["disk"].clone());
        let own = call.volume().and_then(|id| self.volumes.get(id)).cloned();
        assert!(own.as_ref().is_none_or(|((home, _), _)| *home == node), "{call:?} on {node}");
        match call {
            Call::Capacity { shape, topology } => {
                assert_eq!(*topology, Some(Topology::of_node(node)));
                Ok(Answer::Capacity { bytes: self.free(&disk(shape)) })
            }
            Call::ListVolumes { page } => {
                let here =
                    self.volumes.range(page.token.clone()..).filter(|(_, it)| it.0.0 == node);
                let mut ids = here.map(|(id, _)| id);
                let listed =
                    |id: &String| Listed { backing: self.backing(id), attached_nodes: vec![] };
                let entries = ids.by_ref().take(page.size.min(100) as usize).map(listed).collect();
                Ok(Answer::Volumes { entries, next_token: ids.next().cloned().unwrap_or_default() })
            }
            Call::Create { name, size, shape, .. } => {
                let id = format!("id-{name}");
                self.allot(&id, disk(shape), size.min)?;
                Ok(Answer::Volume(self.backing(&id)))
            }
            Call::Expand { volume, size, .. } => {
                let bytes = self.allot(volume, own.unwrap().0, size.min)?;
                Ok(Answer::Expanded { bytes, grows_on_nodes: true })
            }
            Call::Delete { volume, .. } => {
                self.volumes.remove(volume);
                Ok(Answer::Done)
            }
            Call::Validate { shape, .. } if own.is_none_or(|(on, _)| on != disk(shape)) => {
                Err(Fault::new(Code::Invalid, "it is on another disk"))
            }
            _ => Ok(success(call)),
        }
    }

    fn allot(&mut self, id: &str, disk: (NodeId, String), least: u64) -> Result<u64, Fault> {
        let (home, had) = self.volumes.get(id).cloned().unwrap_or((disk.clone(), 0));
        assert_eq!(home, disk);
        let bytes = least.next_multiple_of(2 * MIB).max(had);
        if bytes - had > self.free(&disk) {
            return Err(Fault::new(Code::Exhausted, "the disk is full"));
        }
        self.volumes.insert(id.into(), (disk, bytes));
        Ok(bytes)
    }

    pub fn backing(&self, id: &str) -> Backing {
        let (disk, bytes) = &self.volumes[id];
        let context = [("disk".into(), disk.1.clone())].into();
        Backing { external_id: id.into(), bytes: *bytes, context, topologies: Vec::new() }
    }

    /// Answers such errands until none is left, and returns their calls.
    pub fn work_on(&mut self, wanted: impl Fn(NodeId, &Call) -> bool) -> Vec<Call> {
        let mut calls = Vec::new();
        while let Some((node, errand)) =
            self.errands.values().find(|(node, errand)| wanted(*node, &errand.call)).cloned()
        {
            let result = self.perform(node, &errand.call);
            self.answer(errand.id, result);
            calls.push(Call::clone(&errand.call));
            assert!(calls.len() < 1000, "the core never stops asking");
        }
        invariants::check(&self.state);
        calls
    }

    pub fn work(&mut self) -> Vec<Call> {
        self.work_on(|_, _| true)
    }

    /// Also lets the round that follows a change go by.
    pub fn rest(&mut self) -> Vec<Call> {
        let calls = self.work();
        self.wait(Duration::from_millis(500));
        [calls, self.work()].concat()
    }

    /// Runs a job of one instance until it has its volumes.
    pub fn start(&mut self, spec: JobSpec) -> Arc<Allocation> {
        let id = spec.key.id.clone();
        self.run(spec);
        self.work();
        let alloc = self.only(&id);
        assert!(self.is_granted(&alloc));
        alloc
    }

    /// Runs a job, stops it, and leaves its volumes unused.
    pub fn leave_volumes(&mut self, spec: JobSpec) {
        let id = spec.key.id.clone();
        self.run(spec);
        self.rest();
        self.end(&id);
    }

    pub fn end(&mut self, job: &str) {
        let allocs = self.wanted(job);
        self.command(stop(job, true));
        allocs.iter().for_each(|alloc| self.finish(alloc));
    }

    /// Each as its node's number, its profile and its free MiB.
    pub fn pools(&self) -> Vec<String> {
        let show = |it: PoolView| {
            format!("{} {} {}", it.provider.key.node.as_u128(), it.profile, it.free_bytes / MIB)
        };
        self.state.storage_pools().map(show).collect()
    }

    pub fn provider(&self) -> ProviderView<'_> {
        self.state.provider(&provider_key(1)).unwrap()
    }

    pub fn version(&self) -> PoolVersion {
        self.provider().record.version
    }

    pub fn preexisting(&self) -> Vec<&str> {
        self.provider().preexisting().map(|it| &*it.external_id).collect()
    }

    pub fn volume(&self, id: &str) -> &Volume {
        self.state.volume(&volume_key(id)).unwrap()
    }

    /// The volume's operations, sorted, each as its kind and its status.
    pub fn history(&self, id: &str) -> Vec<String> {
        let key = volume_key(id);
        let show = |it: &Operation| format!("{} {}", it.kind.name(), it.status.name());
        let mut history: Vec<_> = self.state.volume_operations(&key).map(|it| show(it)).collect();
        history.sort();
        history
    }

    /// Why the job waits, whether nodes do not suit or are full.
    pub fn why(&self, job: &str) -> String {
        let metrics = &self.job(job).blocked().unwrap().failures["main"].metrics;
        metrics
            .filtered
            .keys()
            .chain(metrics.exhausted.keys())
            .cloned()
            .collect::<Vec<_>>()
            .join(" | ")
    }

    pub fn is_measuring(&self) -> bool {
        self.errands.values().any(|(_, errand)| is_round(&errand.call))
    }
}
