//! Periodic and parameterized jobs.

use std::mem;

use control::*;
use model::call::Data;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;

/// The second at which a [`Cluster`] starts. It is a whole hour.
const START: i64 = 3_600_000;

fn schedule(cron: &str) -> Periodic {
    let timetable = Timetable { crons: vec![cron.into()], time_zone: "UTC".into() };
    Periodic { timetable, is_singular: false, enabled: true, prohibit_overlap: false }
}

fn launcher(launcher: Launcher) -> JobSpec {
    JobSpec { launcher: Some(launcher), ..job("sum", JobKind::Batch, 1) }
}

fn every_minute() -> JobSpec {
    launcher(Launcher::Periodic(schedule("* * * * *")))
}

fn parameterized(payload: PayloadRule, periodic: Option<Periodic>) -> JobSpec {
    let (meta_required, meta_optional) = (vec!["who".into()], vec!["how".into(), "why".into()]);
    let parameters = Parameters { payload, meta_required, meta_optional };
    let meta = [("how".into(), "fast".into())].into();
    JobSpec { meta, ..launcher(Launcher::Parameterized { parameters, periodic }) }
}

pub fn on(job: &str, command: JobCommand) -> Command {
    Command::OnJob(key(job), Box::new(command))
}

fn dispatch(edit: impl FnOnce(&mut DispatchOrder)) -> Command {
    let mut order = DispatchOrder {
        dispatch: Dispatch { payload: Data(b"hi".into()), idempotency_token: None },
        meta: [("who".into(), "me".into())].into(),
        id_prefix: None,
        priority: None,
    };
    edit(&mut order);
    on("sum", JobCommand::Dispatch(order))
}

fn launched(cluster: &mut Cluster, command: Command) -> JobSpec {
    let child = cluster.command(command).child.unwrap();
    cluster.job(&child.id).job.spec.clone()
}

/// The seconds since the start that the children are named for.
fn launches(cluster: &Cluster) -> Vec<i64> {
    let parent = key("sum");
    let ids = cluster.state.children(&parent).map(|child| child.job.spec.key.id.clone());
    ids.map(|id| id.strip_prefix("sum/periodic-").unwrap().parse::<i64>().unwrap() - START)
        .collect()
}

fn child_at(second: i64) -> String {
    format!("sum/periodic-{}", START + second)
}

#[test]
fn as_in_nomad_a_launcher_is_running_with_nothing_placed_or_queued() {
    for kind in [JobKind::Batch, JobKind::Sysbatch] {
        let mut cluster = Cluster::with([node(1)]);
        let spec = JobSpec { launcher: every_minute().launcher, ..job("sum", kind, 1) };
        assert_eq!(cluster.command(register(spec)).eval, None);
        cluster.join(node(2));
        cluster.restart_and_rejoin();
        cluster.command(Command::CollectGarbage);
        assert_eq!(cluster.job("sum").status(), JobStatus::Running);
        assert_eq!(cluster.summary("sum"), GroupSummary::default());
        assert_eq!(cluster.state.evaluations(..).count(), 0);

        cluster.wait(seconds(60));
        assert_eq!(cluster.wanted(&child_at(60)).len(), if kind == JobKind::Batch { 1 } else { 2 });
    }
}

#[test]
fn the_core_wakes_for_a_launch_and_names_the_child_for_its_time() {
    let mut cluster = Cluster::with([]);
    cluster.command(register(every_minute()));
    assert_eq!(cluster.core.next_wake(), Some(cluster.now.uptime + seconds(60)));
    cluster.wait(seconds(59));
    assert_eq!(launches(&cluster), [0; 0]);
    cluster.wait(seconds(3));
    let child = &cluster.job(&child_at(60)).job.spec;
    assert_eq!((child.name.as_str(), child.ancestor()), (child_at(60).as_str(), "sum"));
}

#[test]
fn a_launch_is_made_once_whichever_batch_a_crash_follows() {
    let mut cluster = Cluster::with([]);
    cluster.command(register(every_minute()));
    let mut store = cluster.store.clone();
    cluster.batches.clear();
    cluster.wait(seconds(60));
    let batches = mem::take(&mut cluster.batches);
    // So that a repeat could not hide behind the name of the first.
    cluster.wait(seconds(7));
    for batch in [None].into_iter().chain(batches.iter().map(Some)) {
        batch.inspect(|batch| commit(&mut store, batch));
        cluster.store = store.clone();
        cluster.restart_and_rejoin();
        assert_eq!(launches(&cluster), [if batch.is_some() { 60 } else { 67 }]);
    }
}

#[test]
fn neither_a_purged_child_nor_a_clock_set_back_repeats_a_launch() {
    let mut cluster = Cluster::with([]);
    cluster.command(register(every_minute()));
    cluster.wait(seconds(60));
    cluster.command(stop(&child_at(60), true));
    cluster.now.wall = cluster.now.wall - seconds(30);
    cluster.restart_and_rejoin();
    cluster.wait(seconds(40));
    assert_eq!(launches(&cluster), [0; 0]);
}

#[test]
fn a_clock_that_was_years_ahead_does_not_end_the_schedule() {
    for is_new_leader in [false, true] {
        let mut cluster = Cluster::with([]);
        cluster.command(register(every_minute()));
        let true_time = cluster.now.wall + seconds(70);
        cluster.now.wall = true_time + seconds(100_000_000);
        cluster.settle();
        cluster.now.wall = true_time;
        if is_new_leader {
            cluster.restart();
        }
        cluster.settle();
        cluster.wait(seconds(50));
        assert_eq!(launches(&cluster), [60, 120]);
    }
}

#[test]
fn a_restore_does_not_repeat_a_launch_from_after_its_snapshot() {
    let mut cluster = Cluster::with([]);
    cluster.command(register(every_minute()));
    let snapshot = cluster.state.clone();
    cluster.wait(seconds(70));
    let restored = snapshot.restored(&State::default(), cluster.now.wall);
    cluster.store = restored.pairs().into_iter().collect();
    cluster.restart_and_rejoin();
    cluster.wait(seconds(50));
    assert_eq!(launches(&cluster), [120]);
}

#[test]
fn as_in_nomad_launches_missed_with_no_leader_come_to_one() {
    let mut cluster = Cluster::with([]);
    cluster.command(register(every_minute()));
    cluster.now.wall = cluster.now.wall + seconds(310);
    cluster.restart();
    // An update that gets in before the new leader's first tick does not swallow it.
    cluster.command(register(every_minute().release(2)));
    cluster.wait(seconds(50));
    assert_eq!(launches(&cluster), [310, 360]);
}

#[test]
fn nothing_is_made_up_for_a_job_that_was_stopped_or_disabled() {
    let disabled =
        launcher(Launcher::Periodic(Periodic { enabled: false, ..schedule("* * * * *") }));
    for pause in [stop("sum", false), stop("sum", true), register(disabled)] {
        let mut cluster = Cluster::with([]);
        cluster.command(register(every_minute()));
        assert_eq!(cluster.command(pause).eval, None);
        cluster.wait(seconds(130));
        cluster.refusal(on("sum", JobCommand::ForceLaunch));
        cluster.command(register(every_minute()));
        cluster.wait(seconds(50));
        assert_eq!(launches(&cluster), [180]);
    }
}

#[test]
fn as_in_nomad_an_overlapping_launch_is_skipped_unless_forced() {
    let mut cluster = Cluster::with([node(1)]);
    let periodic = Periodic { prohibit_overlap: true, ..schedule("* * * * *") };
    cluster.command(register(launcher(Launcher::Periodic(periodic))));
    (0..2).for_each(|_| cluster.wait(seconds(60)));
    let alloc = cluster.only(&child_at(60));
    // Its process may live on until the node says otherwise.
    cluster.command(stop(&child_at(60), false));
    cluster.wait(seconds(60));
    cluster.report(&alloc, Phase::Complete);
    cluster.restart_and_rejoin();
    assert_eq!(launches(&cluster), [60]);

    cluster.wait(seconds(60));
    cluster.command(on("sum", JobCommand::ForceLaunch));
    assert_eq!(launches(&cluster), [60, 240, 241]);
}

#[test]
fn as_in_nomad_children_outlive_their_parent_and_are_collected_by_themselves() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.command(register(every_minute()));
    (0..2).for_each(|_| cluster.wait(seconds(60)));
    cluster.report(&cluster.only(&child_at(60)), Phase::Complete);
    cluster.command(stop("sum", false));
    cluster.command(Command::CollectGarbage);
    assert!(cluster.state.job(&key("sum")).is_none());
    assert_eq!(launches(&cluster), [120]);
    cluster.only(&child_at(120));
}

#[test]
fn as_in_nomad_a_job_cannot_become_a_launcher_or_cease_to_be_one() {
    let sorts =
        [job("sum", JobKind::Batch, 1), every_minute(), parameterized(PayloadRule::Optional, None)];
    for (from, to) in [(0, 1), (1, 0), (0, 2), (2, 1)] {
        let mut cluster = Cluster::with([]);
        cluster.command(register(sorts[from].clone()));
        assert!(cluster.refusal(register(sorts[to].clone())).to_string().contains("purge it"));
    }
}

#[test]
fn as_in_nomad_a_launchers_plan_is_that_of_one_launch() {
    let cluster = Cluster::with([]);
    let plan =
        plan(&cluster.state, &Config::default(), every_minute().into(), cluster.now).unwrap();
    assert_eq!((plan.groups["main"].place, plan.failures["main"].unplaced), (1, 1));
    assert_eq!(plan.job.spec, every_minute());
}

#[test]
fn a_dispatched_job_has_nomads_id_and_what_it_was_given() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.command(register(parameterized(PayloadRule::Required, None)));
    let order = dispatch(|order| (order.id_prefix, order.priority) = (Some("x".into()), Some(70)));
    let child = launched(&mut cluster, order);
    let random = child.key.id.strip_prefix(&format!("sum/dispatch-x-{START}-")).unwrap();
    assert_eq!((random.len(), child.priority, child.payload()), (8, 70, &b"hi"[..]));
    assert_eq!(Vec::from_iter(child.meta.values()), ["fast", "me", ""]);
    cluster.only(&child.key.id);
}

#[test]
fn a_bad_dispatch_is_refused_with_its_cause() {
    let mut cluster = Cluster::with([]);
    cluster.command(register(parameterized(PayloadRule::Required, None)));
    let meta = |key: &str, value: &str| dispatch(|it| it.meta.extend([(key.into(), value.into())]));
    for (command, cause) in [
        (dispatch(|it| it.dispatch.payload.0.clear()), "requires a payload"),
        (dispatch(|it| it.dispatch.payload.0.resize(16_385, 0)), "16385 bytes"),
        (dispatch(|it| it.meta.clear()), r#"requires these meta keys: ["who"]"#),
        (meta("x", ""), r#"does not allow these meta keys: ["x"]"#),
        (meta("who", "\0"), "NUL"),
        (meta("who", &"x".repeat(1 << 20)), "too large"),
        (dispatch(|it| it.id_prefix = Some("/../".into())), "slash"),
        (dispatch(|it| it.priority = Some(101)), "priority"),
    ] {
        let refusal = cluster.refusal(command).to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    cluster.command(dispatch(|it| it.dispatch.payload.0.resize(16_384, 0)));
    cluster.command(register(parameterized(PayloadRule::Forbidden, None)));
    assert!(cluster.refusal(dispatch(|_| {})).to_string().contains("forbids"));
    cluster.command(stop("sum", false));
    assert!(cluster.refusal(dispatch(|_| {})).to_string().contains("stopped"));
}

#[test]
fn as_in_nomad_a_token_names_its_job_until_that_is_purged() {
    let mut cluster = Cluster::with([]);
    cluster.command(register(parameterized(PayloadRule::Optional, None)));
    let once = || dispatch(|it| it.dispatch.idempotency_token = Some("t".into()));
    let child = cluster.command(once()).child.unwrap();
    cluster.command(stop(&child.id, false));
    cluster.restart();
    let again = cluster.command(once());
    assert_eq!((again.child.as_ref(), again.eval), (Some(&child), None));
    cluster.command(stop(&child.id, true));
    assert_ne!(cluster.command(once()).child, Some(child));
}

#[test]
fn as_in_nomad_a_job_with_both_blocks_launches_only_once_dispatched() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.command(register(parameterized(PayloadRule::Optional, Some(schedule("* * * * *")))));
    cluster.refusal(on("sum", JobCommand::ForceLaunch));
    cluster.wait(seconds(90));
    let child = launched(&mut cluster, dispatch(|_| {}));
    cluster.wait(seconds(30));
    assert_eq!(cluster.state.jobs(..).count(), 3);
    let id = format!("{}/periodic-{}", child.key.id, START + 120);
    let grandchild = &cluster.job(&id).job.spec;
    assert_eq!((grandchild.payload(), grandchild.parent()), (&b"hi"[..], Some(&child.key.id)));
    assert_eq!([child.ancestor(), grandchild.ancestor()], ["sum", "sum"]);
    assert_eq!(cluster.state.allocations(..).count(), 1);
}

#[test]
fn a_parent_cannot_be_forged_nor_a_dispatched_job_changed() {
    let mut cluster = Cluster::with([]);
    cluster.command(register(parameterized(PayloadRule::Optional, None)));
    let child = launched(&mut cluster, dispatch(|_| {}));
    cluster.refusal(register(JobSpec { key: key("sum/dispatch-forged"), ..child.clone() }));
    cluster.refusal(register(child.clone().release(2)));
    cluster.refusal(register(JobSpec { parentage: None, ..child.clone() }));
    cluster.command(stop(&child.key.id, false));
    assert!(cluster.command(register(child)).eval.is_some());
}

#[test]
fn the_fourth_format_has_launchers_tags_and_scaling_events() {
    let mut cluster = Cluster::with([]);
    let lines = include_str!("store-v4-jobs.txt").lines().map(|line| line.split_once(' ').unwrap());
    cluster.store = lines.map(|(key, value)| (key.into(), value.into())).collect();
    cluster.restart();
    let parent = key("sum");
    let child = cluster.state.children(&parent).next().unwrap().job.spec.clone();
    assert_eq!(child.payload(), b"hi");
    assert_eq!(cluster.state.next_launch(&child.key).map(Timestamp::second), Some(START + 60));
    assert_eq!(cluster.job("sum").job.spec.groups[0].scaling.as_ref().unwrap().max, 3);
    let annals = cluster.state.annals(&parent).unwrap();
    assert_eq!((annals.tags[0].name.as_str(), annals.scaling[0].count), ("gold", Some(2)));
}
