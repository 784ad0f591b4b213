//! An instance that an operator keeps down.

use control::*;
use model::*;

use crate::cluster::*;
use crate::deploying::rolling;
use crate::fixtures::*;
use crate::maintenance::*;
use crate::plugins::*;

#[test]
fn a_held_instance_stays_down_with_its_volume_through_everything() {
    let mut cluster = Cluster::with_data(2);
    let db = cluster.bring_up(user("db", WRITER)).remove(0);
    cluster.command(hold(&db));
    cluster.run(user("thief", WRITER));
    cluster.finish(&db);
    cluster.answer_all();
    says(cluster.causes("thief"), "which is on hold");
    says(cluster.refusal(delete("data")), "which is on hold");

    cluster.run(user("db", WRITER).release(2));
    cluster.command(stop_alloc(&db));
    cluster.command(evaluate("db", true));
    cluster.command(drain(db.node.as_u128(), FORCE));
    cluster.lose(db.node);
    says(cluster.refusal(Command::PurgeNode { node: db.node }), "release that first");
    cluster.command(Command::CollectGarbage);
    cluster.restart_and_rejoin();
    assert!(cluster.wanted("db").is_empty() && cluster.wanted("thief").is_empty());
    assert_eq!((cluster.job("db").status(), cluster.summary("db").queued), (JobStatus::Pending, 0));
    says(cluster.waits(&db), "`: fsck");

    cluster.command(release(&db));
    cluster.answer_all();
    let next = cluster.only("db");
    assert!(cluster.is_granted(&next) && next.job_index == cluster.job("db").job.index);
    says(cluster.refusal(release(&db)), "is not on hold");
    says(cluster.refusal(hold(&db)), "has been replaced");
}

#[test]
fn a_hold_ends_with_its_job_or_its_instance() {
    for end in [stop("db", false), stop("db", true), register(job("db", JobKind::Service, 0))] {
        let mut cluster = Cluster::with_data(1);
        let db = cluster.start(user("db", WRITER));
        cluster.command(hold(&db));
        cluster.run(user("next", WRITER));
        cluster.command(end);
        assert_eq!(cluster.alloc(db.id).hold, None);
        cluster.only("next");
        says(cluster.refusal(hold(&db)), "does not run now");
    }
}

#[test]
fn a_failed_instance_can_be_held_before_it_is_rescheduled() {
    let mut cluster = Cluster::with([node(1)]);
    let sum = cluster.bring_up(job("sum", JobKind::Batch, 1)).remove(0);
    cluster.report(&sum, Phase::Failed);
    cluster.command(hold(&sum));
    cluster.wait(seconds(60));
    cluster.command(Command::CollectGarbage);
    assert!(cluster.wanted("sum").is_empty());
    cluster.command(release(&sum));
    cluster.only("sum");
}

#[test]
fn a_held_instance_counts_against_max_parallel() {
    let mut cluster = Cluster::with([node(1)]);
    let web = cluster.bring_up(service(3));
    cluster.join(node(2));
    cluster.command(hold(&web[0]));
    cluster.command(drain(1, None));
    assert_eq!(cluster.homes("web"), [1, 1]);
}

#[test]
fn a_deployment_passes_a_held_instance_by() {
    for canary in [0, 1] {
        let web = |release| {
            rolling(service(3).release(release), |it| (it.canary, it.auto_promote) = (canary, true))
        };
        let mut cluster = Cluster::with([node(1), node(2)]);
        cluster.deploy(web(0));
        let held = cluster.wanted("web").remove(0);
        cluster.command(hold(&held));
        cluster.deploy(web(1));
        cluster.assert_success();
        assert_eq!((cluster.versions(), cluster.alloc(held.id).next), (vec![1, 1], None));
        cluster.command(release(&held));
        assert_eq!(cluster.versions(), [1, 1, 1]);
    }
}
