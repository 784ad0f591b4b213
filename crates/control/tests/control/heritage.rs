//! Whose ephemeral disk an allocation starts with.

use std::sync::Arc;

use control::*;
use model::disk::Heritage;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;

fn carrying(carry: DiskCarry, node: u128) -> JobSpec {
    service(1).group(|group| group.disk_carry = carry).on(node)
}

fn tell(cluster: &mut Cluster, alloc: &Allocation, phase: Phase, has_started: bool) {
    let task =
        TaskStatus { started_at: has_started.then_some(Timestamp(1)), ..TaskStatus::default() };
    report(cluster, alloc, phase, task);
}

fn report(cluster: &mut Cluster, alloc: &Allocation, phase: Phase, task: TaskStatus) {
    let revision = cluster.alloc(alloc.id).status.revision + 1;
    let status = AllocStatus { tasks: [("main".into(), task)].into(), ..status(revision, phase) };
    cluster.report_from(alloc.node, [(alloc.id, status)], None);
}

/// An allocation that ran on node 1, and its successor on node 2.
fn moved(carry: DiskCarry) -> (Cluster, Arc<Allocation>, Arc<Allocation>) {
    let mut cluster = Cluster::with([node(1), node(2)]);
    cluster.run(carrying(carry, 1));
    let first = cluster.only("web");
    assert_eq!(cluster.state.heritage(&first), Heritage::Nothing(None));
    tell(&mut cluster, &first, Phase::Running, true);
    cluster.run(carrying(carry, 2));
    let second = cluster.only("web");
    (cluster, first, second)
}

fn heritage(cluster: &Cluster) -> Heritage {
    cluster.state.heritage(&cluster.only("web"))
}

#[test]
fn a_disk_is_kept_until_a_successor_starts_however_many_do_not() {
    let (mut cluster, first, second) = moved(DiskCarry::AnyNode);
    says(format!("{:?}", heritage(&cluster)), "has yet to end");
    tell(&mut cluster, &first, Phase::Complete, true);
    assert_eq!(heritage(&cluster), Heritage::Elsewhere(first.id, first.node));

    cluster.run(carrying(DiskCarry::AnyNode, 1));
    tell(&mut cluster, &second, Phase::Complete, false);
    cluster.command(Command::CollectGarbage);
    assert_eq!(heritage(&cluster), Heritage::Here(first.id));

    let third = cluster.only("web");
    tell(&mut cluster, &third, Phase::Running, true);
    cluster.command(Command::CollectGarbage);
    assert!(cluster.state.allocation(first.id).is_none());
    assert_eq!(heritage(&cluster), Heritage::Nothing(None));
}

#[test]
fn a_stop_of_a_successor_that_is_stuck_on_something_else_keeps_the_disk() {
    let (mut cluster, first, second) = moved(DiskCarry::AnyNode);
    tell(&mut cluster, &first, Phase::Complete, true);
    cluster.command(stop_alloc(&second));
    tell(&mut cluster, &second, Phase::Complete, false);
    cluster.command(Command::CollectGarbage);
    assert_eq!(heritage(&cluster), Heritage::Elsewhere(first.id, first.node));
}

#[test]
fn a_sticky_disk_stays_on_its_node() {
    says(format!("{:?}", heritage(&moved(DiskCarry::SameNode).0)), "migrate is not set");
}

#[test]
fn a_disk_on_a_down_node_is_awaited_until_an_operator_does_without_it() {
    for (is_fenced, words) in [(true, "which is fenced"), (false, "an operator stopped")] {
        let (mut cluster, first, second) = moved(DiskCarry::AnyNode);
        cluster.lose(first.node);
        says(format!("{:?}", heritage(&cluster)), "tentpeg node fence");
        if is_fenced {
            cluster.command(fence(1));
        } else {
            cluster.command(stop_alloc(&second));
            let mut task = TaskStatus::default();
            task.record(Timestamp(1), EventKind::DiskNotArrived);
            report(&mut cluster, &second, Phase::Complete, task);
        }
        let Heritage::Nothing(Some(why)) = heritage(&cluster) else { panic!("it still waits") };
        says(why, words);
    }
}
