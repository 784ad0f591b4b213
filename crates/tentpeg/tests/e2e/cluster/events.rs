//! `/v1/event/stream`, as a client reads it.

use std::io::{BufRead, BufReader, Lines};

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};
use testkit::{Etcd, isolated, marker};

use super::acl::{self, QA_WRITER, ROOT, Site};
use super::servers;
use crate::harness::*;

struct Stream(Lines<BufReader<Response>>);

impl Stream {
    fn request(agent: &Agent, query: &str, token: &str) -> Response {
        let request = agent.request(Method::GET, &format!("event/stream?{query}"));
        request.header("X-Nomad-Token", token).send().unwrap()
    }

    #[track_caller]
    fn open(agent: &Agent, query: &str, token: &str) -> Self {
        let response = Self::request(agent, query, token).error_for_status().unwrap();
        let mut lines = BufReader::new(response).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "{}", "Nomad begins with a heartbeat");
        Self(lines)
    }

    /// `None` once the stream has ended, in whatever way.
    fn next(&mut self) -> Option<Vec<Value>> {
        let mut line: Value = serde_json::from_str(&self.0.next()?.ok()?).unwrap();
        Some(
            serde_json::from_value::<Option<_>>(line["Events"].take()).unwrap().unwrap_or_default(),
        )
    }

    /// All events to the end of the line that has one of this type and key.
    #[track_caller]
    fn through(&mut self, kind: &str, key: &str) -> Vec<Value> {
        let deadline = std::time::Instant::now() + testkit::PATIENCE;
        let mut events = Vec::new();
        while !events.iter().any(|it: &Value| it["Type"] == kind && it["Key"] == key) {
            assert!(std::time::Instant::now() < deadline, "no {kind} of {key} in {events:#?}");
            events.extend(self.next().expect("the stream goes on"));
        }
        events
    }

    fn wait_for_end(mut self) -> Vec<Value> {
        let deadline = std::time::Instant::now() + testkit::PATIENCE;
        let lines = std::iter::from_fn(|| self.next());
        lines.inspect(|_| assert!(std::time::Instant::now() < deadline)).flatten().collect()
    }
}

fn keys(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["Key"].as_str().unwrap()).collect()
}

#[track_caller]
fn of_topic<'a>(events: &'a [Value], topic: &str) -> &'a Value {
    events.iter().rfind(|event| event["Topic"] == topic).expect(topic)
}

/// The shapes, keys and parameters are those that Nomad 1.11.3 showed.
#[test]
fn a_jobs_life_is_told_in_nomads_shapes() {
    isolated(|| {
        let (server, node) = Agent::apart();
        let mut all = Stream::open(&node, "", "");
        let mut of_service = Stream::open(&server, "topic=Service:front&topic=Nonsense", "");
        for query in ["topic=a:b:c", "index=x"] {
            assert_eq!(Stream::request(&server, query, "").status(), 400, "{query}");
        }
        let group = json!({
            "Update": { "MaxParallel": 1, "MinHealthyTime": SECOND / 100 },
            "Services": [{ "Name": "front", "Provider": "nomad" }, { "Name": "back", "Provider": "nomad" }],
        });
        server.submit(&Job::service("web", Task::sleeper(&marker())).with_group(group));
        let alloc = server.wait_for_alloc("web", "running");
        let deployment = server.get("job/web/deployment")["ID"].take();

        let events = all.through("DeploymentStatusUpdate", deployment.as_str().unwrap());
        assert_eq!(events[0]["Topic"], "Node", "with no index, the backlog comes first");
        assert!(events.is_sorted_by_key(|event| event["Index"].as_u64()));
        assert!(events.iter().any(|it| it["Type"] == "JobRegistered" && it["Key"] == "web"));
        let event = of_topic(&events, "Allocation");
        assert_eq!((&event["Key"], &event["Namespace"]), (&json!(alloc), &json!("default")));
        assert_eq!(event["FilterKeys"], json!(["web", deployment]));
        assert_eq!(event["Payload"]["Allocation"]["ClientStatus"], "running");
        assert_eq!(event["Payload"]["Allocation"].get("Job"), None);
        assert_eq!(of_topic(&events, "Evaluation")["FilterKeys"][0], "web");
        let event = of_topic(&events, "Deployment");
        assert_eq!(event["Payload"]["Deployment"]["Status"], "successful");

        let service = server.get("service/front")[0]["ID"].take();
        let mut from_now = Stream::open(&server, "topic=Job&index=999999", "");
        let mut brief = Stream::open(&server, "topic=Job&payloads=false", "");
        server.stop_job("web");
        let events = of_service.through("ServiceDeregistration", service.as_str().unwrap());
        assert_eq!(keys(&events), [&service, &service], "it came, and went, and that is all");
        assert_eq!(events[0]["FilterKeys"], json!(["web", "front"]));
        assert_eq!(events[0]["Payload"]["Service"]["AllocID"], alloc);
        assert_eq!(from_now.through("JobDeregistered", "web").len(), 1);
        assert_eq!(brief.through("JobDeregistered", "web")[0]["Payload"], Value::Null);
        server.delete("job/web?purge=true");
        assert_eq!(from_now.through("JobDeregistered", "web")[0]["Payload"]["Deleted"], true);

        let id = node.node_id();
        let mut of_node = Stream::open(&server, &format!("topic=Node:{id}&namespace=other"), "");
        server.put(&format!("node/{id}/eligibility"), &json!({ "Eligibility": "ineligible" }));
        of_node.through("NodeEligibility", &id);
    });
}

#[test]
fn a_token_hears_only_of_what_it_may_read_and_only_while_it_may() {
    isolated(|| {
        let site = Site::start("");
        let (server, root, qa) = (&site.server, site.root(), site.token("qa", QA_WRITER));
        for query in ["namespace=qa", "topic=Job", "topic=Node", "topic=ACLToken&namespace=qa"] {
            assert_eq!(Stream::request(server, query, &qa).status(), 403, "{query}");
        }
        let mut stream = Stream::open(server, "topic=Job&topic=Allocation&namespace=*", &qa);
        root.put("jobs", json!({ "Job": acl::job("hidden", "default").0 }));
        root.put("jobs", json!({ "Job": acl::job("shown", "qa").0 }));
        let events = stream.through("JobRegistered", "shown");
        assert!(events.iter().all(|event| event["Namespace"] == "qa"), "{events:#?}");

        root.put("acl/policy/qa", json!({ "Name": "qa", "Rules": r#"node { policy = "read" }"# }));
        root.put("jobs", json!({ "Job": acl::job("too-late", "qa").0 }));
        assert!(!keys(&stream.wait_for_end()).contains(&"too-late"));

        let events = Stream::open(server, "namespace=*", ROOT).through("JobRegistered", "too-late");
        assert_eq!(of_topic(&events, "ACLToken")["Payload"]["ACLToken"]["Policies"], json!(["qa"]));
        let text = json!(events).to_string();
        assert!(!text.contains(&qa) && !text.contains(ROOT));
    });
}

#[test]
fn a_reader_goes_on_at_the_next_leader_with_no_gap_and_no_repeat() {
    isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let mut agents = servers::start(&etcd, 2);
        let leader = servers::leader_of(&agents);
        let put_pool = |agent: &Agent, name| agent.put("node/pools", &json!({ "Name": name }));
        let mut stream = Stream::open(&agents[1 - leader], "topic=NodePool", "");
        put_pool(&agents[leader], "read");
        let last = stream.through("NodePoolUpserted", "read").pop().unwrap();
        put_pool(&agents[leader], "missed");
        agents[leader].terminate();
        stream.wait_for_end();

        let heir = &agents[servers::leader_of(&agents)];
        put_pool(heir, "later");
        let query = format!("topic=NodePool&index={}", last["Index"].as_u64().unwrap() + 1);
        let events = Stream::open(heir, &query, "").through("NodePoolUpserted", "later");
        assert_eq!(keys(&events), ["missed", "later"]);
    });
}
