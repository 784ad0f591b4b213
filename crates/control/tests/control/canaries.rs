//! Canaries: beside the instances of a service, and in their place in a system job.

use std::time::Duration;

use control::*;
use model::*;

use crate::cluster::*;
use crate::deploying::rolling;
use crate::fixtures::*;

const PROMOTE: DeploymentOrder = DeploymentOrder::Promote(None);

fn web(count: u32, canary: u32, release: u32) -> JobSpec {
    rolling(service(count).release(release), |policy| policy.canary = canary)
}

fn running(spec: JobSpec) -> Cluster {
    let mut cluster = Cluster::with([node(1), node(2)]);
    cluster.deploy(spec);
    cluster.assert_success();
    cluster
}

#[test]
fn a_canary_runs_beside_its_instance_and_takes_its_seat_when_promoted() {
    let mut cluster = running(web(3, 1, 0));
    let old = cluster.wanted("web").remove(0);
    cluster.run(web(3, 1, 1));
    assert_eq!(cluster.versions(), [1, 0, 0, 0]);
    let canary = cluster.on_probation().remove(0);
    assert!(canary.is_canary() && canary.slot == old.slot);
    assert!(cluster.refusal(cluster.order(PROMOTE)).to_string().contains("0/1 healthy"));

    cluster.step();
    cluster.wait(Duration::from_hours(1));
    cluster.restart_and_rejoin();
    cluster.assert_deployment("Deployment is running but requires manual promotion");
    assert!(cluster.why(&old).contains("deployment promote"));
    cluster.tell(PROMOTE);
    assert!(!cluster.alloc(canary.id).is_canary());
    let listed = cluster.state.canaries(cluster.deployment().id);
    assert_eq!(Vec::from_iter(listed.iter().map(|it| it.id)), [canary.id]);
    assert_eq!(cluster.stop_reason(&old), Some(StopReason::JobUpdated));
    assert_eq!(cluster.versions(), [1, 1, 0]);
    while cluster.step() {}
    cluster.assert_success();

    // Its successor takes turns with it, on the node and for its room.
    cluster.run(web(3, 0, 2));
    assert_eq!(cluster.wanted("web")[0].grant.lineage, canary.grant.lineage);
}

#[test]
fn a_canary_has_none_of_its_instances_room() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.deploy(web(1, 1, 0).port(Some(80)));
    let eval = cluster.run(web(1, 1, 1).port(Some(80)));
    assert!(eval.failures["main"].metrics.exhausted.keys().any(|it| it.contains("collision")));
    cluster.join(node(2));
    assert_eq!(cluster.homes("web"), [1, 2]);
}

#[test]
fn until_promotion_an_instance_comes_back_as_it_was_and_the_count_waits() {
    let mut cluster = running(web(2, 1, 0));
    let plan = GroupPlan { canary: 1, ignore: 2, ..Default::default() };
    assert_eq!(cluster.planned(web(3, 1, 1)), plan, "as Nomad does");
    cluster.deploy(web(3, 1, 1));
    cluster.report(&cluster.wanted("web")[1], Phase::Failed);
    cluster.wait(seconds(5));
    assert_eq!(cluster.versions(), [1, 0, 0]);
    // The instance is now younger than the canary that takes its seat.
    cluster.tell(PROMOTE);
    while cluster.step() {}
    assert_eq!(cluster.versions(), [1, 1, 1]);
}

#[test]
fn blue_green_promotes_itself_and_drops_the_canaries_beyond_the_count() {
    let auto = |release| {
        rolling(service(2).release(release), |it| (it.canary, it.auto_promote) = (3, true))
    };
    let mut cluster = running(auto(0));
    cluster.run(auto(1));
    cluster.assert_deployment("Deployment is running pending automatic promotion");
    assert_eq!(cluster.versions(), [1, 1, 1, 0, 0]);
    cluster.step();
    assert_eq!(cluster.versions(), [1, 1]);
    cluster.assert_success();
    assert_eq!(cluster.deployment().groups["main"].desired, 2);
}

#[test]
fn groups_are_promoted_by_name_and_by_themselves_only_if_all_ask() {
    let two = |release| {
        let mut spec = web(1, 1, release);
        let update = Some(UpdatePolicy { canary: 1, auto_promote: true, ..Default::default() });
        spec.groups.push(Group { name: "side".into(), update, ..spec.groups[0].clone() });
        spec
    };
    let only = |name: &str| DeploymentOrder::Promote(Some([name.into()].into()));
    let mut cluster = running(two(0));
    cluster.deploy(two(1));
    assert_eq!(cluster.versions(), [1, 0, 1, 0]);
    cluster.refusal(cluster.order(only("typo")));
    cluster.tell(only("side"));
    assert_eq!(cluster.versions(), [1, 0, 1]);
    cluster.tell(only("main"));
    cluster.assert_success();
}

#[test]
fn canaries_are_stopped_when_their_deployment_fails_or_is_superseded_as_in_nomad() {
    let mut cluster = running(web(2, 1, 0));
    cluster.run(web(2, 1, 1));
    let first = cluster.on_probation().remove(0);
    cluster.run(web(2, 1, 2));
    assert_eq!(cluster.stop_reason(&first), Some(StopReason::CanaryDropped));
    assert_eq!(cluster.versions(), [2, 0, 0]);
    cluster.wait(Duration::from_mins(10));
    cluster.assert_deployment("Failed due to progress deadline");
    assert_eq!(cluster.versions(), [0, 0]);
}

#[test]
fn an_update_in_place_needs_no_canary() {
    let mut cluster = running(web(2, 1, 0));
    cluster.deploy(web(3, 1, 0));
    cluster.assert_success();
    assert_eq!(cluster.state.allocations(..).count(), 3);
}

#[test]
fn a_system_job_tries_a_percentage_of_its_nodes_and_newcomers_wait_for_promotion() {
    let everywhere = |release| {
        rolling(job("web", JobKind::System, 1).release(release), |policy| policy.canary = 30)
    };
    let mut cluster = Cluster::with((1..=4).map(node));
    cluster.deploy(everywhere(0));
    cluster.assert_success();
    cluster.run(everywhere(1));
    assert_eq!(cluster.versions(), [1, 0, 0, 0]);
    while cluster.step() {}
    cluster.join(node(5));
    assert_eq!(cluster.versions(), [1, 1, 0, 0]);
    assert_eq!(cluster.wanted("web").iter().filter(|it| it.is_canary()).count(), 2);

    cluster.tell(PROMOTE);
    assert_eq!(cluster.versions(), [1, 1, 0, 0, 1]);
    cluster.lose(node_id(4));
    while cluster.step() {}
    cluster.assert_success();
    assert!(cluster.wanted("web").iter().all(|it| !it.is_canary()));
}
