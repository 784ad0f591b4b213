//! Nodes of an earlier release, under this release's server.

use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::maintenance::*;
use crate::plugins::says;

fn older(number: u128) -> NodeInfo {
    NodeInfo { attributes: Default::default(), ..node(number) }
}

#[test]
fn a_group_goes_to_no_node_that_would_ignore_a_part_of_it() {
    let mut cluster = Cluster::with([older(1)]);
    let first = cluster.bring_up(service(1)).remove(0);
    let mut spec = service(1);
    spec.groups[0].services.push(Service { name: "front".into(), ..Service::default() });
    cluster.run(spec);
    says(cluster.causes("web"), "agent too old");
    assert_eq!(cluster.only("web").job_index, first.job_index, "not even in place");
    cluster.join(node(1));
    assert_eq!(cluster.only("web").id, first.id);
    assert_ne!(cluster.only("web").job_index, first.job_index);
}

#[test]
fn an_older_node_is_drained_in_words_that_it_knows() {
    let mut cluster = Cluster::with([older(1)]);
    let alloc = cluster.bring_up(service(1)).remove(0);
    cluster.command(drain(1, FORCE));
    assert_eq!(cluster.stop_reason(&alloc), Some(StopReason::Drained));
    assert_eq!(cluster.assigned[&alloc.id].stop.unwrap().reason, StopReason::Operator);
}

#[test]
fn only_an_older_node_is_not_told_that_a_canary_was_dropped() {
    let stop = Stop { reason: StopReason::CanaryDropped, skip_shutdown_delay: true };
    assert_eq!(stop.in_dialect(Dialect::First), Stop { reason: StopReason::Operator, ..stop });
    assert_eq!(stop.in_dialect(Dialect::LATEST), stop);
}

#[test]
fn the_last_release_is_asked_for_no_chain_and_no_start() {
    let last = NodeInfo { attributes: [Dialect::Second.attribute()].into(), ..node(1) };
    for request in [call::Request::Chain { alloc: AllocId::MAX }, call::Request::Startup] {
        assert!(last.dialect() < request.dialect() && request.dialect() <= node(1).dialect());
    }
    assert!(call::Request::Why.dialect() <= older(1).dialect());
}
