//! A claim's life: its grant, its release, and what happens when its node is away.

use std::sync::Arc;
use std::time::Duration;

use control::*;
use model::controller::*;
use model::protocol::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;

#[test]
fn a_claim_commits_with_its_allocation_and_is_granted_once_attached() {
    let mut cluster = Cluster::of_monoliths(2);
    let mount_options = MountOptions { fs_type: Some("xfs".into()), flags: vec!["sync".into()] };
    cluster.make(VolumeSpec { secrets: secrets("one"), mount_options, ..volume("data") });
    cluster.run(
        user("db", WRITER)
            .on(2)
            .group(|it| it.volumes[0].mount_options.flags = vec!["noatime".into()]),
    );
    let alloc = cluster.only("db");
    let claim = cluster.state.allocation_claims(alloc.id).next().unwrap();
    assert_eq!(claim.stamps.create_index, alloc.stamps.create_index);
    assert_eq!(cluster.permit(&alloc), &Permit::Withheld(None));

    assert_eq!(cluster.answer_all(), ["2: attach host-2"]);
    let Permit::Granted(terms) = cluster.permit(&alloc) else { panic!() };
    assert_eq!((&*terms.publish_context["at"], &terms.secrets), ("host-2", &secrets("one")));
    let merged = MountOptions { fs_type: Some("xfs".into()), flags: vec!["noatime".into()] };
    assert_eq!(terms.usage.mount_options, merged);

    let message = NodeMessage::Register { info: Arc::new(node(2)), cluster: None };
    let hello = FromNode { node: alloc.node, session: SessionId::MAX, message };
    cluster.core.receive(hello, cluster.now);
    let (_, sent) = cluster.core.take_output().messages.remove(0);
    let ServerMessage::Assignment(whole) = sent.message else { panic!() };
    assert_eq!(whole.jobs[0].spec.groups[0].volumes[0].mount_options, MountOptions::default());
}

#[test]
fn a_volume_moves_only_after_its_end_its_release_and_its_detach() {
    let mut cluster = Cluster::with_data(2);
    let old = cluster.start(user("db", WRITER).on(1));
    cluster.run(user("db", WRITER).on(2));
    let new = cluster.only("db");
    says(cluster.reason(&new), &format!("allocation {} of job \"db\"", old.id.short()));
    says(cluster.reason(&new), "processes to end");

    cluster.release(&old);
    says(cluster.reason(&new), "processes to end");
    cluster.report(&old, Phase::Complete);
    cluster.command(Command::CollectGarbage);
    assert!(cluster.state.allocation(old.id).is_none());
    let busy =
        ClaimStatus { phase: ClaimPhase::Releasing, trouble: Some("busy".into()), grown_to: 0 };
    cluster.report_claims(old.node, old.id, &busy);
    says(cluster.reason(&new), "to unmount the volume: busy");
    cluster.release(&Allocation { node: new.node, ..Allocation::clone(&old) });
    cluster.restart_and_rejoin();
    assert!(cluster.calls().is_empty());
    assert!(cluster.is_granted(&old), "a claim is sent until it is released");

    cluster.release(&old);
    cluster.refuse(Code::Denied);
    says(cluster.reason(&new), "detach the volume from node 00000000 (node-1): plugin says Denied");
    cluster.command(Command::DetachVolume { volume: volume_key("data"), node: old.node });
    assert_eq!(cluster.answer_all(), ["1: detach host-1", "2: attach host-2"]);
    assert!(cluster.is_granted(&new));
}

#[test]
fn a_successor_on_the_same_node_keeps_the_attachment_unless_its_mode_differs() {
    let mut cluster = Cluster::with_data(1);
    let first = cluster.start(user("db", WRITER));
    cluster.run(user("db", WRITER).release(2));
    let second = cluster.only("db");
    assert!(!cluster.is_granted(&second));
    cluster.finish(&first);
    assert!(cluster.is_granted(&second) && cluster.calls().is_empty());

    cluster.run(user("db", AccessMode::SingleNodeMultiWriter));
    cluster.finish(&second);
    assert_eq!(cluster.answer_all(), ["1: detach host-1", "1: attach host-1"]);
    assert!(cluster.is_granted(&cluster.only("db")));
}

#[test]
fn a_silent_holder_is_replaced_only_once_its_node_is_fenced() {
    let mut cluster = Cluster::with_data(2);
    let old = cluster.start(user("db", WRITER));
    let (gone, other) = (old.node.as_u128(), 3 - old.node.as_u128());
    assert_eq!(cluster.refusal(fence(gone)), Rejection::NodeNotDown { node: old.node });
    cluster.lose(old.node);
    cluster.wait(Duration::from_hours(100));
    assert_eq!(cluster.only("db").id, old.id);
    says(cluster.causes("db"), "(db.main[0]) on node 00000000, which is down");
    let claim = cluster.state.allocation_claims(old.id).next().unwrap();
    says(cluster.state.claim_wait(claim).unwrap(), "node fence");
    says(cluster.refusal(Command::PurgeNode { node: old.node }), "node fence");

    crate::storage::crash_after_each_batch(
        &mut cluster,
        |cluster| {
            let down = cluster.state.nodes(..).find(|it| it.status == NodeStatus::Down).unwrap();
            cluster.command(Command::FenceNode { node: down.info.id });
        },
        |cluster| assert!(!cluster.only("db").silent),
    );
    assert_eq!(cluster.stop_reason(&old), Some(StopReason::Fenced));
    cluster.join(node(other));
    let calls = [format!("{other}: detach host-{gone}"), format!("{other}: attach host-{other}")];
    assert_eq!(cluster.answer_all(), calls);
    assert!(cluster.is_granted(&cluster.only("db")));

    cluster.join(node(gone));
    assert!(!cluster.state.is_fenced(old.node));
    assert!(cluster.assigned[&old.id].stop.unwrap().skip_shutdown_delay);
}

#[test]
fn a_node_with_an_unreleased_claim_is_not_collected() {
    let mut cluster = Cluster::with_data(2);
    let alloc = cluster.start(user("db", WRITER).on(1));
    cluster.command(stop("db", true));
    cluster.report(&alloc, Phase::Complete);
    cluster.lose(alloc.node);
    cluster.command(Command::CollectGarbage);
    says(cluster.refusal(delete("data")), "which is down");
    cluster.command(fence(1));
    cluster.answer_all();
    cluster.command(Command::CollectGarbage);
    assert!(cluster.state.node(alloc.node).is_none());
}

#[test]
fn a_detach_on_a_down_node_fences_only_that_volume() {
    let mut cluster = Cluster::with_data(2);
    cluster.make(volume("logs"));
    let db = cluster.start(user("db", WRITER).on(1));
    let log = cluster.start(job("log", JobKind::Service, 1).mounting(csi("logs"), WRITER).on(1));
    let detach = Command::DetachVolume { volume: volume_key("data"), node: db.node };
    says(cluster.refusal(detach.clone()), "job \"db\"");
    cluster.lose(db.node);
    let reply = cluster.command(detach);
    assert_eq!(cluster.answer_all(), ["2: detach host-1"]);
    assert_eq!(cluster.outcome(&reply).name(), "finished");
    assert_eq!([&db, &log].map(|it| cluster.stop_reason(it)), [Some(StopReason::Fenced), None]);
    assert_eq!(cluster.state.node_claims(db.node).count(), 1);
}

#[test]
fn neither_a_detach_nor_force_frees_what_a_ready_node_has_yet_to_unmount() {
    let mut cluster = Cluster::with_data(1);
    cluster.run(user("db", WRITER));
    let alloc = cluster.only("db");
    let detach = Command::DetachVolume { volume: volume_key("data"), node: alloc.node };
    cluster.command(stop("db", false));
    cluster.report(&alloc, Phase::Complete);
    says(cluster.refusal(detach.clone()), "an attach is under way");
    cluster.answer_all();

    let alloc = cluster.start(user("db", WRITER));
    cluster.command(stop("db", false));
    cluster.report(&alloc, Phase::Complete);
    let trouble = Some("no plugin".into());
    let stuck = ClaimStatus { phase: ClaimPhase::Releasing, trouble, grown_to: 0 };
    cluster.report_claims(alloc.node, alloc.id, &stuck);
    says(cluster.refusal(detach), "to unmount the volume: no plugin");
    for part in [&alloc.id.short(), "no plugin", "power the node off"] {
        says(cluster.refusal(deregister("data", true)), part);
    }
    cluster.lose(alloc.node);
    cluster.command(deregister("data", true));
    assert!(cluster.data().is_none());
}

#[test]
fn an_unwanted_attach_is_undone_if_and_only_if_it_may_have_happened() {
    let undone = ["1: detach host-1"];
    for (code, calls) in
        [(Code::TimedOut, &undone[..]), (Code::NotSent, &[]), (Code::NotFound, &[])]
    {
        let mut cluster = Cluster::with_data(1);
        cluster.run(user("db", WRITER));
        let alloc = cluster.only("db");
        cluster.command(stop("db", false));
        cluster.report(&alloc, Phase::Complete);
        assert_eq!(cluster.state.allocation_claims(alloc.id).count(), 0);
        assert_eq!(cluster.calls(), ["1: attach host-1"]);
        cluster.refuse(code);
        assert_eq!(cluster.answer_all(), calls);
        assert_eq!(cluster.state.node_attachments(alloc.node).count(), 0);
    }
}

#[test]
fn a_call_that_an_earlier_run_of_the_agent_may_have_made_stays_in_doubt() {
    let mut cluster = Cluster::with_data(1);
    cluster.run(user("db", WRITER));
    let (alloc, sent) = (cluster.only("db"), cluster.errand());
    cluster.join(node(1));
    assert_eq!(cluster.errand(), sent);
    cluster.refuse(Code::NotSent);
    cluster.command(stop("db", false));
    cluster.report(&alloc, Phase::Complete);
    assert_eq!(cluster.answer_all(), ["1: detach host-1"]);
}

#[test]
fn one_nodes_failing_attach_does_not_keep_a_shared_volume_from_another() {
    let mut cluster = Cluster::with_data(2);
    cluster.run(user("a", AccessMode::MultiNodeMultiWriter).on(1));
    cluster.refuse(Code::Exhausted);
    cluster.start(user("b", AccessMode::MultiNodeMultiWriter).on(2));
    says(cluster.reason(&cluster.only("a")), "plugin says Exhausted");
}

#[test]
fn whether_to_attach_is_decided_on_known_facts() {
    let mut cluster = Cluster::with_data(2);
    cluster.serve(1, instance(PluginRole::Node, 1));
    cluster.serve(2, instance(PluginRole::Node, 2));
    cluster.run(user("db", WRITER).on(1));
    let alloc = cluster.only("db");
    says(cluster.reason(&alloc), "its controller");
    let controller = instance(PluginRole::Controller, 2);
    cluster.serve(2, with_facts(controller, |it| it.features = [Feature::Controller].into()));
    assert!(cluster.is_granted(&alloc));

    // Nothing was attached, so the release needs no plugin at all.
    cluster.command(stop("db", false));
    cluster.serve(2, instance(PluginRole::Node, 2));
    cluster.finish(&alloc);
    assert_eq!(cluster.state.node_attachments(alloc.node).count(), 0);
    assert_eq!(cluster.state.volume_operations(&volume_key("data")).count(), 1);
}

#[test]
fn a_stray_holds_its_volume_as_a_claim_would() {
    let mut cluster = Cluster::with_data(2);
    let volumes = [("v".into(), VolumeGrant::Claimed(volume_key("data")))].into();
    let strays = [(AllocId::MAX, Arc::new(Grant { volumes, ..stray(1, 80) }))].into();
    cluster.report_from(node_id(1), [], Some(strays));
    cluster.run(user("db", WRITER));
    says(cluster.causes("db"), "a stray");
    says(cluster.refusal(delete("data")), "unknown allocation ffffffff");
    cluster.report_from(node_id(1), [], Some([].into()));
    cluster.only("db");
}

#[test]
fn late_reports_and_unknown_facts_change_nothing_that_is_known() {
    let mut cluster = Cluster::with_data(1);
    let alloc = cluster.start(user("db", WRITER));
    let mounted = ClaimStatus { phase: ClaimPhase::Mounted, ..Default::default() };
    cluster.report_claims(alloc.node, alloc.id, &mounted);
    let claim = cluster.state.allocation_claims(alloc.id).next().unwrap().clone();
    assert_eq!(cluster.state.claim_wait(&claim), None);
    let claims = vec![(claim.id.clone(), ClaimStatus::default())];
    let storage = StorageNews { claims, ..plugin_news(DISKS, ailing(monolith(1))) };
    let late =
        Report { number: 0, statuses: [].into(), strays: None, stray_volumes: [].into(), storage };
    let before = cluster.state.index();
    cluster.send(alloc.node, cluster.sessions[&alloc.node], NodeMessage::Report(late));
    assert_eq!(cluster.state.index(), before);

    cluster.serve(1, PluginInstance { facts: None, ..monolith(1) });
    let view = cluster.state.plugin(DISKS).unwrap().nodes().next().unwrap();
    assert_eq!((view.is_healthy(), &view.instance.facts), (false, &monolith(1).facts));
    assert!(cluster.state.changed(Kind::Plugins) > before);
    assert_eq!(cluster.only("db").id, alloc.id);
}

pub fn run_plugin(
    cluster: &mut Cluster,
    name: &str,
    role: PluginRole,
    number: u128,
) -> Arc<Allocation> {
    run_plugin_as(cluster, JobKind::Service, name, role, number)
}

pub fn run_plugin_as(
    cluster: &mut Cluster,
    kind: JobKind,
    name: &str,
    role: PluginRole,
    number: u128,
) -> Arc<Allocation> {
    let plugin = plugin_task(role);
    cluster.run(job(name, kind, 1).task(|task| task.plugin = Some(plugin)).on(number));
    let alloc = cluster.only(name);
    cluster.serve(number, PluginInstance { alloc: Some(alloc.id), ..instance(role, number) });
    alloc
}

#[test]
fn a_plugin_is_needed_until_its_last_user_is_released_and_detached() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    let plugin = run_plugin(&mut cluster, "plugin", PluginRole::Node, 1);
    let controller = run_plugin(&mut cluster, "controller", PluginRole::Controller, 2);
    cluster.make(volume("data"));
    let db = cluster.start(user("db", AccessMode::MultiNodeMultiWriter));
    let needs = |cluster: &Cluster| {
        [&plugin, &controller].map(|it| cluster.assigned[&it.id].needed_by.clone())
    };
    assert_eq!(needs(&cluster), [None, None]);

    cluster.command(stop("plugin", false));
    cluster.command(stop("controller", false));
    says(needs(&cluster)[0].as_ref().unwrap(), &db.id.short());
    says(needs(&cluster)[1].as_ref().unwrap(), "yet to detach");
    cluster.run(user("late", AccessMode::MultiNodeMultiWriter).on(1));
    says(cluster.causes("late"), "is stopping");

    cluster.command(stop("db", false));
    cluster.finish(&db);
    assert!(needs(&cluster).iter().all(Option::is_some));
    assert_eq!(cluster.answer_all(), ["2: detach host-1"]);
    assert_eq!(needs(&cluster), [None, None]);
}

#[test]
fn a_plugin_is_let_go_for_another_controller_or_for_a_hurried_stop() {
    let mut cluster = Cluster::with((1..=3).map(node));
    let plugin = run_plugin(&mut cluster, "plugin", PluginRole::Node, 1);
    let controller = run_plugin(&mut cluster, "controller", PluginRole::Controller, 2);
    cluster.make(volume("data"));
    cluster.start(user("db", WRITER));
    cluster.command(stop("controller", false));
    assert!(cluster.assigned[&controller.id].needed_by.is_some());
    run_plugin(&mut cluster, "another", PluginRole::Controller, 3);
    assert_eq!(cluster.assigned[&controller.id].needed_by, None);
    cluster.command(Command::StopAllocation { alloc: plugin.id, skip_shutdown_delay: true });
    assert_eq!(cluster.assigned[&plugin.id].needed_by, None);
}

#[test]
fn no_node_can_release_anothers_claim() {
    let mut cluster = Cluster::with_data(2);
    let writer = cluster.start(user("db", WRITER).on(1));
    cluster.report(&writer, Phase::Complete);
    let released = ClaimStatus { phase: ClaimPhase::Released, ..ClaimStatus::default() };
    for (number, claims_left) in [(2, 1), (1, 0)] {
        cluster.report_claims(node_id(number), writer.id, &released);
        assert_eq!(cluster.state.allocation_claims(writer.id).count(), claims_left);
    }
}
