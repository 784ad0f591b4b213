//! Servers that share a real etcd.

use std::collections::BTreeSet;
use std::time::Duration;

use model::protocol::{NodeMessage, ServerMessage};
use rpc::LinkEvent;
use serde_json::json;
use server::{Command, CommandError, CoreConfig, EtcdConfig, Kind, Member, Server, State};
use testkit::{Etcd, wait_until};
use tokio::runtime::Runtime;

use crate::harness::{KEY, NODE, ScriptedNode, config, listen, put_namespace, soon};

/// Its address goes by the length of its name. Its patience with nodes outlasts any load.
fn start(etcd: &Etcd, name: &str, lease: Duration) -> Server {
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
    Server::join(config, store, me).unwrap()
}

/// Returns once it knows who leads.
fn join(etcd: &Etcd, name: &str, lease: Duration) -> Server {
    let server = start(etcd, name, lease);
    wait_until("it knows a leader", || server.handle().standing().unwrap().leader.is_some());
    server
}

/// Ends a server's lease, as its running out would. The leader's place in line is 0.
fn unseat(etcd: &Etcd, place: usize) {
    let seats = etcd.ctl(&["get", "--prefix", "tentpeg/seats/", "--sort-by=CREATE", "--keys-only"]);
    let (_, lease) = seats.split_whitespace().nth(place).unwrap().rsplit_once('/').unwrap();
    etcd.ctl(&["lease", "revoke", lease]);
}

fn many_instances(count: u32) -> Command {
    let task = json!({
        "Name": "main",
        "Driver": "raw_exec",
        "Config": { "command": "/bin/true" },
        "Resources": { "CPU": 10, "MemoryMB": 10 },
    });
    let group = json!({ "Name": "group", "Count": count, "Tasks": [task] });
    let job = serde_json::from_value(
        json!({ "ID": "many", "Update": { "MaxParallel": 0 }, "TaskGroups": [group] }),
    )
    .unwrap();
    let defaults = api::Defaults { namespace: "default", region: "global" };
    Command::RegisterJob(Box::new(api::admit(&job, defaults).unwrap().spec.into()))
}

#[test]
fn a_plan_for_ten_thousand_commits_though_its_leader_falls_part_way() {
    const COUNT: usize = 10_000;
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let lease = Duration::from_secs(60);
        let (first, second) = (join(&etcd, "first", lease), join(&etcd, "second", lease));
        let (old, new) = (first.handle(), second.handle());
        let placed = |state: State| state.allocations(..).count();
        let runtime = Runtime::new().unwrap();
        let _node = runtime.block_on(async {
            let refused = new.command(put_namespace("a")).await;
            assert!(matches!(refused, Err(CommandError::NotLeader)));
            let mut node = ScriptedNode::connect(listen(&first).await).await;
            node.register().await;
            node
        });
        let (epoch, submitter) = (old.state().epoch(), old.clone());
        runtime.spawn(async move { submitter.command(many_instances(COUNT as u32)).await });
        wait_until("a part is committed", || placed(new.state()) > 0);
        unseat(&etcd, 0);
        wait_until("the follower leads", || new.leads());
        assert!(new.state().epoch() > epoch);

        runtime.block_on(async {
            ScriptedNode::connect(listen(&second).await).await.register().await;
        });
        wait_until("the plan is finished", || placed(new.state()) >= COUNT);
        // The old leader reads the part afresh, which checks it, and follows the rest.
        wait_until("the old leader follows", || old.state() == new.state());
        let state = new.state();
        let instances: BTreeSet<_> = state.allocations(..).map(|it| it.slot.index).collect();
        assert_eq!((instances.len(), placed(state)), (COUNT, COUNT));
    });
}

#[test]
fn no_index_falls_when_the_lead_passes_to_a_server_that_has_followed_for_longer() {
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let lease = Duration::from_secs(60);
        let (first, elder) = (join(&etcd, "first", lease), join(&etcd, "the elder", lease));
        let runtime = Runtime::new().unwrap();
        runtime.block_on(async {
            ScriptedNode::connect(listen(&first).await).await.register().await;
            soon(first.handle().command(many_instances(1))).await.unwrap();
            soon(first.handle().command(put_namespace("later"))).await.unwrap();
        });
        // It loads the state, and so knows only that nothing in it changed later than that.
        let younger = join(&etcd, "younger", lease);
        unseat(&etcd, 1);

        let indexes = [(first, younger.handle()), (younger, elder.handle())].map(|(old, new)| {
            runtime.block_on(soon(old.shutdown()));
            wait_until("the next in line leads", || new.leads());
            let state = new.state();
            let job = state.job_changed(&state.jobs(..).next().unwrap().job.spec.key);
            [job, state.node_allocations_changed(NODE), state.changed(Kind::NodePools)]
        });
        let [before, after] = indexes;
        assert!(before.iter().zip(&after).all(|(old, new)| old <= new), "{indexes:?}");
    });
}

#[test]
fn a_server_says_why_it_cannot_use_the_leader() {
    testkit::isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let lease = Duration::from_secs(60);
        let _leader = join(&etcd, "one", lease);
        let twin = start(&etcd, "two", lease);
        let says = |server: &Server, words| {
            let problem = || server.handle().standing().unwrap().problem().unwrap_or_default();
            wait_until(words, || problem().contains(words));
        };
        says(&twin, r#"server "one" leads, and advertises this server's address"#);

        etcd.ctl(&["put", "tentpeg/seats/newer", r#"{"format":2}"#]);
        unseat(&etcd, 1);
        unseat(&etcd, 0);
        says(&twin, "from a newer Tentpeg");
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
