//! An instance that maintenance takes down comes back on its own data, whatever happens meanwhile.

use std::sync::Arc;

use control::*;
use model::*;

use crate::cluster::*;
use crate::deploying::rolling;
use crate::fixtures::*;
use crate::maintenance::*;
use crate::plugins::*;

/// It has a host volume named `data`, and can run containers and leased work.
fn offering(mut info: NodeInfo) -> NodeInfo {
    info.host_volumes.insert("data".into(), HostVolume { path: "/srv".into(), read_only: false });
    info.networks.modes.extend([NetworkMode::Host]);
    info.attributes.insert(Lease::ATTRIBUTE.into(), "true".into());
    let usable = DriverInfo { usable: true, description: String::new() };
    info.drivers.insert(Container::DOCKER.into(), usable);
    info
}

/// The job runs on node 1. Node 2 has no data, and is the fuller for it, so it scores better.
fn on_first_of_two(spec: JobSpec) -> (Cluster, Arc<Allocation>) {
    let mut cluster = Cluster::with([offering(large_node(1))]);
    let alloc = cluster.bring_up(spec).remove(0);
    cluster.join(offering(node(2)));
    (cluster, alloc)
}

fn writer() -> JobSpec {
    service(1).mounting(host("data", false), WRITER)
}

fn leased_writer() -> JobSpec {
    writer().group(|group| group.disconnect.stop_on_client_after = Some(seconds(30)))
}

#[track_caller]
fn assert_waits_for_its_node(cluster: &mut Cluster) {
    cluster.command(Command::CollectGarbage);
    cluster.restart_and_rejoin();
    assert!(!cluster.homes("web").contains(&2), "it was given an empty volume");
    says(cluster.causes("web"), "its data is in");
}

#[test]
fn a_failure_during_a_drain_is_rescheduled_on_its_own_node_afterwards() {
    for is_forced in [false, true] {
        let (mut cluster, old) = on_first_of_two(writer());
        cluster.command(drain(1, None));
        cluster.report(&old, Phase::Failed);
        cluster.command(evaluate("web", is_forced));
        cluster.wait(seconds(60));
        assert_waits_for_its_node(&mut cluster);
        says(cluster.waits(&old), "its instance waits for node");
        cluster.command(eligible(1, true));
        assert_eq!(cluster.homes("web"), [1]);
    }
}

#[test]
fn an_update_during_a_drain_is_made_on_its_own_node_afterwards() {
    for canary in [0, 1] {
        let web = |release| {
            rolling(writer().release(release), |it| (it.canary, it.auto_promote) = (canary, true))
        };
        let (mut cluster, _) = on_first_of_two(web(0));
        cluster.command(drain(1, None));
        let mut relabelled = web(1);
        relabelled.groups[0].volumes[0].label = "other".into();
        relabelled.groups[0].tasks[0].volume_mounts[0].volume = "other".into();
        cluster.deploy(relabelled);
        assert_waits_for_its_node(&mut cluster);
        cluster.command(cancel(1, true));
        while cluster.step() {}
        assert_eq!((cluster.homes("web"), cluster.versions()), (vec![1], vec![1]));
    }
}

#[test]
fn a_canary_goes_elsewhere_once_an_operator_lets_its_instance_go() {
    let web = |release| rolling(writer().release(release), |it| it.canary = 1);
    let (mut cluster, old) = on_first_of_two(web(0));
    cluster.command(drain(1, None));
    cluster.run(web(1));
    cluster.command(stop_alloc(&old));
    assert_eq!(cluster.homes("web"), [2, 2]);
}

#[test]
fn a_node_that_goes_down_during_its_drain_is_waited_for() {
    let impatient = writer().group(|group| group.disconnect.lost_after = Some(seconds(30)));
    for spec in [writer(), leased_writer(), impatient] {
        for (deadline, is_fenced) in [(None, false), (None, true), (FORCE, false), (FORCE, true)] {
            let (mut cluster, old) = on_first_of_two(spec.clone());
            cluster.command(drain(1, deadline));
            cluster.lose(old.node);
            cluster.wait(seconds(100));
            if is_fenced {
                cluster.command(fence(1));
            }
            assert_waits_for_its_node(&mut cluster);
            cluster.command(stop_alloc(&old));
            cluster.wait(seconds(100));
            assert_eq!(cluster.homes("web"), [2]);
        }
    }
}

#[test]
fn a_hold_ties_an_instance_although_its_lease_runs_out() {
    let (mut cluster, old) = on_first_of_two(leased_writer());
    cluster.command(hold(&old));
    cluster.lose(old.node);
    cluster.wait(seconds(100));
    cluster.command(release(&old));
    assert_waits_for_its_node(&mut cluster);
}

#[test]
fn an_instance_that_outlasts_maintenance_fails_over_as_before() {
    let (mut cluster, old) = on_first_of_two(writer());
    cluster.command(eligible(1, false));
    cluster.command(eligible(1, true));
    cluster.lose(old.node);
    assert_eq!(cluster.homes("web"), [2]);

    // Nor does an update that was taken back leave it tied.
    let (mut cluster, old) = on_first_of_two(writer());
    cluster.command(eligible(1, false));
    cluster.run(writer().release(1).constrain("${node.class}", "=", "none"));
    cluster.command(eligible(1, true));
    cluster.run(writer());
    cluster.lose(old.node);
    assert_eq!(cluster.homes("web"), [2]);
}

fn with_named_volume(driver: &str, entry: &str) -> JobSpec {
    let (volume_driver, volumes) = (Some(driver.into()), vec![entry.into()]);
    let network = ContainerNetwork { mode: Some(ContainerNetworkMode::Host), ..Default::default() };
    let container = Container { volume_driver, volumes, network, ..Default::default() };
    service(1).task(|task| task.driver = Driver::Docker(Box::new(container)))
}

#[test]
fn a_containers_named_volume_ties_it_unless_other_nodes_have_it_too() {
    for (driver, entry, is_tied) in [
        ("local", "db-${NOMAD_ALLOC_INDEX}:/db", true),
        ("lvm", "db:/db", true),
        ("unheard-of", "db:/db", true),
        ("ceph", "db:/db", false),
        ("local", "db:/db:ro", false),
        ("local", "/run/socket:/socket", false),
        ("local", "${NOMAD_ALLOC_DIR}/db:/db", false),
    ] {
        let (mut cluster, old) = on_first_of_two(with_named_volume(driver, entry));
        let local = with_facts(monolith(1), |facts| facts.features.extend([Feature::Topology]));
        let mut news = plugin_news("docker.lvm", local);
        let global = plugin_news("docker.ceph", monolith(1)).plugins.unwrap();
        news.plugins.as_mut().unwrap().extend(global);
        cluster.report_storage(old.node, news);
        cluster.command(drain(1, AN_HOUR));
        assert_eq!(cluster.homes("web"), [if is_tied { 1 } else { 2 }], "{driver} {entry}");
        if is_tied {
            says(cluster.waits(&old), "cannot move, as no other node can have named volume");
            cluster.command(drain(1, FORCE));
            cluster.finish(&old);
            assert_waits_for_its_node(&mut cluster);
            cluster.command(eligible(1, true));
            assert_eq!(cluster.homes("web"), [1]);
        }
    }
}
