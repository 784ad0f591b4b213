//! What tokens may and may not do, asked of every kind of agent.

use model::call::{self, FailureKind, Output};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};
use testkit::{isolated, wait_for_ok};

use crate::harness::exec::{connect, converse};
use crate::harness::*;

pub(super) const ACLS: &str = "acl { enabled = true }";
pub(super) const ROOT: &str = "5f0c6f0e-7d53-4c1a-9b57-0d6f3a2e8c11";
const UNKNOWN: &str = "00000000-0000-4000-8000-000000000000";
pub(super) const DENIED: &str = "Permission denied";

pub(super) const QA_WRITER: &str = r#"namespace "qa" { policy = "write" }"#;

/// The routes that never look at a token.
const OPEN: &[&str] = &[
    "GET openapi.json",
    "GET regions",
    "GET status/leader",
    "GET status/peers",
    "GET agent/health",
    "GET .well-known/jwks.json",
];

/// Those that answer a token with no rights here, and show it only what is its own.
const SHOW_ONES_OWN: &[&str] = &[
    "GET namespaces",
    "GET node/pools",
    "GET agent/access",
    "GET agent/token",
    "GET vars",
    "GET client/why",
    "GET attention",
    "GET acl/policies",
    "GET acl/policy/self",
    "GET acl/roles",
    "GET acl/token/self",
];

/// A server and a node, with a job `web` in `default` and a job `test` in `qa`.
pub(super) struct Site {
    pub server: Agent,
    pub node: Agent,
    pub node_id: String,
    web: String,
    test: String,
}

impl Site {
    pub fn start(node_config: &str) -> Self {
        let brief_tokens = r#"acl { token_min_expiration_ttl = "1s" }"#;
        let server = Agent::server().config(ACLS).config(brief_tokens).spawn();
        wait_for_ok("the server answers", || server.try_get("status/leader"));
        let bootstrap = json!({ "BootstrapSecret": ROOT });
        server.put("acl/bootstrap", &bootstrap);
        let node = Agent::client_of(&server).config(node_config).spawn();
        let root = Bearer(&server, ROOT);
        root.put("namespace/qa", json!({}));
        root.put("jobs", json!({ "Job": job("web", "default").0 }));
        root.put("jobs", json!({ "Job": job("test", "qa").0 }));
        let running = |path: &str| {
            wait_for_ok("the job runs", || {
                let alloc = root.get(path)[0].clone();
                if alloc["ClientStatus"] == "running" { Ok(alloc) } else { Err(alloc.to_string()) }
            })
        };
        let (web, test) = (running("allocations"), running("allocations?namespace=qa"));
        wait_for_ok("the node's agent answers", || node.try_get("agent/health"));
        let node_id = text(&web["NodeID"]);
        Self { server, node, node_id, web: text(&web["ID"]), test: text(&test["ID"]) }
    }

    pub fn root(&self) -> Bearer<'_> {
        Bearer(&self.server, ROOT)
    }

    /// The secret of a new token, with a new policy of this name.
    pub fn token(&self, name: &str, rules: &str) -> String {
        self.root().put(&format!("acl/policy/{name}"), json!({ "Name": name, "Rules": rules }));
        let token = self.root().put("acl/token", json!({ "Type": "client", "Policies": [name] }));
        token["SecretID"].as_str().unwrap().to_owned()
    }

    /// A request that would reach something of the namespace `default`.
    fn example(&self, pattern: &str) -> (String, Value) {
        let listed;
        let subject = match pattern.split('/').collect::<Vec<_>>()[..] {
            ["allocation" | "client", ..] => &self.web,
            [kind @ ("evaluation" | "deployment"), ..] => {
                listed = self.root().get(&format!("{kind}s"))[0]["ID"].take();
                listed.as_str().unwrap()
            }
            ["namespace", ..] | ["node", "pool", ..] => "default",
            ["node", ..] => &self.node_id,
            ["acl", "token" | "role", "*"] => UNKNOWN,
            _ => "web",
        };
        let capabilities =
            json!([{ "AccessMode": "single-node-writer", "AttachmentMode": "file-system" }]);
        let body = if pattern.starts_with("volume/csi") {
            let mut volume = json!({ "ID": "web", "Name": "web", "PluginID": "local" });
            volume["RequestedCapabilities"] = capabilities;
            if !pattern.ends_with("create") {
                volume["ExternalID"] = "web".into();
            }
            json!({ "Volumes": [volume] })
        } else if pattern.starts_with("volume/host") {
            json!({ "Volume": {
                "Name": "web", "PluginID": "mkdir", "NodeID": self.node_id,
                "HostPath": testkit::scratch(), "RequestedCapabilities": capabilities,
            } })
        } else {
            json!({ "Job": job("web", "default").0 })
        };
        let path = pattern.replace("**", "*").replace('*', subject);
        (format!("{path}?follow=false"), body)
    }
}

pub(super) fn job(id: &str, namespace: &str) -> Job {
    let task = Task::shell("echo ready; exec sleep 86400");
    Job::service(id, task).with(json!({ "Namespace": namespace, "Update": { "MaxParallel": 1 } }))
}

/// An agent, and the secret to ask it with. An empty one is no token.
#[derive(Clone, Copy)]
pub(super) struct Bearer<'a>(pub &'a Agent, pub &'a str);

impl Bearer<'_> {
    fn request(self, method: Method, path: &str) -> RequestBuilder {
        self.0.request(method, path).header("X-Nomad-Token", self.1)
    }

    pub fn try_get(self, path: &str) -> (u16, String) {
        answer(self.request(Method::GET, path))
    }

    pub fn try_put(self, path: &str, body: Value) -> (u16, String) {
        answer(self.request(Method::PUT, path).json(&body))
    }

    #[track_caller]
    pub fn get(self, path: &str) -> Value {
        accepted(self.try_get(path))
    }

    #[track_caller]
    pub fn put(self, path: &str, body: Value) -> Value {
        accepted(self.try_put(path, body))
    }

    #[track_caller]
    pub fn list(self, path: &str, field: &str) -> Vec<Value> {
        column(&self.get(path), field)
    }
}

fn answer(request: RequestBuilder) -> (u16, String) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[track_caller]
fn accepted((status, text): (u16, String)) -> Value {
    assert_eq!(status, 200, "{text}");
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}

#[track_caller]
pub(super) fn assert_denied((status, text): (u16, String), words: &str) {
    assert!(status == 403 && text.contains(words), "{status}: {text}");
}

fn column(rows: &Value, field: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

pub(super) fn logs(alloc: &str) -> String {
    format!("client/fs/logs/{alloc}?task=main&type=stdout&plain=true")
}

#[test]
fn no_route_is_open_by_accident() {
    isolated(|| {
        let site = Site::start(ACLS);
        let (empty, stranger) =
            (site.token("empty", "quota { policy = \"deny\" }"), site.token("qa", QA_WRITER));
        let bearers = [("none", ""), ("unknown", UNKNOWN), ("empty", &empty), ("qa", &stranger)];
        let mut wrong = Vec::new();
        for (method, pattern) in web::routes() {
            let (route, (path, body)) = (format!("{method} {pattern}"), site.example(pattern));
            for agent in [&site.server, &site.node] {
                for (who, secret) in bearers {
                    let request = Bearer(agent, secret).request(method.clone(), &path);
                    let is_put = method == Method::PUT;
                    let (status, text) = answer(if is_put { request.json(&body) } else { request });
                    let is_denied = status == 403 && text.starts_with(DENIED);
                    let is_right = match &*route {
                        route if OPEN.contains(&route) => status == 200,
                        route if SHOW_ONES_OWN.contains(&route) && secret != UNKNOWN => {
                            !text.contains(&site.web) && !text.contains("default")
                        }
                        "GET metrics" if secret != UNKNOWN => {
                            status == 200 && !text.contains(r#""job":"web""#)
                        }
                        "PUT acl/bootstrap" => status == 400,
                        _ => is_denied,
                    };
                    if !is_right {
                        wrong.push(format!("{route} at {} as {who}: {status} {text}", agent.port));
                    }
                }
                // It was the token that was refused, and not the example.
                if method == Method::GET && !pattern.contains("snapshot") {
                    // Only a refusal is read, as the event stream has no end.
                    let response = Bearer(agent, ROOT).request(Method::GET, &path).send().unwrap();
                    if response.status() == 403 {
                        let text = response.text().unwrap();
                        wrong.push(format!("{route} at {} as root: {text}", agent.port));
                    }
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        assert_eq!(site.root().get("job/web")["Version"], 0);
    });
}

#[test]
fn a_token_sees_and_writes_only_its_own_namespace() {
    isolated(|| {
        let site = Site::start(ACLS);
        let Site { node_id, web, test, .. } = &site;
        let secret = site.token("qa", &format!("{QA_WRITER}\nnode {{ policy = \"read\" }}"));
        for agent in [&site.server, &site.node] {
            let qa = Bearer(agent, &secret);
            assert_eq!(qa.list("jobs?namespace=*", "ID"), ["test"]);
            assert_eq!(qa.list("allocations?namespace=*", "ID"), [&**test]);
            assert!(qa.list("evaluations?namespace=*", "JobID").iter().all(|job| job == "test"));
            assert_eq!(qa.list(&format!("node/{node_id}/allocations"), "ID"), [&**test]);
            assert_eq!(qa.list("namespaces", "Name"), ["qa"]);
            for why in [format!("node/{node_id}/why"), format!("client/why?node_id={node_id}")] {
                assert_eq!(column(&qa.get(&why)["Allocations"], "ID"), [&**test]);
            }
            let found = qa.put("search?namespace=*", json!({ "Prefix": "", "Context": "all" }));
            let found = &found["Matches"];
            assert_eq!((&found["jobs"], &found["allocs"]), (&json!(["test"]), &json!([test])));

            // An id is judged by its own namespace, whatever the parameter says.
            qa.get(&format!("allocation/{test}"));
            qa.get(&logs(test));
            assert_denied(qa.try_get(&format!("allocation/{web}?namespace=qa")), DENIED);
            assert_denied(qa.try_get(&format!("{}&namespace=qa", logs(web))), DENIED);
            assert_eq!(qa.try_get(&logs(UNKNOWN)).0, 404);
        }
        let bearer = site.node.request(Method::GET, "job/test?namespace=qa").bearer_auth(&secret);
        accepted(answer(bearer));
        let why = site.node.cli(&["why", "-token", &secret, "-namespace", "qa", "test"]);
        assert!(why.stdout.contains("running"), "{}{}", why.stdout, why.stderr);

        let qa = Bearer(&site.server, &secret);
        let plugin = json!({ "CSIPluginConfig": { "ID": "disks", "Type": "node" } });
        let plugin = job("new", "qa").task(Task::shell("true").named("plugin").with(plugin));
        let on_host = job("new", "qa").mounting(&Volume::host("certs"), "certs");
        for (job, query, words) in [
            (job("new", "default"), "", DENIED),
            (job("new", "default"), "?namespace=*", DENIED),
            (job("new", "other"), "", DENIED),
            (plugin, "", "csi-register-plugin"),
            (on_host.clone(), "", "mount-readwrite"),
        ] {
            for path in ["jobs", "job/new/plan"] {
                assert_denied(
                    qa.try_put(&format!("{path}{query}"), json!({ "Job": job.0 })),
                    words,
                );
            }
        }
        qa.put("job/new/plan", json!({ "Job": job("new", "qa").0 }));

        let rules = r#"namespace "qa" { capabilities = ["submit-job", "list-jobs"] }
            host_volume "cert*" { policy = "write" }"#;
        let secret = site.token("submit", rules);
        let submitter = Bearer(&site.server, &secret);
        submitter.put("job/new/plan", json!({ "Job": on_host.0 }));
        let claiming = job("new", "qa").mounting(&Volume::local("data"), "data");
        assert_denied(submitter.try_put("jobs", json!({ "Job": claiming.0 })), "csi-mount-volume");
        let with_groups = "jobs?namespace=qa&filter=TaskGroups+is+not+empty";
        assert_eq!(qa.list(with_groups, "ID"), ["test"]);
        assert!(submitter.list(with_groups, "ID").is_empty());

        site.token("anonymous", r#"namespace "default" { capabilities = ["list-jobs"] }"#);
        assert_eq!(Bearer(&site.node, "").list("jobs?namespace=*", "ID"), ["web"]);
        assert_denied(Bearer(&site.node, UNKNOWN).try_get("jobs"), DENIED);
    });
}

#[test]
fn attention_and_a_nodes_start_tell_only_what_the_token_may_read() {
    isolated(|| {
        let mut site = Site::start(ACLS);
        for (id, namespace) in [("lost", "default"), ("astray", "qa")] {
            let nowhere = job(id, namespace).with(json!({ "Datacenters": ["nowhere"] }));
            site.root().put("jobs", json!({ "Job": nowhere.0 }));
        }
        site.node.kill();
        site.node.respawn();
        let start = format!("client/start?node_id={}", site.node_id);
        wait_for_ok("both are unplaced, and both others are adopted", || {
            let (_, start) = site.root().try_get(&start);
            let attention = site.root().get("attention");
            let is_so = column(&attention["Items"], "ID") == ["lost", "astray"]
                && start.contains("adopted 2 tasks");
            if is_so { Ok(()) } else { Err(format!("{attention} {start}")) }
        });
        wait_for_ok("the node's agent answers", || site.node.try_get("agent/health"));
        assert_eq!(column(&site.root().get("attention?limit=1")["Items"], "ID").len(), 1);
        let of_qa = column(&site.root().get("attention?namespace=qa")["Items"], "ID");
        assert!(of_qa.contains(&"astray".into()) && !of_qa.contains(&"lost".into()), "{of_qa:?}");
        assert_eq!(site.root().try_get("attention?limit=1001").0, 400);

        let tenant = site.token("tenant", QA_WRITER);
        let operator = site.token("qa", &format!("{QA_WRITER}\nnode {{ policy = \"read\" }}"));
        for agent in [&site.server, &site.node] {
            let attention = Bearer(agent, &tenant).get("attention");
            assert_eq!(column(&attention["Items"], "ID"), ["astray"]);
            assert_eq!(attention["Counts"]["Critical"], 1);
            assert_eq!(attention["Totals"]["Allocations"], json!({ "running": 1 }));
            assert_eq!(attention["Totals"]["Nodes"], Value::Null);

            let adopted = Bearer(agent, &operator).get(&start)["Adopted"].take();
            assert_eq!(column(&adopted["Entries"], "JobID"), ["test"]);
            assert_eq!(adopted["Total"], 2);
            let chain = Bearer(agent, &tenant).get(&format!("allocation/{}/chain", site.test));
            assert_eq!(chain["Standing"], "wanted");
        }
    });
}

#[test]
fn exec_takes_its_token_from_the_handshake_and_needs_more_for_raw_exec() {
    isolated(|| {
        let site = Site::start(ACLS);
        let writer = site.token("qa", QA_WRITER);
        let rules = r#"namespace "qa" { capabilities = ["alloc-exec", "alloc-node-exec"] }"#;
        let on_node = site.token("exec", rules);
        for agent in [&site.server, &site.node] {
            let exec = |alloc: &str, secret: &str| {
                let query =
                    [("task", "main"), ("command", r#"["true"]"#), ("ws_handshake", "true")];
                let socket = connect(agent, alloc, &query, &agent.address()).unwrap();
                converse(socket, &[json!({ "version": 1, "auth_token": secret })])
            };
            for (alloc, secret) in [(&site.test, ""), (&site.test, &writer), (&site.web, &on_node)]
            {
                assert_eq!(exec(alloc, secret), [DENIED]);
            }
            let answers = exec(&site.test, &on_node);
            assert!(answers.iter().any(|answer| answer["exited"] == true), "{answers:?}");
        }
    });
}

#[test]
fn a_token_stops_working_once_it_is_revoked_expired_or_cannot_be_checked() {
    isolated(|| {
        let mut site = Site::start(r#"acl { enabled = true, token_ttl = "2s" }"#);
        let secret = site.token("qa", QA_WRITER);
        let wait_for_status = |agent: &Agent, secret: &str, path: &str, wanted: u16| {
            wait_for_ok(&format!("{path} answers {wanted}"), || {
                let (status, text) = Bearer(agent, secret).try_get(path);
                if status == wanted { Ok(text) } else { Err(format!("{status}: {text}")) }
            })
        };

        // Whether it begins before or after the revocation, it must not show what woke it.
        Bearer(&site.node, &secret).get(&logs(&site.test));
        let qa = Bearer(&site.server, &secret);
        let absent = qa.request(Method::GET, "job/later?namespace=qa").send().unwrap();
        let index = absent.headers()["x-nomad-index"].to_str().unwrap();
        let waiting = qa.request(Method::GET, &format!("job/later?namespace=qa&index={index}"));
        let waiting = std::thread::spawn(move || answer(waiting));
        qa.get("jobs?namespace=qa");
        accepted(answer(site.root().request(Method::DELETE, "acl/policy/qa")));
        site.root().put("jobs", json!({ "Job": job("later", "qa").0 }));
        assert_denied(waiting.join().unwrap(), DENIED);
        wait_for_status(&site.node, &secret, &logs(&site.test), 403);

        let brief =
            site.root().put("acl/token", json!({ "Type": "management", "ExpirationTTL": "1s" }));
        for agent in [&site.node, &site.server] {
            let text =
                wait_for_status(agent, brief["SecretID"].as_str().unwrap(), "agent/self", 403);
            assert_eq!(text, "ACL token expired");
        }

        Bearer(&site.node, ROOT).get(&logs(&site.web));
        site.server.kill();
        let text = wait_for_status(&site.node, ROOT, &logs(&site.web), 503);
        assert!(text.contains("cannot check the request's token"), "{text}");
    });
}

#[test]
fn a_node_without_acls_is_no_way_in() {
    isolated(|| {
        let site = Site::start("");
        let (nobody, root) = (Bearer(&site.node, ""), Bearer(&site.node, ROOT));
        assert_denied(nobody.try_get("jobs"), DENIED);
        wait_for_ok("the node learns of ACLs", || match nobody.try_get(&logs(&site.web)) {
            (403, _) => Ok(()),
            (_, text) => Err(text),
        });
        root.get(&logs(&site.web));

        // An agent that judges nothing has the server refuse what it relays.
        let qa = site.token("qa", QA_WRITER);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(async {
            let link = rpc::connect(vec![format!("127.0.0.1:{}", site.server.port + 1)]);
            let ask = async |call: call::Request, secret: Option<&str>| {
                let mut caller = link.client.call(site.node_id.parse().unwrap(), call, secret);
                caller.output.recv().await.unwrap()
            };
            let list =
                || call::Request::List { alloc: site.web.parse().unwrap(), path: "/".into() };
            for secret in [None, Some(UNKNOWN), Some(&*qa)] {
                let chain = call::Request::Chain { alloc: site.web.parse().unwrap() };
                for call in [list(), chain, call::Request::Audit, call::Request::Startup] {
                    let answer = ask(call, secret).await;
                    let is_refused =
                        matches!(&answer, Output::Failed(it) if it.kind == FailureKind::Forbidden);
                    assert!(is_refused, "{answer:?}");
                }
            }
            assert!(matches!(ask(list(), Some(ROOT)).await, Output::Listing(_)));
            let Output::Explanation(why) = ask(call::Request::Why, Some(&qa)).await else {
                panic!("expected an explanation")
            };
            assert_eq!(Vec::from_iter(why.allocs.keys().map(ToString::to_string)), [&*site.test]);
        });
    });
}
