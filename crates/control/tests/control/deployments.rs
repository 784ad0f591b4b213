//! Rolling updates: their pace, their deadlines, and how they end.

use std::time::Duration;

use control::*;
use model::*;

use crate::cluster::*;
use crate::deploying::rolling;
use crate::fixtures::*;

const TEN_MINUTES: Duration = Duration::from_mins(10);

fn web(count: u32, release: u32) -> JobSpec {
    rolling(service(count).release(release), |_| {})
}

fn reverting(release: u32) -> JobSpec {
    rolling(service(3).release(release), |policy| policy.auto_revert = true)
}

fn running(spec: JobSpec) -> Cluster {
    let mut cluster = Cluster::with([node(1), node(2)]);
    cluster.deploy(spec);
    cluster.assert_success();
    cluster
}

#[test]
fn a_first_version_starts_all_at_once_and_is_stable_when_all_are_healthy() {
    let mut cluster = Cluster::with([node(1)]);
    let eval = cluster.run(web(3, 0));
    assert_eq!(eval.deployment, Some(cluster.deployment().id));
    let allocs = cluster.on_probation();
    assert_eq!(allocs.len(), 3);
    allocs[1..].iter().for_each(|alloc| cluster.judge(alloc, true));
    assert!(!cluster.state.is_stable(eval.job_index));
    cluster.judge(&allocs[0], true);
    cluster.assert_success();
    assert_eq!(cluster.run(web(3, 0)).deployment, None);
}

#[test]
fn instances_are_replaced_max_parallel_at_a_time_and_keep_their_indexes() {
    let spec = |release| rolling(service(5).release(release), |policy| policy.max_parallel = 2);
    let mut cluster = running(spec(0));
    cluster.run(spec(1));
    assert_eq!(cluster.versions(), [1, 1, 0, 0, 0]);
    assert!(cluster.why(&cluster.wanted("web")[4]).contains("max_parallel is 2"));
    cluster.restart_and_rejoin();
    cluster.judge(&cluster.on_probation()[1], true);
    assert_eq!(cluster.versions(), [1, 1, 1, 0, 0]);
    while cluster.step() {}
    cluster.assert_success();
    assert!(cluster.wanted("web").iter().map(|it| it.slot.index).eq(0..5));
    let Rollout { desired, placed, healthy, .. } = cluster.deployment().groups["main"];
    assert_eq!((desired, placed, healthy), (5, 5, 5));
}

#[test]
fn an_update_in_place_reaches_all_at_once_and_is_judged_anew() {
    let mut cluster = running(web(3, 0));
    let before = cluster.wanted("web");
    cluster.run(web(3, 0).task(|task| task.kill_timeout = seconds(9)));
    assert!(cluster.on_probation().iter().map(|it| it.id).eq(before.iter().map(|it| it.id)));
    assert_eq!(cluster.deployment().groups["main"].healthy, 0);
    while cluster.step() {}
    cluster.assert_success();
}

#[test]
fn changes_are_sorted_into_in_place_and_destructive_as_nomad_does() {
    let cluster = running(web(2, 0));
    let meta = || Meta::from([("a".into(), "b".into())]);
    for spec in [
        JobSpec { name: "other".into(), priority: 60, ..web(2, 0) },
        JobSpec { datacenters: vec!["dc1".into(), "dc2".into()], ..web(2, 0) },
        web(2, 0).constrain("${attr.kernel.name}", "=", "linux"),
        web(2, 0).group(|group| group.disconnect.lost_after = Some(seconds(60))),
        web(2, 0).task(|task| (task.leader, task.restart.attempts) = (true, 5)),
        web(2, 0).task(|task| (task.logs.max_files, task.shutdown_delay) = (2, seconds(1))),
    ] {
        assert_eq!(cluster.planned(spec), GroupPlan { in_place: 2, ..Default::default() });
    }
    for spec in [
        JobSpec { meta: meta(), ..web(2, 0) },
        web(2, 0).group(|group| group.meta = meta()),
        web(2, 0).group(|group| group.disk_carry = DiskCarry::SameNode),
        web(2, 0).task(|task| task.logs.disabled = true),
        web(2, 0).task(|task| task.restart.render_templates = true),
        web(2, 0).task(|task| task.resources.memory_max = MemoryMax::Mb(300)),
    ] {
        let first_turn = GroupPlan { destructive: 1, ignore: 1, ..Default::default() };
        assert_eq!(cluster.planned(spec), first_turn);
    }
}

#[test]
fn new_instances_use_up_turns_as_in_nomad() {
    let mut cluster = running(web(2, 0));
    assert_eq!(cluster.planned(web(4, 1)), GroupPlan { place: 2, ignore: 2, ..Default::default() });
    cluster.run(web(4, 1));
    assert_eq!(cluster.versions(), [0, 0, 1, 1]);
}

#[test]
fn the_progress_deadline_counts_from_the_last_healthy_instance_and_then_reverts() {
    let mut cluster = running(reverting(0));
    cluster.run(reverting(1));
    let failing = cluster.deployment().id;
    cluster.wait(TEN_MINUTES - seconds(1));
    cluster.step();
    let sick = cluster.on_probation().remove(0);
    cluster.judge(&sick, false);
    assert!(cluster.why(&sick).contains("unhealthy: so"));
    cluster.wait(TEN_MINUTES - seconds(1));
    assert_eq!(cluster.versions(), [1, 1, 0]);

    cluster.wait(seconds(1));
    let description = cluster.state.deployment(failing).unwrap().description();
    assert_eq!(description, "Failed due to progress deadline - rolling back to job version 0");
    // The one that is down goes first, and the one that never changed stays.
    assert_eq!(cluster.versions(), [1, 2, 2]);
    while cluster.step() {}
    cluster.assert_success();
    assert_eq!(cluster.job("web").job.spec, reverting(0));
}

#[test]
fn a_revert_that_fails_too_is_not_reverted() {
    let mut cluster = running(reverting(0));
    cluster.run(reverting(1));
    cluster.wait(TEN_MINUTES);
    cluster.wait(TEN_MINUTES);
    assert_eq!(cluster.job("web").job.version, 2);
    let revert = Some(Revert::SameAs(0));
    let failed = DeploymentStatus::Failed { cause: Setback::ProgressDeadline, revert };
    assert_eq!(cluster.deployment().status, failed);
}

#[test]
fn a_new_leader_finishes_a_revert_that_was_cut_short_and_only_once() {
    let mut cluster = running(reverting(0));
    cluster.run(reverting(1));
    let before = cluster.store.clone();
    cluster.batches.clear();
    cluster.tell(DeploymentOrder::Fail);
    let batches = std::mem::take(&mut cluster.batches);
    for committed in 1..=batches.len() {
        cluster.store = before.clone();
        batches[..committed].iter().for_each(|batch| commit(&mut cluster.store, batch));
        cluster.restart_and_rejoin();
        assert_eq!(cluster.job("web").job.version, 2);
    }
}

#[test]
fn the_last_stable_version_outlasts_any_number_of_others() {
    let mut cluster = running(reverting(0));
    for release in 1..10 {
        cluster.run(reverting(release).group(|group| group.count = 0));
    }
    while cluster.step() {}
    cluster.command(Command::CollectGarbage);
    cluster.run(reverting(10));
    cluster.tell(DeploymentOrder::Fail);
    assert_eq!(cluster.job("web").job.spec, reverting(0));
}

#[test]
fn with_no_progress_deadline_the_first_failure_or_a_node_that_never_answers_ends_it() {
    let strict = |release| rolling(service(2).release(release), |it| it.progress_deadline = None);
    let mut cluster = running(strict(0));
    cluster.run(strict(1));
    cluster.report(&cluster.on_probation()[0], Phase::Failed);
    cluster.assert_deployment("Failed due to unhealthy allocations");
    cluster.run(strict(2));
    cluster.wait(Duration::from_mins(6));
    cluster.assert_deployment("Failed due to unhealthy allocations");
}

#[test]
fn a_failed_member_is_rescheduled_within_the_deployment_and_holds_its_turn() {
    let mut cluster = running(web(2, 0));
    cluster.run(web(2, 1));
    cluster.report(&cluster.on_probation()[0], Phase::Failed);
    assert_eq!(cluster.versions(), [0]);
    cluster.wait(seconds(5));
    assert_eq!(cluster.versions(), [1, 0]);
    while cluster.step() {}
    cluster.assert_success();
    assert_eq!(cluster.deployment().groups["main"].unhealthy, 1);
}

#[test]
fn a_failed_instance_keeps_its_turn_through_a_version_that_changes_no_task() {
    let never = RescheduleLimit::Within { attempts: 0, interval: TEN_MINUTES };
    for limit in [RescheduleLimit::Unlimited, never] {
        let web =
            |release| web(3, release).group(|it| it.reschedule.as_mut().unwrap().limit = limit);
        let mut cluster = running(web(0));
        cluster.run(web(1));
        cluster.report(&cluster.on_probation()[0], Phase::Failed);
        cluster.run(web(1).task(|task| task.kill_timeout = seconds(9)));
        assert_eq!(cluster.versions(), [2, 0, 0]);
        while cluster.step() {}
        cluster.assert_success();
    }
}

/// Its sidecar keeps the allocation running meanwhile.
fn report_main_task(cluster: &mut Cluster, alloc: AllocId, state: TaskState) {
    let alloc = cluster.alloc(alloc).clone();
    let main = TaskStatus { state, started_at: Some(cluster.now.wall), ..TaskStatus::default() };
    let (revision, tasks) = (alloc.status.revision + 1, [("main".into(), main)].into());
    let status = AllocStatus { revision, tasks, ..AllocStatus::clone(&alloc.status) };
    cluster.report_from(alloc.node, [(alloc.id, status)], None);
}

#[test]
fn an_old_instance_that_is_restarting_goes_first_and_a_new_one_holds_up_the_rest() {
    let mut cluster = running(web(3, 0));
    let old = cluster.wanted("web")[2].id;
    report_main_task(&mut cluster, old, TaskState::Pending);
    cluster.run(web(3, 1));
    assert_eq!(cluster.versions(), [0, 0, 1]);

    cluster.step();
    let new = cluster.wanted("web")[2].id;
    report_main_task(&mut cluster, new, TaskState::Pending);
    cluster.step();
    assert_eq!(cluster.versions(), [1, 0, 1]);
    report_main_task(&mut cluster, new, TaskState::Running);
    assert_eq!(cluster.versions(), [1, 1, 1]);
}

#[test]
fn after_a_failure_the_old_instances_keep_their_version_even_when_replaced() {
    let mut cluster = running(web(2, 0));
    cluster.run(web(2, 1));
    cluster.tell(DeploymentOrder::Fail);
    cluster.assert_deployment("Deployment marked as failed");
    cluster.command(stop_alloc(&cluster.wanted("web")[1]));
    while cluster.step() {}
    cluster.wait(Duration::from_hours(2));
    cluster.restart_and_rejoin();
    assert_eq!(cluster.versions(), [1, 0]);
    assert!(cluster.why(&cluster.wanted("web")[1]).contains("has failed"));
    assert_eq!(
        cluster.refusal(cluster.order(DeploymentOrder::Resume)).kind(),
        RejectionKind::Conflict
    );
}

#[test]
fn a_pause_stops_the_turns_and_the_deadline() {
    let mut cluster = running(web(3, 0));
    cluster.run(web(3, 1));
    cluster.tell(DeploymentOrder::Pause);
    cluster.step();
    cluster.wait(Duration::from_hours(1));
    assert_eq!(cluster.versions(), [1, 0, 0]);
    cluster.tell(DeploymentOrder::Resume);
    while cluster.step() {}
    cluster.assert_success();
}

#[test]
fn a_new_leader_gives_nodes_time_to_report_before_a_deadline_counts() {
    let mut cluster = running(web(1, 0));
    cluster.run(web(1, 1));
    cluster.now.wall = cluster.now.wall + Duration::from_hours(1);
    cluster.restart_and_rejoin();
    cluster.step();
    cluster.assert_success();
}

#[test]
fn manual_health_is_an_operators_to_set() {
    let manual = |release| rolling(service(2).release(release), |policy| policy.check = None);
    let set = |allocs: &[_], is_healthy| {
        let ruling = |alloc: &std::sync::Arc<Allocation>| (alloc.id, is_healthy);
        DeploymentOrder::SetHealth(allocs.iter().map(ruling).collect())
    };
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(manual(0));
    assert!(cluster.on_probation().is_empty());
    cluster.tell(set(&cluster.wanted("web"), true));
    cluster.assert_success();

    cluster.run(manual(1));
    cluster.refusal(cluster.order(set(&cluster.wanted("web"), true)));
    cluster.tell(set(&cluster.wanted("web")[..1], true));
    assert_eq!(cluster.versions(), [1, 1]);
    cluster.tell(set(&cluster.wanted("web")[1..], false));
    cluster.assert_deployment("Failed due to unhealthy allocations");
}

#[test]
fn a_newer_version_or_a_stop_cancels_it_and_old_ones_are_collected() {
    let mut cluster = running(web(3, 0));
    cluster.run(web(3, 1));
    cluster.step();
    let superseded = cluster.deployment().id;
    cluster.run(web(3, 2));
    assert_eq!(cluster.state.deployment(superseded).unwrap().status, DeploymentStatus::Superseded);
    assert_eq!(cluster.versions(), [1, 2, 0], "the one that was still down keeps the turn");
    cluster.command(Command::CollectGarbage);
    assert_eq!(cluster.state.deployments(..).count(), 1);
    cluster.command(stop("web", false));
    cluster.assert_deployment("Cancelled because job is stopped");
    cluster.command(stop("web", true));
    assert_eq!(cluster.state.deployments(..).count(), 0);
}

#[test]
fn a_down_node_is_passed_over_and_its_instances_go_in_turn_when_it_returns() {
    let spec = |release| web(6, release).group(|group| group.disconnect.replace = false);
    let mut cluster = running(spec(0));
    let away = cluster.wanted("web").iter().filter(|it| it.node == node_id(2)).count();
    let outdated = |cluster: &Cluster| cluster.versions().iter().filter(|it| **it == 0).count();
    cluster.lose(node_id(2));
    cluster.deploy(spec(1));
    cluster.assert_success();
    assert_eq!(outdated(&cluster), away);
    cluster.join(node(2));
    assert_eq!(outdated(&cluster), away - 1);
    while cluster.step() {}
    assert_eq!(outdated(&cluster), 0);
}

#[test]
fn a_held_instance_is_passed_over_and_stays_down_through_a_promotion() {
    let spec = |release| rolling(service(2).release(release), |policy| policy.canary = 1);
    let mut cluster = running(spec(0));
    let alloc = cluster.wanted("web")[0].id;
    cluster.command(Maintenance::Hold { alloc, message: String::new() }.into());
    cluster.deploy(spec(1));
    cluster.tell(DeploymentOrder::Promote(None));
    while cluster.step() {}
    cluster.assert_success();
    assert_eq!(cluster.only("web").slot.index, 1);
    cluster.command(Maintenance::Release { alloc }.into());
    assert_eq!(cluster.versions(), [1, 1]);
}

#[test]
fn a_drain_and_a_deployment_take_one_instance_down_between_them() {
    for drain_first in [false, true] {
        let mut cluster = Cluster::with([node(1)]);
        cluster.deploy(web(3, 0));
        cluster.join(node(2));
        let (spec, note) =
            (DrainSpec { deadline: None, ignore_system_jobs: false }, DrainNote::default());
        let drain = Maintenance::Drain { node: node_id(1), spec, note }.into();
        let mut commands = [register(web(3, 1)), drain];
        commands.rotate_left(drain_first.into());
        commands.into_iter().for_each(|command| drop(cluster.command(command)));
        while cluster.step() {
            assert!(cluster.on_probation().len() <= 1);
        }
        cluster.assert_success();
        assert_eq!((cluster.versions(), cluster.homes("web")), (vec![1; 3], vec![2; 3]));
    }
}

#[test]
fn an_update_that_fits_nowhere_stops_nothing_and_goes_on_when_there_is_room() {
    let mut cluster = running(web(2, 0));
    let eval = cluster.run(web(2, 0).memory(2000));
    assert_eq!((eval.failures["main"].unplaced, cluster.versions()), (1, vec![0, 0]));
    cluster.join(large_node(3));
    assert_eq!(cluster.versions(), [1, 0]);
    while cluster.step() {}
    cluster.assert_success();
}

#[test]
fn a_stored_deployment_is_still_read() {
    let lines = include_str!("store-v4-deploy.txt").lines();
    let state = State::load(lines.map(|line| line.split_once(' ').unwrap())).unwrap();
    let deployment = state.active_deployment(&key("web")).unwrap();
    assert!(deployment.awaits_promotion());
    let [canary, old] = &Vec::from_iter(state.job_allocations(&key("web")))[..] else { panic!() };
    assert!(canary.is_canary() && canary.grant.lineage == deployment.job_index);
    assert!(state.is_stable(old.job_index) && old.is_healthy() == Some(true));
}
