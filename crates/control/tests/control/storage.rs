//! The stored form, and work that is too large for one batch.

use std::mem;
use std::sync::Arc;

use control::*;
use model::protocol::Permit;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::invariants;
use crate::plugins::{secrets, volume_key};
use crate::site::{MIB, profile, provider_key};

/// Does `work`, and then again from a crash after each of its batches. `check` sees every outcome.
pub fn crash_after_each_batch(cluster: &mut Cluster, work: fn(&mut Cluster), check: fn(&Cluster)) {
    let mut store = cluster.store.clone();
    cluster.batches.clear();
    work(cluster);
    check(cluster);
    let batches = mem::take(&mut cluster.batches);
    assert!(batches.len() > 1, "the work is too small to show anything");
    for batch in &batches {
        commit(&mut store, batch);
        cluster.store = store.clone();
        cluster.restart();
        invariants::check(&cluster.state);
        cluster.settle();
        check(cluster);
        assert!(cluster.state.evaluations(..).all(|eval| eval.status != EvalStatus::Pending));
    }
}

#[test]
fn large_work_is_finished_after_a_crash_at_any_batch() {
    let mut cluster = Cluster::with([large_node(1)]);
    crash_after_each_batch(
        &mut cluster,
        |cluster| drop(cluster.run(service(130))),
        |cluster| assert_eq!(cluster.state.allocations(..).count(), 130),
    );
    cluster.join(large_node(2));
    crash_after_each_batch(
        &mut cluster,
        |cluster| cluster.lose(node_id(1)),
        |cluster| {
            let expected = GroupSummary { lost: 130, starting: 130, ..Default::default() };
            assert_eq!(cluster.summary("web"), expected);
        },
    );
    crash_after_each_batch(
        &mut cluster,
        |cluster| drop(cluster.command(stop("web", true))),
        |cluster| assert!(cluster.wanted("web").is_empty()),
    );
}

#[test]
fn a_tick_does_only_part_of_a_large_job_and_lets_others_take_turns() {
    let mut cluster = Cluster::with([large_node(1)]);
    let eval = cluster.core.command(register(service(1000)), cluster.now).unwrap().eval.unwrap();
    cluster.core.command(register(job("small", JobKind::Service, 1)), cluster.now).unwrap();
    (0..2).for_each(|_| cluster.core.tick(cluster.now));
    cluster.flush();
    cluster.only("small");
    assert_eq!(cluster.state.evaluation(eval).unwrap().status, EvalStatus::Pending);
    assert_eq!(cluster.core.next_wake(), Some(cluster.now.uptime));
}

#[test]
fn an_oversized_submission_is_dropped_with_a_warning() {
    let mut cluster = Cluster::with([]);
    for (release, bytes, is_kept) in [(1, 900_000, true), (2, 1 << 20, false)] {
        let submission = Some(Submission { source: "x".repeat(bytes), ..Default::default() });
        let spec = service(1).release(release).task(|task| task.user = Some("x".repeat(900_000)));
        let reply = cluster.command(register(Registration { submission, ..spec.into() }));
        assert_eq!(cluster.state.submission(reply.job_index.unwrap()).is_some(), is_kept);
        assert_eq!(reply.warnings.is_empty(), is_kept);
    }
    assert!(State::load(&cluster.store).unwrap() == cluster.state);
}

#[test]
fn an_oversized_report_loses_detail_but_no_end_and_no_usage() {
    let mut cluster = Cluster::with([large_node(1)]);
    cluster.run(job("sum", JobKind::Batch, 1));
    let alloc = cluster.only("sum");
    let mut task = TaskStatus::default();
    task.record(Timestamp(0), EventKind::StartFailed { reason: "x".repeat(2 << 20) });
    let ended = AllocStatus { tasks: [("work".into(), task)].into(), ..status(1, Phase::Complete) };
    let strays = (0..6000).map(|n| (AllocId::from_u128(n.into()), Arc::new(stray(1, n))));
    cluster.report_from(alloc.node, [(alloc.id, ended)], Some(strays.collect()));
    assert_eq!(cluster.summary("sum").complete, 1);
    assert_eq!(cluster.state.fleet().host(alloc.node).unwrap().used().memory_mb, 6000);
}

#[test]
fn damage_is_reported_with_its_key() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let alloc = format!("allocation/{}", cluster.only("web").id);
    let version = format!("version/{}", cluster.job("web").job.index);
    let error = |damage: &dyn Fn(&mut Store) -> Option<Vec<u8>>| {
        let mut store = cluster.store.clone();
        damage(&mut store);
        State::load(&store).unwrap_err().to_string()
    };
    assert!(error(&|store| store.insert(alloc.clone(), b"{".into())).contains(&alloc));
    assert!(error(&|store| store.remove(&version)).contains(&version));
    assert!(error(&|store| store.remove("cluster")).contains("\"cluster\", which is missing"));
    assert!(
        error(&|store| store.insert("node/x".into(), store[&alloc].clone())).contains("node/x")
    );
    let newer = |store: &mut Store| {
        store.insert("a-new-kind/1".into(), Vec::new());
        store.insert("cluster".into(), br#"{"format":5}"#.into())
    };
    assert!(error(&newer).contains("format 5"));
}

#[test]
fn change_indexes_move_only_with_their_objects_and_never_fall() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let placed = cluster.state.index();
    let indexes = |state: &State| {
        let (job, node) =
            (state.job_changed(&key("web")), state.node_allocations_changed(node_id(1)));
        [job, node, state.changed(Kind::Allocations), state.changed(Kind::Jobs)]
    };
    cluster.join(node(2));
    assert_eq!(indexes(&cluster.state), [placed; 4]);
    assert!(cluster.state.changed(Kind::Nodes) > placed);

    cluster.report(&cluster.only("web"), Phase::Running);
    let reported = cluster.state.index();
    assert_eq!(indexes(&cluster.state), [reported; 4]);
    cluster.restart();
    assert_eq!(indexes(&cluster.state), [reported; 4]);
}

/// As the first release stored it: one key and its value on each line.
#[test]
fn the_first_format_is_read() {
    let lines = include_str!("store-v1.txt").lines();
    let state = control::State::load(lines.map(|line| line.split_once(' ').unwrap())).unwrap();
    let alloc = state.allocations(..).next().unwrap();
    assert_eq!(alloc.slot.to_string(), "db.g[0]");
    assert_eq!((alloc.is_wanted(), alloc.status.tasks["t"].restarts), (false, 1));
    assert_eq!(alloc.grant.ports[0].label, "sql");
    assert_eq!(
        state.version(alloc.job_index).unwrap().spec.groups[0].tasks[0].env["MODE"],
        "primary"
    );
    assert_eq!(state.submission(alloc.job_index).unwrap().format, "hcl2");
    assert!(state.jobs_in("default", "big").next().unwrap().blocked().is_some());
}

/// With volumes, their claims and their operations, which a new leader takes up.
#[test]
fn the_second_format_is_read() {
    let mut cluster = Cluster::with([]);
    let lines = include_str!("store-v2.txt").lines().map(|line| line.split_once(' ').unwrap());
    cluster.store = lines.map(|(key, value)| (key.into(), value.into())).collect();
    cluster.restart();
    cluster.join(node(1));
    let alloc = cluster.only("db");
    let Permit::Granted(terms) = cluster.permit(&alloc) else { panic!() };
    assert_eq!((&*terms.publish_context["at"], &terms.secrets), ("host-1", &secrets("sample")));
    assert_eq!(terms.usage.mount_options.flags, ["noatime"]);
    assert_eq!(cluster.state.node_host_volumes(alloc.node).count(), 1);
    assert!(cluster.state.is_fenced(node_id(3)));
    let operations = cluster
        .state
        .volume_operations(&volume_key("data"))
        .map(|it| it.status.name())
        .collect::<Vec<_>>();
    assert_eq!(operations, ["finished", "finished", "finished", "failed", "pending"]);
    assert_eq!(cluster.answer_all(), ["1: expand"]);
}

#[test]
fn the_second_format_has_pools() {
    let lines = include_str!("store-v2.txt").lines();
    let state = State::load(lines.map(|line| line.split_once(' ').unwrap())).unwrap();
    assert_eq!(**state.profile("fast").unwrap(), profile("fast"));
    assert_eq!(**state.vanished_profiles().next().unwrap(), profile("slow"));
    let pool = state.storage_pools().next().unwrap();
    assert_eq!((pool.free_bytes, pool.reserved_bytes), (78 * MIB, 10 * MIB));
    let provider = state.provider(&provider_key(4)).unwrap();
    assert_eq!(provider.preexisting().next().unwrap().external_id, "stranger");
    let volume = state.job_volumes(&key("pooled")).next().unwrap();
    let dropped = state.volume_operations(&volume.spec.key).find(|it| it.successor.is_some());
    let growth = state.operation_or_successor(dropped.unwrap().id).unwrap();
    assert_eq!(growth.charge.as_ref().unwrap().bytes, 10 * MIB);
}
