//! Servers that share a real etcd.

use std::time::Duration;

use model::protocol::{NodeMessage, ServerMessage};
use rpc::LinkEvent;
use serde_json::json;
use server::{Command, CommandError, CoreConfig, EtcdConfig, Member, Server};
use testkit::{Etcd, wait_until};
use tokio::runtime::Runtime;

use crate::harness::{KEY, ScriptedNode, config, listen, put_namespace, soon};

/// Returns once it knows who leads. Its lease and its patience with nodes outlast any load.
fn join(etcd: &Etcd, name: &str, lease: Duration) -> Server {
    let me = Member {
        name: name.to_owned(),
        region: "global".to_owned(),
        datacenter: "dc1".to_owned(),
        address: format!("127.0.0.1:{}", name.len()),
        version: model::VERSION.to_owned(),
    };
    let store = EtcdConfig { endpoints: etcd.endpoints(), lease, ..EtcdConfig::default() };
    let mut config = config(&testkit::scratch().join(name));
    config.core = CoreConfig { heartbeat_grace: Duration::from_hours(1), ..config.core };
    config.key_file = Some(testkit::scratch().join("shared.key"));
    std::fs::write(config.key_file.as_ref().unwrap(), KEY).unwrap();
    let server = Server::join(config, store, me).unwrap();
    wait_until("it knows a leader", || server.handle().standing().unwrap().leader.is_some());
    server
}

fn many_instances(count: u32) -> Command {
    let task = json!({
        "Name": "main",
        "Driver": "raw_exec",
        "Config": { "command": "/bin/true" },
        "Resources": { "CPU": 10, "MemoryMB": 10 },
    });
    let group = json!({ "Name": "group", "Count": count, "Tasks": [task] });
    let job = serde_json::from_value(json!({ "ID": "many", "TaskGroups": [group] })).unwrap();
    let defaults = api::Defaults { namespace: "default", region: "global" };
    Command::RegisterJob(Box::new(api::admit(&job, defaults).unwrap().spec.into()))
}

#[test]
fn a_plan_for_ten_thousand_commits_and_a_follower_takes_over_with_all_of_it() {
    const COUNT: u32 = 10_000;
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let lease = Duration::from_secs(60);
        let (first, second) = (join(&etcd, "first", lease), join(&etcd, "second", lease));
        let (leader, follower) = (first.handle(), second.handle());
        let runtime = Runtime::new().unwrap();
        runtime.block_on(async {
            let refused = follower.command(put_namespace("a")).await;
            assert!(matches!(refused, Err(CommandError::NotLeader)));
            ScriptedNode::connect(listen(&first).await).await.register().await;
            soon(leader.command(many_instances(COUNT))).await.unwrap();
            let mut states = follower.watch();
            while follower.state().allocations(..).count() < COUNT as usize {
                soon(states.changed()).await.unwrap();
            }
            soon(first.shutdown()).await;
        });
        wait_until("the follower leads", || follower.leads());
        assert!(follower.state().allocations(..).eq(leader.state().allocations(..)));
        assert!(follower.state().epoch() > leader.state().epoch());
        runtime.block_on(soon(follower.command(put_namespace("a")))).unwrap();
    });
}

#[test]
fn a_leader_that_etcd_does_not_confirm_answers_no_heartbeat_and_vouches_for_no_read() {
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let server = join(&etcd, "only", Duration::from_secs(10));
        Runtime::new().unwrap().block_on(async {
            let mut node = ScriptedNode::connect(listen(&server).await).await;
            let epoch = node.register().await.epoch;
            let answer = node.exchange(NodeMessage::Heartbeat).await;
            assert!(matches!(answer, ServerMessage::Alive { .. }));

            etcd.pause(0);
            node.send(NodeMessage::Heartbeat);
            assert!(soon(server.handle().confirm()).await.is_err());
            assert!(matches!(node.event().await, LinkEvent::Disconnected));

            etcd.resume(0);
            assert!(matches!(node.event().await, LinkEvent::Connected));
            assert!(node.register().await.epoch > epoch);
        });
    });
}
