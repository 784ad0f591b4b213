//! The HTTP API's conventions: blocking, pages, prefixes, filters, errors and guards.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};
use testkit::isolated;

use crate::harness::*;

const NO_SUCH_ID: &str = "00000000-0000-4000-8000-000000000000";

fn ids(list: &Value) -> Vec<String> {
    column(list, "ID")
}

fn idle(id: &str) -> Job {
    Job::service(id, Task::command("sleep", &["86400"]))
}

fn fetch(agent: &Agent, path: &str) -> Response {
    agent.request(Method::GET, path).send().unwrap()
}

fn index_of(response: &Response) -> u64 {
    response.headers()["x-nomad-index"].to_str().unwrap().parse().unwrap()
}

/// Registers a job that cannot be placed, and waits until nothing more will happen to it.
fn park(agent: &Agent, job: &Job) {
    let namespace = job.0["Namespace"].as_str().unwrap_or("default");
    let eval = agent.submit(job)["EvalID"].as_str().unwrap().to_owned();
    testkit::wait_until("the job is evaluated", || {
        agent.get(&format!("evaluation/{eval}?namespace={namespace}"))["Status"] == "complete"
    });
}

#[test]
fn a_blocking_query_wakes_for_its_own_object_alone() {
    isolated(|| {
        let agent = Agent::server().start();
        let missing = fetch(&agent, "job/watched");
        assert_eq!(missing.status(), 404);
        assert!(index_of(&missing) >= 1);
        park(&agent, &idle("watched"));
        let known = agent.index_of("job/watched");
        assert!(known > index_of(&missing));

        let timed_out = fetch(&agent, &format!("job/watched?index={known}&wait=20ms"));
        assert_eq!((timed_out.status().as_u16(), index_of(&timed_out)), (200, known));

        std::thread::scope(|scope| {
            let watcher = scope.spawn(|| agent.get(&format!("job/watched?index={known}")));
            park(&agent, &idle("unrelated"));
            assert_eq!(agent.index_of("job/watched"), known);
            agent.submit(&idle("watched").count(2));
            assert_eq!(watcher.join().unwrap()["Version"], 1);
        });
    });
}

#[test]
fn a_watcher_behind_a_client_agent_sees_a_job_come_and_go() {
    isolated(|| {
        let server = Agent::server().start();
        let client = Agent::client_of(&server).start();
        let await_status = |wanted: u16| {
            let mut index = 0;
            loop {
                let response = fetch(&client, &format!("job/late?index={index}"));
                if response.status() == wanted {
                    return;
                }
                assert!(index_of(&response) > index, "it returned with nothing changed");
                index = index_of(&response);
            }
        };
        std::thread::scope(|scope| {
            let appears = scope.spawn(|| await_status(200));
            client.submit(&idle("late").count(0));
            appears.join().unwrap();
            let vanishes = scope.spawn(|| await_status(404));
            client.delete("job/late?purge=True");
            vanishes.join().unwrap();
        });
        assert_eq!(client.delete("job/late")["EvalID"], "");
    });
}

fn pages(agent: &Agent, path: &str) -> Vec<Vec<String>> {
    let (mut pages, mut token) = (Vec::new(), Some(String::new()));
    while let Some(next) = token {
        let response = agent.request(Method::GET, path).query(&[("next_token", next)]);
        let response = response.send().unwrap();
        let header = response.headers().get("x-nomad-nexttoken");
        token = header.map(|token| token.to_str().unwrap().to_owned());
        pages.push(ids(&response.json().unwrap()));
    }
    pages
}

#[test]
fn jobs_are_listed_by_page_prefix_namespace_and_filter() {
    isolated(|| {
        let agent = Agent::server().start();
        agent.put("namespace/team", &json!({}));
        for id in ["db", "web/é.1", "web-b"] {
            park(&agent, &idle(id).with(json!({ "Meta": { "tier": id } })));
        }
        park(&agent, &idle("web-c").with(json!({ "Namespace": "team" })));

        assert_eq!(pages(&agent, "jobs?per_page=2"), [&["db", "web-b"][..], &["web/é.1"]]);
        assert_eq!(pages(&agent, "jobs?per_page=2&reverse=true")[0], ["web/é.1", "web-b"]);
        assert_eq!(
            pages(&agent, "jobs?prefix=web-&namespace=*&per_page=1"),
            [["web-b"], ["web-c"]]
        );
        assert_eq!(ids(&agent.get("jobs?namespace=team")), ["web-c"]);
        assert_eq!(ids(&agent.get(r#"jobs?filter=Meta.tier == "db""#)), ["db"]);
        let unfiltered = "jobs?filter=Periodic is not nil";
        assert_eq!(agent.get(unfiltered), json!([]));
        for path in ["job/web/é.1/summary", "job/web%2F%C3%A9.1/summary"] {
            assert_eq!(agent.get(path)["Summary"]["group"]["Queued"], 1);
        }
        assert!(agent.get_text("job/db?pretty").starts_with("{\n"));

        let found = agent.put("search", &json!({ "Prefix": "web", "Context": "all" }));
        assert_eq!(found["Matches"]["jobs"], json!(["web-b", "web/é.1"]));
        assert_eq!(agent.get("evaluations/count?namespace=*&status=blocked")["Count"], 4);
        let blocked = &ids(&agent.get("evaluations?job=db&status=blocked"))[0];
        let related = agent.get(&format!("evaluation/{blocked}?related=true"));
        assert_eq!(related["RelatedEvals"][0]["BlockedEval"], **blocked);
    });
}

#[test]
fn allocations_are_listed_by_page_prefix_and_filter() {
    isolated(|| {
        let agent = Agent::both().start();
        agent.submit(&idle("three").count(3));
        let allocs = agent.wait_for_allocs("three", "running", 3);

        let all = ids(&agent.get("allocations"));
        assert_eq!(pages(&agent, "allocations?per_page=2"), [&all[..2], &all[2..]]);
        let prefix = &allocs[1][..11];
        assert_eq!(ids(&agent.get(&format!("allocations?prefix={prefix}"))), allocs[1..2]);
        assert_eq!(agent.get("allocations?prefix=three"), json!([]));
        assert_eq!(agent.get("allocations?namespace=other"), json!([]));
        let third = agent.get(r#"allocations?filter=Name == "three.group[2]""#);
        assert_eq!(ids(&third), allocs[2..]);
        assert_eq!(third[0]["TaskStates"]["main"]["State"], "running");
        assert!(third[0]["AllocatedResources"].is_null());

        let slim = agent.get("allocations?resources=True&task_states=False");
        assert_eq!(slim[0]["AllocatedResources"]["Tasks"]["main"]["Memory"]["MemoryMB"], 64);
        assert!(slim[0]["TaskStates"]["main"].is_null());
    });
}

#[test]
fn a_bad_job_is_refused_by_field_and_changes_nothing() {
    isolated(|| {
        let agent = Agent::server().start();
        let before = agent.index_of("status/leader");
        let put = |path| agent.request(Method::PUT, path);
        let submit = |path, job: Job| put(path).json(&json!({ "Job": job.0 }));
        let with = |fields| idle("web").with(fields);

        assert_refused(put("jobs").body("{"), 400, "invalid JSON");
        assert_refused(put("jobs").body("[".repeat(100_000)), 400, "invalid JSON");
        assert_refused(put("jobs"), 400, "Job: is required");
        let count = idle("web").with_group(json!({ "Count": "many" }));
        assert_refused(submit("jobs", count), 400, "Job.TaskGroups[0].Count");
        assert_refused(submit("jobs", with(json!({ "Priority": -1 }))), 400, "priority");
        let periodic = with(json!({ "Type": "batch", "Periodic": { "Spec": "@never" } }));
        assert_refused(submit("jobs", periodic), 400, "periodic");
        assert_refused(submit("jobs", with(json!({ "Namespace": "nowhere" }))), 400, "nowhere");
        let torn = submit("jobs?namespace=a", with(json!({ "Namespace": "b" })));
        assert_refused(torn, 400, "\"namespace\"");
        assert_refused(submit("job/other", idle("web")), 400, "Job.ID");
        assert_refused(submit("jobs?region=mars", idle("web")), 400, "\"region\"");
        let stale = json!({ "Job": idle("web").0, "EnforceIndex": true, "JobModifyIndex": 7 });
        assert_refused(put("jobs").json(&stale), 409, "Enforcing job modify index");
        assert_refused(put("namespace/a").json(&json!({ "Quota": "q" })), 400, "Quota");
        assert_refused(put("namespace/a.b"), 400, "a.b");

        let secret = write_file("secret", "hunter2");
        let reader = format!("job \"a\" {{\n  meta {{ a = file({secret:?}) }}\n}}");
        let parse = put("jobs/parse").json(&json!({ "JobHCL": reader }));
        assert_refused(parse, 400, "JobHCL:2:");

        assert_eq!(agent.index_of("status/leader"), before);
        assert_eq!(agent.get("jobs?namespace=*"), json!([]));
    });
}

#[test]
fn a_bad_request_is_refused_by_parameter() {
    isolated(|| {
        let agent = Agent::server().start();
        for (path, status, words) in [
            ("jobs?index=1&wait=5", 400, "\"wait\""),
            ("jobs?index=soon", 400, "\"index\""),
            ("jobs?per_page=-1", 400, "\"per_page\""),
            ("jobs?filter=Name ==", 400, "\"filter\""),
            ("namespaces?filter=Colour == red", 400, "Colour"),
            ("allocations?next_token=x", 400, "\"next_token\""),
            ("allocation/1234abcd", 400, "not an allocation id"),
            ("client/stats", 400, "\"node_id\""),
            (&format!("client/stats?node_id={NO_SUCH_ID}"), 404, "node not found"),
            (&format!("client/fs/logs/{NO_SUCH_ID}?task=a&type=both"), 400, "\"type\""),
            (&format!("client/fs/ls/{NO_SUCH_ID}"), 404, "alloc not found"),
            ("system/gc", 405, "Invalid method"),
            ("volumes/claims", 501, "does not support"),
            ("nothing", 404, "no such route"),
        ] {
            assert_refused(agent.request(Method::GET, path), status, words);
        }
    });
}

#[test]
fn a_body_over_the_limit_is_refused_before_it_is_sent() {
    isolated(|| {
        let agent = Agent::server().start();
        let mut connection = TcpStream::connect(("127.0.0.1", agent.port)).unwrap();
        connection.set_read_timeout(Some(testkit::PATIENCE)).unwrap();
        let head = "PUT /v1/jobs HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n";
        write!(connection, "{head}Content-Length: {}\r\n\r\n", (8 << 20) + 1).unwrap();
        let mut answer = String::new();
        connection.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 413") && answer.ends_with("8 MiB"), "{answer}");
    });
}

#[test]
fn a_web_page_cannot_use_the_api() {
    isolated(|| {
        let server = Agent::server().start();
        let client = Agent::client_of(&server).start();
        for agent in [&server, &client] {
            let submit = || {
                agent.request(Method::POST, "jobs").json(&json!({ "Job": idle("web").count(0).0 }))
            };
            for (header, value) in [
                ("Origin", "http://page.example"),
                ("Origin", "http://127.0.0.1:3000"),
                ("Sec-Fetch-Site", "cross-site"),
                ("Host", "rebound.example:4646"),
            ] {
                assert_refused(submit().header(header, value), 403, header);
            }
            assert_eq!(agent.get("jobs"), json!([]));

            let own = format!("agent-{0}:{0}", agent.port);
            let request = submit().header("Origin", format!("http://{own}")).header("Host", own);
            assert_eq!(request.send().unwrap().status(), 200);
            agent.delete("job/web?purge=true");
        }
    });
}

#[test]
fn neither_tokens_nor_jobs_reach_the_log() {
    isolated(|| {
        let verbose = r#"log_level = "trace""#;
        let server = Agent::server().config(verbose).start();
        let client = Agent::client_of(&server).config(verbose).start();
        let task = Task::shell("exit 0").with(json!({ "Env": { "PASSWORD": "hunter2" } }));
        let job = Job::batch("quiet", task);
        for (job, status) in [(job.clone().with(json!({ "Priority": "hunter2" })), 400), (job, 200)]
        {
            let request = client.request(Method::PUT, "jobs").header("X-Nomad-Token", "hunter2");
            assert_eq!(request.json(&json!({ "Job": job.0 })).send().unwrap().status(), status);
        }
        client.wait_for_alloc("quiet", "complete");
        for log in [server.process.output(), client.process.output()] {
            assert!(!log.is_empty() && !log.contains("hunter2"), "{log}");
        }
    });
}
