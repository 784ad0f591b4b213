//! Eligibility, and what a drain does with each kind of work.

use std::time::Duration;

use control::*;
use model::*;

use crate::claims::{run_plugin, run_plugin_as};
use crate::cluster::*;
use crate::deploying::rolling;
use crate::fixtures::*;
use crate::maintenance::*;
use crate::plugins::*;
use crate::site::{Site, keeper};
use crate::storage::crash_after_each_batch;

#[test]
fn an_ineligible_node_keeps_its_work_and_gets_no_more() {
    let mut cluster = Cluster::with([node(1)]);
    let first = cluster.bring_up(service(1)).remove(0);
    cluster.command(eligible(1, false));
    cluster.run(service(2));
    cluster.run(job("agent", JobKind::System, 1));
    assert_eq!((cluster.only("web").id, cluster.homes("agent")), (first.id, vec![]));
    says(cluster.causes("web"), "node is ineligible");
    cluster.command(eligible(1, true));
    assert_eq!((cluster.homes("web"), cluster.homes("agent")), (vec![1, 1], vec![1]));
}

/// The events, the refusal and the fate of the metadata are those of Nomad 1.11.
#[test]
fn a_drain_is_recorded_as_nomad_records_it() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.bring_up(job("sum", JobKind::Batch, 1));
    let noted = |deadline, name: &str| -> Command {
        let note = DrainNote { accessor: None, meta: [(name.into(), "1".into())].into() };
        let spec = DrainSpec { deadline, ignore_system_jobs: false };
        Maintenance::Drain { node: node_id(1), spec, note }.into()
    };
    let last = |cluster: &Cluster| cluster.state.node(node_id(1)).unwrap().last_drain.clone();
    cluster.command(cancel(1, true));
    assert_eq!(last(&cluster), None);
    cluster.command(drain(1, None));
    says(cluster.refusal(eligible(1, true)), "while it is draining");
    says(cluster.refusal(noted(None, &"x".repeat(9000))), "too large");
    cluster.command(cancel(1, false));
    assert_eq!(cluster.drain_status(1), DrainStatus::Canceled);

    cluster.command(noted(AN_HOUR, "a"));
    let started_at = cluster.now.wall;
    cluster.wait(seconds(1));
    cluster.command(noted(FORCE, "b"));
    cluster.finish_stops();
    let LastDrain { status, started_at: since, meta, .. } = last(&cluster).unwrap();
    assert_eq!((status, since), (DrainStatus::Complete, started_at));
    assert!(meta.keys().eq(["b"]));
    cluster.command(eligible(1, true));
    let events = [
        "Node registered",
        "Node drain strategy set",
        "Node drain disabled",
        "Node drain strategy set",
        "Node drain strategy updated",
        "Node drain complete",
        "Node marked as eligible for scheduling",
    ];
    assert_eq!(cluster.events(1), events);
}

#[test]
fn max_parallel_holds_across_nodes_leaders_and_registrations() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    cluster.bring_up(service(6).group(|group| group.migrate.max_parallel = 2));
    cluster.join(large_node(3));
    for command in [eligible(2, false), drain(1, None), drain(2, None)] {
        cluster.command(command);
    }
    for round in 1..=3 {
        assert_eq!(cluster.stopping().len(), 2);
        cluster.finish_stops();
        let mut new = cluster.wanted("web");
        new.retain(|alloc| alloc.status.phase == Phase::Pending);
        new.iter().for_each(|alloc| cluster.report(alloc, Phase::Running));
        cluster.restart_and_rejoin();
        assert!(cluster.stopping().is_empty(), "running is not yet healthy");
        assert_eq!(cluster.homes("web").iter().filter(|home| **home == 3).count(), 2 * round);
        // As the manual has it, a deadline that is reached ends the wait too.
        cluster.thrive(&new[0]);
        assert_eq!(cluster.stopping().len(), usize::from(round < 3));
        cluster.judge(&new[1], false);
    }
    assert_eq!([1, 2].map(|it| cluster.drain_status(it)), [DrainStatus::Complete; 2]);
    assert!(cluster.wanted("web").iter().all(|alloc| alloc.reschedules.is_empty()));
}

#[test]
fn a_replacement_that_fails_holds_the_drain_up_until_its_own_is_healthy() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.bring_up(service(2));
    cluster.join(node(2));
    cluster.command(drain(1, None));
    cluster.finish_stops();
    let on = |cluster: &Cluster, number| {
        cluster.wanted("web").into_iter().find(|alloc| alloc.node == node_id(number)).unwrap()
    };
    cluster.report(&on(&cluster, 2), Phase::Failed);
    cluster.wait(seconds(5));
    cluster.report(&on(&cluster, 2), Phase::Running);
    says(cluster.waits(&on(&cluster, 1)), "waits for its turn");
    cluster.thrive(&on(&cluster, 2));
    assert_eq!(cluster.homes("web"), [2, 2]);
}

/// Nomad, too, stops a sysbatch job under `-ignore-system`, and runs neither kind of batch again.
#[test]
fn batch_work_runs_until_the_deadline_and_system_jobs_go_after_it() {
    for ignores_system in [false, true] {
        let mut cluster = Cluster::with([node(1)]);
        let [sum, sweep, agent] = [JobKind::Batch, JobKind::Sysbatch, JobKind::System]
            .map(|kind| cluster.bring_up(job(kind.name(), kind, 1)).remove(0));
        cluster.command(drain_on(1, AN_HOUR, ignores_system));
        cluster.wait(Duration::from_mins(59));
        assert!(cluster.stopping().is_empty());
        says(cluster.waits(&sum), "until the deadline");
        cluster.restart_and_rejoin();
        cluster.wait(seconds(59));
        assert_eq!(cluster.core.next_wake(), Some(cluster.now.uptime + seconds(1)));
        cluster.wait(seconds(1));
        assert_eq!(
            [&sum, &sweep].map(|it| cluster.stop_reason(it)),
            [Some(StopReason::CutShort); 2]
        );
        assert_eq!(cluster.stop_reason(&agent).is_none(), ignores_system);
        cluster.finish_stops();
        assert_eq!(cluster.drain_status(1), DrainStatus::Complete);

        cluster.command(eligible(1, true));
        assert_eq!(["batch", "sysbatch", "system"].map(|it| cluster.wanted(it).len()), [0, 0, 1]);
        assert_eq!(
            (cluster.job("batch").status(), cluster.summary("batch").queued),
            (JobStatus::Dead, 0)
        );
        cluster.command(stop_alloc(&sum));
        cluster.only("batch");
    }
}

#[test]
fn system_jobs_wait_until_the_others_are_seen_to_be_gone() {
    let mut cluster = Cluster::with([node(1)]);
    let [web, agent] =
        [service(1), job("agent", JobKind::System, 1)].map(|it| cluster.bring_up(it).remove(0));
    cluster.command(drain(1, AN_HOUR));
    assert_eq!([&web, &agent].map(|it| cluster.stop_reason(it)), [Some(StopReason::Drained), None]);
    cluster.finish(&web);
    assert_eq!(cluster.stop_reason(&agent), Some(StopReason::Drained));
}

/// nomad #22192: a forced drain stopped the plugin along with its users, which then hung.
#[test]
fn a_plugin_leaves_only_after_its_last_volume_in_every_mode() {
    for (deadline, ignores_system) in
        [(None, false), (FORCE, false), (FORCE, true), (AN_HOUR, false)]
    {
        let mut cluster = Cluster::with([node(1), node(2)]);
        let plugin = run_plugin(&mut cluster, "plugin", PluginRole::Monolith, 1);
        cluster.make(volume("data"));
        let db = cluster.bring_up(user("db", WRITER)).remove(0);
        cluster.serve(2, monolith(2));
        cluster.command(drain_on(1, deadline, ignores_system));
        cluster.wait(Duration::from_hours(2));
        cluster.report(&db, Phase::Complete);
        cluster.restart_and_rejoin();
        says(cluster.waits(&plugin), "leaves last");
        cluster.release(&db);
        assert_eq!(cluster.stop_reason(&plugin), None, "the volume is still attached");
        cluster.answer_all();
        assert_eq!(cluster.stop_reason(&plugin), Some(StopReason::Drained));
        assert_eq!(cluster.drain_status(1), DrainStatus::Draining);
        cluster.finish(&plugin);
        assert_eq!(cluster.drain_status(1), DrainStatus::Complete);
        assert!(cluster.is_granted(&cluster.only("db")));
    }
}

#[test]
fn a_plugin_returns_to_a_draining_node_only_while_a_volume_needs_it() {
    let mut cluster = Cluster::with([node(1)]);
    let plugin = run_plugin_as(&mut cluster, JobKind::System, "plugin", PluginRole::Monolith, 1);
    cluster.make(volume("data"));
    let db = cluster.bring_up(user("db", WRITER)).remove(0);
    cluster.command(drain(1, FORCE));
    cluster.command(Command::StopAllocation { alloc: plugin.id, skip_shutdown_delay: true });
    cluster.finish(&plugin);
    let successor = cluster.only("plugin");

    cluster.finish(&db);
    cluster.answer_all();
    assert_eq!(cluster.stop_reason(&successor), Some(StopReason::Drained));
    cluster.finish(&successor);
    assert!(cluster.wanted("plugin").is_empty());
    assert_eq!(cluster.drain_status(1), DrainStatus::Complete);
}

#[test]
fn a_plugin_stays_for_a_system_job_that_does() {
    let mut cluster = Cluster::with([node(1)]);
    let plugin = run_plugin(&mut cluster, "plugin", PluginRole::Monolith, 1);
    cluster.make(volume("data"));
    cluster.bring_up(job("agent", JobKind::System, 1).mounting(csi("data"), WRITER));
    cluster.command(drain_on(1, FORCE, true));
    assert_eq!(
        (cluster.stop_reason(&plugin), cluster.drain_status(1)),
        (None, DrainStatus::Complete)
    );
}

/// Node 1 has the data. Node 2 could offer an empty volume of the same kind.
fn strand_and_return(cluster: &mut Cluster, cause: &str) {
    let db = cluster.only("db");
    cluster.thrive(&db);
    cluster.command(drain(1, AN_HOUR));
    cluster.restart_and_rejoin();
    says(cluster.waits(&db), "cannot move");
    let reports = cluster.events(1).iter().filter(|it| it.contains(&db.id.short())).count();
    assert_eq!((cluster.stop_reason(&db), reports), (None, 1));

    cluster.wait(Duration::from_hours(1));
    assert_eq!(cluster.stop_reason(&db), Some(StopReason::Stranded));
    cluster.finish(&db);
    cluster.answer_all();
    assert_eq!(cluster.drain_status(1), DrainStatus::Complete);
    says(cluster.causes("db"), cause);
    says(cluster.waits(&db), "its instance waits for node");

    let info = NodeInfo::clone(&cluster.state.node(db.node).unwrap().info);
    cluster.lose(db.node);
    cluster.command(Command::CollectGarbage);
    cluster.join(info);
    assert!(cluster.wanted("db").is_empty());
    cluster.command(eligible(1, true));
    assert_eq!(
        (cluster.only("db").node, &cluster.only("db").grant.volumes),
        (db.node, &db.grant.volumes)
    );
}

fn with_host_volume(number: u128) -> NodeInfo {
    let volume = HostVolume { path: "/srv".into(), read_only: false };
    NodeInfo { host_volumes: [("data".into(), volume)].into(), ..node(number) }
}

#[test]
fn an_instance_waits_for_its_host_volume_until_an_operator_lets_it_go() {
    let mut cluster = Cluster::with([with_host_volume(1)]);
    let spec = |id| job(id, JobKind::Service, 1).mounting(host("data", false), WRITER);
    cluster.run(spec("db"));
    cluster.bring_up(spec("reader").read_only());
    cluster.join(with_host_volume(2));
    cluster.command(drain(1, None));
    assert_eq!(cluster.homes("reader"), [2]);
    cluster.finish_stops();
    strand_and_return(&mut cluster, r#"its data is in host volume "data""#);

    let db = cluster.only("db");
    cluster.command(drain(1, FORCE));
    cluster.command(stop_alloc(&db));
    assert_eq!(cluster.homes("db"), [2]);
}

#[test]
fn an_instance_waits_for_a_volume_that_its_topology_confines() {
    let mut cluster = Cluster::of_monoliths(2);
    let topologies = vec![Topology::of_node(node_id(1))];
    let backing = Backing { external_id: "disk".into(), topologies, ..Default::default() };
    cluster.command(Command::RegisterVolume { spec: Box::new(volume("data")), backing });
    cluster.answer_all();
    cluster.start(user("db", WRITER));
    cluster.command(drain(1, FORCE));
    let db = cluster.stopping().remove(0);
    assert_eq!(cluster.stop_reason(&db), Some(StopReason::Stranded));
    says(cluster.causes("db"), "outside the node's topology");
    says(cluster.waits(&db), "volume \"data\"");
}

#[test]
fn an_instance_waits_for_its_pool_volume() {
    let mut site = Site::new(2, &["fast"]);
    site.command(eligible(2, false));
    let db = site.start(keeper("db", 1, "fast", 10));
    site.command(eligible(2, true));
    site.command(drain(1, AN_HOUR));
    says(site.waits(&db), "cannot move");
    site.command(drain(1, FORCE));
    site.finish(&db);
    site.rest();
    assert_eq!((site.drain_status(1), site.wanted("db").len()), (DrainStatus::Complete, 0));
    site.command(eligible(1, true));
    site.rest();
    assert_eq!((site.homes("db"), site.volumes.len()), (vec![1], 1));
}

/// MESOS-10018: maintenance on a node that was cut off counted as its tasks having stopped.
#[test]
fn a_drain_assumes_nothing_of_a_silent_node() {
    let sole = |id| job(id, JobKind::Service, 1).group(|group| group.disconnect.replace = false);
    for is_known_down in [true, false] {
        let mut cluster = Cluster::with([node(1)]);
        let old = cluster.bring_up(sole("db")).remove(0);
        cluster.join(node(2));
        if is_known_down {
            cluster.lose(old.node);
        }
        cluster.command(drain(1, FORCE));
        cluster.lose(old.node);
        cluster.restart_and_rejoin();
        cluster.wait(Duration::from_hours(2));
        let copies =
            |cluster: &Cluster| cluster.assigned.keys().filter(|id| **id != old.id).count();
        assert_eq!((copies(&cluster), cluster.drain_status(1)), (0, DrainStatus::Draining));
        says(cluster.waits(&old), "may still be running");
        cluster.command(fence(1));
        assert_eq!((copies(&cluster), cluster.drain_status(1)), (1, DrainStatus::Complete));
    }
}

#[test]
fn a_sole_copy_is_waited_for_through_successors_that_never_started() {
    let sole = |release| service(1).release(release).group(|it| it.disconnect.replace = false);
    let mut cluster = Cluster::with([node(1)]);
    let old = cluster.bring_up(sole(0)).remove(0);
    cluster.join(node(2));
    cluster.command(drain(1, FORCE));
    cluster.run(sole(1));
    let next = cluster.only("web");
    assert!(!cluster.assigned.contains_key(&next.id));
    cluster.finish(&old);
    assert!(cluster.assigned.contains_key(&next.id));
}

#[test]
fn a_sticky_disk_brings_its_successor_back_to_an_emptier_node() {
    let mut cluster = Cluster::with([large_node(1)]);
    cluster.run(service(1).group(|group| group.disk_carry = DiskCarry::SameNode));
    (2..=5).for_each(|number| cluster.join(node(number)));
    for _ in 0..8 {
        cluster.command(stop_alloc(&cluster.only("web")));
        assert_eq!(cluster.homes("web"), [1]);
    }
}

/// nomad #16708: collection removed the files of a drained node before they were copied.
#[test]
fn a_disk_that_migrates_is_not_collected_until_its_successor_runs() {
    let mut cluster = Cluster::with([node(1)]);
    let spec = service(1).group(|group| group.disk_carry = DiskCarry::AnyNode);
    let old = cluster.bring_up(spec).remove(0);
    let survives = |cluster: &mut Cluster| {
        cluster.command(Command::CollectGarbage);
        cluster.state.allocation(old.id).is_some()
    };
    cluster.command(drain(1, FORCE));
    cluster.finish(&old);
    assert!(survives(&mut cluster));
    cluster.join(node(2));
    assert!(survives(&mut cluster));
    let task = TaskStatus { started_at: Some(cluster.now.wall), ..Default::default() };
    let started =
        AllocStatus { tasks: [("work".into(), task)].into(), ..status(1, Phase::Running) };
    cluster.report_from(node_id(2), [(cluster.only("web").id, started)], None);
    assert!(!survives(&mut cluster));
}

#[test]
fn a_large_drain_is_finished_after_a_crash_at_any_batch() {
    let mut cluster = Cluster::with([large_node(1)]);
    cluster.run(service(130));
    cluster.join(large_node(2));
    crash_after_each_batch(
        &mut cluster,
        |cluster| drop(cluster.command(drain(1, FORCE))),
        |cluster| assert_eq!((cluster.homes("web"), cluster.stopping().len()), (vec![2; 130], 130)),
    );
}

#[test]
fn a_drain_and_a_deployment_take_one_instance_down_between_them() {
    let web = |release| rolling(service(3).release(release), |_| {});
    for is_drain_first in [true, false] {
        let mut cluster = Cluster::with([node(1)]);
        cluster.deploy(web(0));
        cluster.join(node(2));
        let mut commands = [drain(1, None), register(web(1))];
        commands.rotate_left(usize::from(!is_drain_first));
        commands.into_iter().for_each(|command| drop(cluster.command(command)));
        loop {
            assert!(cluster.wanted("web").iter().filter(|it| it.has_settled()).count() >= 2);
            if !cluster.step() {
                break;
            }
        }
        cluster.assert_success();
        assert_eq!((cluster.homes("web"), cluster.versions()), (vec![2; 3], vec![1; 3]));
        assert_eq!(cluster.drain_status(1), DrainStatus::Complete);
    }
}
