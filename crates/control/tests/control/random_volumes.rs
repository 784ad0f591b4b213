//! Random jobs, faults and crashes around a few volumes, whose plugin refuses any call out of order.

use std::collections::{BTreeMap, BTreeSet};

use control::*;
use fastrand::Rng;
use model::controller::*;
use model::protocol::*;
use model::*;
use proptest::prelude::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::invariants;
use crate::plugins::*;
use crate::random::{check_nothing_is_left_undone, crash_between_batches};

const JOBS: [&str; 3] = ["a", "b", "c"];
const VOLUMES: [&str; 3] = ["data", "data[0]", "data[1]"];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20,
        max_shrink_iters: 0,
        ..Default::default()
    })]

    #[test]
    fn no_volume_has_two_writers_and_every_debt_is_paid(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let (mut cluster, mut backend) = (Cluster::of_monoliths(3), Backend::default());
        for id in VOLUMES {
            cluster.command(create(volume(id)));
        }
        backend.catch_up(&mut cluster);
        for _ in 0..150 {
            let store = cluster.store.clone();
            cluster.batches.clear();
            act(&mut cluster, &mut backend, rng);
            invariants::check(&cluster.state);
            if rng.u8(..12) == 0 {
                crash_between_batches(&mut cluster, store, rng);
            }
            check_nothing_is_left_undone(&cluster);
            check_nodes_are_told(&cluster);
        }
        heal(&mut cluster, &mut backend);
        for claim in cluster.state.nodes(..).flat_map(|it| cluster.state.node_claims(it.info.id)) {
            assert!(claim.is_granted, "{:?}", cluster.state.claim_wait(claim));
        }
        JOBS.iter().for_each(|job| drop(cluster.try_command(stop(job, true))));
        heal(&mut cluster, &mut backend);
        let listed = cluster.state.volumes(..).filter(|volume| volume.host().is_none());
        let listed: BTreeSet<_> = listed.map(|volume| volume.handle().unwrap().id).collect();
        assert_eq!((listed, backend.attached), (backend.volumes, BTreeMap::new()));
        assert!(cluster.state.nodes(..).all(|it| cluster.state.node_volumes(it.info.id).count() == 0));
    }
}

#[derive(Default)]
struct Backend {
    volumes: BTreeSet<String>,
    /// By volume and node.
    attached: BTreeMap<(String, String), Capability>,
}

impl Backend {
    fn call(&mut self, state: &State, call: &Call) -> Answer {
        match call {
            Call::Create { name, .. } => drop(self.volumes.insert(format!("id-{name}"))),
            Call::Delete { volume, .. } => {
                assert!(self.attached.keys().all(|(attached, _)| attached != volume));
                self.volumes.remove(volume);
            }
            Call::Attach { volume, node, usage: Usage { capability, .. }, .. } => {
                assert!(self.volumes.contains(volume));
                for ((_, at), other) in self.attached.iter().filter(|((it, _), _)| it == volume) {
                    assert!(other == capability && (at == node || other.access.spans_nodes()));
                }
                self.attached.insert((volume.clone(), node.clone()), *capability);
            }
            Call::Detach { volume, node, .. } => {
                let key = volume_key(&volume["id-".len()..]);
                let mut claims = state.volume_claims(&key);
                assert!(
                    !claims
                        .any(|it| it.is_granted && *node == format!("host-{}", it.node.as_u128()))
                );
                self.attached.remove(&(volume.clone(), node.clone()));
            }
            _ => {}
        }
        success(call)
    }

    fn catch_up(&mut self, cluster: &mut Cluster) {
        while let Some((_, errand)) = cluster.errands.values().next().cloned() {
            let answer = self.call(&cluster.state, &errand.call);
            cluster.answer(errand.id, Ok(answer));
        }
    }
}

fn act(cluster: &mut Cluster, backend: &mut Backend, rng: &mut Rng) {
    let (name, id) = (JOBS[rng.usize(..3)], VOLUMES[rng.usize(..3)]);
    let number = rng.u128(1..=3);
    let (at, is_up) = (node_id(number), cluster.sessions.contains_key(&node_id(number)));
    let command = match rng.u8(..40) {
        0..5 => register(random_job(name, rng)),
        5 => stop(name, rng.bool()),
        6 | 7 => {
            create(VolumeSpec { size: SizeRange { min: rng.u64(100..200), max: 0 }, ..volume(id) })
        }
        8 => delete(id),
        9 => fence(number),
        10 => Command::DetachVolume { volume: volume_key(id), node: at },
        11 if rng.bool() => Command::PurgeNode { node: at },
        11 => Command::CollectGarbage,
        12 => adopt(host_volume("dir", Some(number)), &format!("/dir{number}")),
        13 => match rng.choice(cluster.state.node_host_volumes(at).collect::<Vec<_>>()) {
            Some(volume) => deregister(&volume.spec.key.id, rng.bool()),
            None => return,
        },
        14..17 => return cluster.join(node(number)),
        17 => return cluster.lose(at),
        18..21 => return cluster.wait(seconds([1, 30, 200][rng.usize(..3)])),
        21..23 if is_up => return cluster.report_storage(at, news(number, rng.u8(..4) > 0)),
        23..31 if is_up => return report(cluster, at, rng),
        _ => return answer(cluster, backend, rng),
    };
    drop(cluster.try_command(command));
}

fn news(number: u128, is_healthy: bool) -> StorageNews {
    let instance = with_facts(monolith(number), |facts| facts.max_volumes = 2);
    let mut news = plugin_news(DISKS, if is_healthy { instance } else { ailing(instance) });
    let mkdir = plugin_news(PluginId::MKDIR, monolith(number)).plugins.unwrap();
    news.plugins.as_mut().unwrap().extend(mkdir);
    news
}

fn random_job(name: &str, rng: &mut Rng) -> JobSpec {
    let kind = if name == "c" { JobKind::System } else { JobKind::Service };
    let mut spec = job(name, kind, if name == "c" { 1 } else { rng.u32(1..=3) });
    for _ in 0..rng.choice([1, 1, 1, 2]).unwrap() {
        let source = match rng.u8(..5) {
            0 => host("dir", rng.bool()),
            1 | 2 => VolumeSource::Csi { id: "data".into(), per_alloc: true },
            _ => csi("data"),
        };
        spec = spec.mounting(source, rng.choice(AccessMode::ALL).unwrap());
    }
    match rng.u8(..4) {
        0 => spec.read_only(),
        1 => spec.on(rng.u128(1..=3)),
        _ => spec,
    }
}

pub fn report(cluster: &mut Cluster, node: NodeId, rng: &mut Rng) {
    let claims = cluster.state.node_claims(node).map(|claim| claim.id.alloc);
    let allocs = cluster.state.node_allocations(node).filter(|it| it.holds_resources());
    let Some(id) = rng.choice(claims.chain(allocs.map(|it| it.id)).collect::<Vec<_>>()) else {
        return;
    };
    match cluster.state.allocation(id).filter(|alloc| alloc.holds_resources()).cloned() {
        Some(alloc) if alloc.stop.is_some() => cluster.report(&alloc, Phase::Complete),
        Some(alloc) if rng.u8(..4) == 0 => cluster.report(&alloc, Phase::Failed),
        _ => {
            let phase = if rng.u8(..4) > 0 { ClaimPhase::Released } else { ClaimPhase::Releasing };
            cluster.report_claims(node, id, &ClaimStatus { phase, ..Default::default() });
        }
    }
}

fn answer(cluster: &mut Cluster, backend: &mut Backend, rng: &mut Rng) {
    let Some((_, errand)) = rng.choice(cluster.errands.values()).cloned() else { return };
    let result = match rng.u8(..8) {
        0 => Err(Code::NotSent),
        1 => Err(if rng.bool() { Code::Unavailable } else { Code::Internal }),
        2 => {
            backend.call(&cluster.state, &errand.call);
            Err(Code::TimedOut)
        }
        3 if matches!(*errand.call, Call::Attach { .. } | Call::Detach { .. }) => Err(Code::Denied),
        _ => Ok(backend.call(&cluster.state, &errand.call)),
    };
    cluster.answer(errand.id, result.map_err(|code| Fault::new(code, "injected")));
}

/// Every fault ends, and all that is told to stop does.
fn heal(cluster: &mut Cluster, backend: &mut Backend) {
    for number in 1..=3 {
        cluster.join(node(number));
        cluster.report_storage(node_id(number), news(number, true));
    }
    loop {
        let before = cluster.state.index();
        for node in (1..=3).map(node_id) {
            let state = cluster.state.clone();
            let allocs =
                state.node_allocations(node).filter(|it| it.holds_resources() && !it.is_wanted());
            allocs.for_each(|alloc| cluster.report(alloc, Phase::Complete));
            let released = ClaimStatus { phase: ClaimPhase::Released, ..Default::default() };
            state
                .node_claims(node)
                .for_each(|it| cluster.report_claims(node, it.id.alloc, &released));
        }
        cluster.wait(seconds(30));
        backend.catch_up(cluster);
        if cluster.state.index() == before {
            return assert!(cluster.state.operations(..).all(|it| it.status.has_ended()));
        }
    }
}

/// What each node has been sent in pieces is what a new session would tell it whole.
pub fn check_nodes_are_told(cluster: &Cluster) {
    let mut core = Core::new(cluster.state.clone(), Config::default(), 0, cluster.now);
    for &node in cluster.sessions.keys() {
        let info = cluster.state.node(node).unwrap().info.clone();
        let message = NodeMessage::Register { info, cluster: None };
        core.receive(FromNode { node, session: SessionId::MAX, message }, cluster.now);
    }
    for (_, sent) in core.take_output().messages {
        let ServerMessage::Assignment(whole) = sent.message else { continue };
        whole
            .claims
            .iter()
            .for_each(|order| assert_eq!(cluster.orders.get(&order.id), Some(order)));
    }
    let volumes: BTreeSet<_> =
        cluster.errands.values().filter_map(|(_, it)| it.call.volume()).collect();
    let calls = cluster.errands.values().filter(|(_, errand)| errand.call.volume().is_some());
    assert_eq!(calls.count(), volumes.len(), "a volume has two calls in flight");
}
