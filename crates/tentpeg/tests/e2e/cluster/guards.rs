//! Ways around ACLs that a slip in the configuration, or another's id, might open.

use model::call::{self, FailureKind, Output};
use serde_json::json;
use testkit::{Etcd, isolated, wait_for_ok};

use super::acl::{ACLS, Bearer, DENIED, QA_WRITER, ROOT, Site, assert_denied, job, logs};
use super::servers::{self, leader_of, rpc_address};
use crate::harness::*;

#[test]
fn a_server_without_acls_keeps_those_of_its_cluster_as_follower_and_as_leader() {
    isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let store = servers::on(&etcd);
        let strict = Agent::server().config(&store).config(ACLS).spawn();
        let bootstrap = json!({ "BootstrapSecret": ROOT });
        strict.process.wait_for_output("this server leads");
        strict.put("acl/bootstrap", &bootstrap);
        let root = Bearer(&strict, ROOT);
        root.put("jobs", json!({ "Job": job("web", "default").0 }));
        root.put("acl/policy/qa", json!({ "Name": "qa", "Rules": QA_WRITER }));
        let qa = root.put("acl/token", json!({ "Type": "client", "Policies": ["qa"] }));

        let lax = Agent::both().port(4656).config(&store).spawn();
        wait_for_ok("the follower answers", || lax.try_get("agent/health"));
        let alloc = wait_for_ok("the follower knows that the job runs", || {
            let (status, text) = Bearer(&lax, ROOT).try_get("allocations?stale");
            if status == 200 && text.contains(r#""ClientStatus":"running""#) {
                return Ok(root.get("allocations")[0].take());
            }
            Err(text)
        });
        let text = |field: &str| alloc[field].as_str().unwrap();
        let assert_guarded = |lax: &Agent| {
            for path in ["jobs", "jobs?stale", "agent/self", "acl/tokens", &logs(text("ID"))] {
                for secret in ["", qa["SecretID"].as_str().unwrap()] {
                    assert_denied(Bearer(lax, secret).try_get(path), DENIED);
                }
                Bearer(lax, ROOT).get(path);
            }
        };
        assert_guarded(&lax);

        let mut servers = [strict, lax];
        servers[0].terminate();
        let lax = &servers[leader_of(&servers)];
        assert_guarded(lax);
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let link = rpc::connect(vec![rpc_address(lax)]);
            let mut caller =
                link.client.call(text("NodeID").parse().unwrap(), call::Request::Audit, None);
            let answer = caller.output.recv().await.unwrap();
            assert!(matches!(&answer, Output::Failed(it) if it.kind == FailureKind::Forbidden));
        });
    });
}

#[test]
fn a_node_with_acls_is_no_way_in_to_a_server_without() {
    isolated(|| {
        let server = Agent::server().start();
        let node = Agent::client_of(&server).config(ACLS).spawn();
        wait_for_ok("the node's agent answers", || node.try_get("status/leader"));
        let (nobody, words) = (Bearer(&node, ""), "its servers do not");
        assert_denied(nobody.try_put("jobs", json!({ "Job": job("web", "default").0 })), words);
        for path in ["jobs", "operator/snapshot", "agent/self"] {
            assert_denied(nobody.try_get(path), words);
        }
    });
}

#[test]
fn a_clone_of_another_namespaces_volume_needs_the_right_to_mount_it() {
    isolated(|| {
        let site = Site::start(ACLS);
        let create = |secret: &str, namespace: &str, id: &str, source: &str| {
            let capability =
                json!({ "AccessMode": "single-node-writer", "AttachmentMode": "file-system" });
            let volume = json!({
                "ID": id, "Name": id, "PluginID": "local", "Namespace": namespace,
                "RequestedCapacityMin": 32 << 20, "RequestedCapabilities": [capability],
                "CloneID": source,
            });
            let path = format!("volume/csi/{id}/create?namespace={namespace}");
            Bearer(&site.server, secret).try_put(&path, json!({ "Volumes": [volume] }))
        };
        let created = |secret: &str, namespace: &str, id: &str, source: &str| {
            let (status, text) = create(secret, namespace, id, source);
            assert_eq!(status, 200, "{text}");
            let volume = site.root().get(&format!("volume/csi/{id}?namespace={namespace}"));
            volume["ExternalID"].as_str().unwrap().to_owned()
        };
        let payroll = created(ROOT, "default", "payroll", "");
        let reader = format!("{QA_WRITER}\nnamespace \"default\" {{ policy = \"read\" }}");
        let qa = site.token("qa", &reader);
        assert_denied(create(&qa, "qa", "copy", &payroll), "csi-mount-volume");

        // Once an operator has made the clone, it is the namespace's to update and to clone.
        let copy = created(ROOT, "qa", "copy", &payroll);
        created(&qa, "qa", "copy", &payroll);
        created(&qa, "qa", "second", &copy);
    });
}
