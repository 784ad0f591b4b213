//! Volumes that a server which is now gone had attached and granted.

use control::*;
use model::controller::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;

fn holding(plugin: &str, id: &str) -> StrayVolumes {
    [(AllocId::MAX, [VolumeHandle { plugin: plugin.into(), id: id.into() }].into())].into()
}

fn detach(number: u128) -> Command {
    Command::DetachVolume { volume: volume_key("data"), node: node_id(number) }
}

/// A stray on node 1 has the disk that is now registered as `data`, which a job wants on node 2.
fn with_stray() -> Cluster {
    let mut cluster = Cluster::of_monoliths(2);
    cluster.report_stray_volumes(node_id(1), holding(DISKS, "disk"));
    cluster.command(adopt(volume("data"), "disk"));
    cluster.answer_all();
    cluster.run(user("db", WRITER).on(2));
    cluster
}

#[test]
fn a_stray_holds_its_disk_under_any_name_and_is_detached_once_it_lets_go() {
    let mut cluster = with_stray();
    cluster.restart_and_rejoin();
    cluster.report_from(node_id(1), [], Some([(AllocId::MAX, stray(1, 80).into())].into()));
    says(cluster.causes("db"), "a stray");
    for command in [delete("data"), detach(1)] {
        says(cluster.refusal(command), "unknown allocation ffffffff");
    }
    cluster.report_stray_volumes(node_id(1), [].into());
    assert_eq!(cluster.answer_all(), ["1: detach host-1", "2: attach host-2"]);
    assert!(cluster.is_granted(&cluster.only("db")));
}

#[test]
fn a_stray_on_a_down_node_is_detached_once_it_is_fenced() {
    for command in [fence(1), detach(1)] {
        let mut cluster = with_stray();
        cluster.lose(node_id(1));
        says(cluster.refusal(Command::PurgeNode { node: node_id(1) }), "node fence");
        cluster.command(command);
        assert_eq!(cluster.answer_all(), ["2: detach host-1", "2: attach host-2"]);
        cluster.command(Command::PurgeNode { node: node_id(1) });
    }
}

#[test]
fn a_stray_holds_a_path_only_on_its_own_node() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    let [near, far] = [1, 2].map(|number| {
        cluster.report_storage(node_id(number), plugin_news(PluginId::MKDIR, monolith(number)));
        cluster.command(adopt(host_volume("dir", Some(number)), "/dir")).volume.unwrap()
    });
    cluster.answer_all();
    cluster.report_stray_volumes(node_id(1), holding(PluginId::MKDIR, "/dir"));
    says(cluster.refusal(delete(&near.id)), "unknown allocation");
    cluster.command(delete(&far.id));
}

#[test]
fn an_operator_can_detach_what_the_server_has_no_record_of() {
    let mut cluster = Cluster::with_data(2);
    cluster.run(user("db", WRITER).on(2));
    cluster.refuse(Code::FailedPrecondition);
    let reply = cluster.command(detach(1));
    cluster.answer_all();
    cluster.wait(seconds(30));
    cluster.answer_all();
    assert_eq!(cluster.outcome(&reply).name(), "finished");
    assert!(cluster.state.attachment(&volume_key("data"), node_id(1)).is_none());

    cluster.join(node(3));
    says(cluster.refusal(detach(3)), "waiting for plugin \"disks\"");
}

#[test]
fn a_delete_that_is_refused_for_an_unknown_attachment_follows_its_detach() {
    let mut cluster = Cluster::with_data(1);
    cluster.command(delete("data"));
    says(cluster.refusal(detach(1)), "delete to end");
    cluster.refuse(Code::FailedPrecondition);
    cluster.command(detach(1));
    assert_eq!(cluster.answer_all(), ["1: detach host-1", "1: delete"]);
}
