//! A node's inquiries, and tasks' tokens.

use std::path::Path;
use std::sync::Arc;

use model::acl::TokenError;
use model::inquiry::{Asker, Finding, Inquiry};
use model::protocol::{NodeMessage, Report};
use model::{AllocId, AllocStatus, Items, NodeId, Phase, VariableKey};
use rpc::Watch;
use serde_json::json;
use server::{Command, Handle, Server, VariableCommand, VariableEdit};

use crate::harness::{NODE, ScriptedNode, config, listen, soon};

const OWN: &str = "nomad/jobs/web";

fn at(path: &str) -> VariableKey {
    VariableKey { namespace: "default".into(), path: path.into() }
}

async fn put(server: &Handle, path: &str, value: &str) {
    let edit = VariableEdit::Put(Items([("value".into(), value.into())].into()));
    let command = VariableCommand { key: at(path), check_index: None, holder: None, edit };
    server.command(Command::Variable(Box::new(command))).await.unwrap();
}

async fn next_value(watch: &mut Watch) -> Option<String> {
    match soon(watch.changed()).await {
        Finding::Variable(found) => Some(found?.items.0["value"].clone()),
        other => panic!("expected a variable, not {other:?}"),
    }
}

/// A server with ACLs, and a node that has the one allocation of the job `web`.
async fn start(directory: &Path) -> (Server, ScriptedNode, AllocId) {
    let mut config = config(directory);
    config.core.acl.enabled = true;
    let server = Server::open(config).unwrap();
    let mut node = ScriptedNode::connect(listen(&server).await).await;
    node.register().await;
    let task = json!({"Name": "t", "Driver": "raw_exec", "Config": {"command": "true"}});
    let job = json!({"ID": "web", "Type": "batch", "TaskGroups": [{"Name": "g", "Tasks": [task]}]});
    let defaults = api::Defaults { namespace: "default", region: "global" };
    let spec = api::admit(&serde_json::from_value(job).unwrap(), defaults).unwrap().spec;
    server.handle().command(Command::RegisterJob(Box::new(spec.into()))).await.unwrap();
    let mut states = server.handle().watch();
    let placed = soon(states.wait_for(|state| state.allocations(..).next().is_some())).await;
    let alloc = placed.unwrap().allocations(..).next().unwrap().id;
    (server, node, alloc)
}

fn report_end(node: &ScriptedNode, alloc: AllocId) {
    let status =
        Arc::new(AllocStatus { revision: 1, phase: Phase::Complete, ..Default::default() });
    let statuses = [(alloc, status)].into();
    let (strays, stray_volumes, storage) = Default::default();
    node.send(NodeMessage::Report(Report { number: 1, statuses, strays, stray_volumes, storage }));
}

#[tokio::test]
async fn a_task_hears_of_each_change_that_it_may_read_and_of_no_other() {
    let directory = tempfile::tempdir().unwrap();
    let (server, node, alloc) = start(directory.path()).await;
    let (server, inquirer) = (server.handle(), node.link.client.inquirer(NODE, None));
    let (task, own) = (Asker::Task { alloc, task: "t".into() }, Inquiry::Variable(at(OWN)));
    let mut watches: Vec<_> = (0..200).map(|_| inquirer.watch(task.clone(), own.clone())).collect();
    let mut list = inquirer.watch(task.clone(), Inquiry::VariableList(at("nomad/")));
    let stranger = Asker::Task { alloc: AllocId::MAX, task: "t".into() };
    let unknown = inquirer.watch(stranger, own.clone());
    for watch in &mut watches {
        assert_eq!(next_value(watch).await, None);
    }
    assert_eq!(soon(list.changed()).await, Finding::VariableList([].into()));

    put(&server, "nomad/jobs/other", "1").await;
    put(&server, OWN, "2").await;
    for watch in &mut watches {
        assert_eq!(next_value(watch).await.as_deref(), Some("2"));
    }
    let listed = server.state().variable(&at(OWN)).unwrap().meta();
    assert_eq!(soon(list.changed()).await, Finding::VariableList([listed].into()));
    let [first, last] = [0, 199].map(|it| watches[it].latest());
    let [Some(Finding::Variable(Some(first))), Some(Finding::Variable(Some(last)))] = [first, last]
    else {
        panic!("both have the variable")
    };
    assert!(Arc::ptr_eq(&first, &last), "it was sent once");

    for (asker, path) in [(task, "nomad/jobs/other"), (Asker::Node, OWN)] {
        let found = soon(inquirer.ask(asker, Inquiry::Variable(at(path)))).await;
        assert!(matches!(found, Finding::Denied(_)), "{found:?}");
    }
    assert_eq!(unknown.latest(), None);
}

#[tokio::test]
async fn a_token_goes_only_to_its_node_and_ends_with_its_allocation() {
    let directory = tempfile::tempdir().unwrap();
    let (server, node, alloc) = start(directory.path()).await;
    let (server, client) = (server.handle(), &node.link.client);
    let task = Asker::Task { alloc, task: "t".into() };
    let inquiry = Inquiry::Token { identity: "default".into() };
    let wrong_secret = Some(model::NodeSecret(uuid::Uuid::max()));
    let unproven = [client.inquirer(NODE, wrong_secret), client.inquirer(NodeId::MAX, None)];
    let unproven = unproven.map(|inquirer| inquirer.watch(task.clone(), inquiry.clone()));

    let inquirer = client.inquirer(NODE, None);
    let found = soon(inquirer.ask(task.clone(), inquiry.clone())).await;
    assert_eq!(soon(inquirer.ask(task, inquiry)).await, found);
    let Finding::Token(token) = found else { panic!("{found:?}") };
    let may = server.access(&server.state(), Some(&token.text)).unwrap().permissions;
    assert!(may.reads_services("qa") && !may.sees_namespace("default"));

    report_end(&node, alloc);
    let mut states = server.watch();
    soon(states.wait_for(|it| !it.allocation(alloc).unwrap().holds_resources())).await.unwrap();
    assert_eq!(server.access(&server.state(), Some(&token.text)), Err(TokenError::NotFound));
    assert_eq!(unproven.map(|watch| watch.latest()), [None, None]);
}
