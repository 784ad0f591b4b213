//! Input past each limit of the API and the command line is refused, by a binary under a cap.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{Cap, PATIENCE, isolated, marker, wait_for_ok};

use crate::harness::*;

fn capped(body: impl FnOnce()) {
    isolated(|| Cap { memory_mib: 256, cpu_seconds: 60 }.run(body));
}

fn letters(count: usize) -> String {
    "a".repeat(count)
}

fn many(count: usize, item: Value) -> Value {
    vec![item; count].into()
}

fn named(count: usize, field: &str) -> Value {
    (0..count).map(|number| json!({ field: format!("n{number}") })).collect()
}

fn keyed(count: usize, item: Value) -> Value {
    (0..count).map(|number| (number.to_string(), item.clone())).collect()
}

#[test]
fn a_job_past_each_limit_is_refused() {
    let task = || Task::command("true", &[]);
    let job = |fields| Job::service("j", task()).with(fields);
    let group = |fields| job(json!({})).with_group(fields);
    let with_task = |fields| Job::service("j", task().with(fields));
    let rules = |count, pattern: &str| {
        let rule = json!({ "LTarget": "${meta.a}", "Operand": "regexp", "RTarget": pattern });
        job(json!({ "Constraints": many(count, rule) }))
    };
    let blank = |count| many(count, json!({}));
    capped(|| {
        let cron = json!({ "SpecType": "cron", "Spec": letters(513) });
        let reschedule = json!({
            "Attempts": 1001, "Unlimited": false, "DelayFunction": "constant",
            "Delay": 5_000_000_000_u64, "Interval": 86_400_000_000_000_u64,
        });
        let crons = json!({ "SpecType": "cron", "Specs": many(65, json!("@daily")) });
        let tagged = json!([{ "Name": "s", "Tags": many(20_000, json!("a")) }]);
        let flags = json!({ "MountFlags": [letters(4000)] });
        let claim = json!({
            "Type": "csi", "Source": "v", "MountOptions": flags,
            "AccessMode": "single-node-writer", "AttachmentMode": "file-system",
        });
        let container = |key: &str, item| {
            let config = json!({ "image": "a", key: many(20_000, item) });
            with_task(json!({ "Driver": "docker", "Config": config }))
        };
        let agent = Agent::server().start();
        for (job, words) in [
            (job(json!({ "TaskGroups": blank(257) })), "257 groups"),
            (group(json!({ "Tasks": blank(65) })), "65 tasks in one group"),
            (group(json!({ "Networks": [{ "DynamicPorts": named(401, "Label") }] })), "401 ports"),
            (group(json!({ "Volumes": keyed(33, json!({})) })), "33 volumes"),
            (group(json!({ "Volumes": keyed(32, claim) })), "the limit is 131072"),
            (group(json!({ "Services": blank(65) })), "65 services"),
            (group(json!({ "Services": tagged })), "the limit is 49152"),
            (group(json!({ "Services": [{ "Checks": blank(129) }] })), "129 checks"),
            (group(json!({ "Count": 1_000_001 })), "at most 1000000"),
            (group(json!({ "Count": 50_001 })), "job_max_count is 50000"),
            (group(json!({ "Name": letters(256) })), "longer than 255 bytes"),
            (group(json!({ "ReschedulePolicy": reschedule })), "must be at most 1000;"),
            (with_task(json!({ "VolumeMounts": blank(65) })), "65 volume mounts"),
            (container("volumes", json!("a:/a")), "20000 volumes, mounts and devices"),
            (container("devices", json!("/dev/null")), "20000 volumes, mounts and devices"),
            (with_task(json!({ "Artifacts": blank(65) })), "65 artifacts"),
            (with_task(json!({ "Identities": named(33, "Name") })), "more than 32 identity"),
            (with_task(json!({ "Name": letters(151) })), "longer than 150 bytes"),
            (job(json!({ "ID": letters(256) })), "longer than 255 bytes"),
            (job(json!({ "Type": "batch", "Periodic": cron })), "longer than 512 bytes"),
            (job(json!({ "Type": "batch", "Periodic": crons })), "at most 64 expressions"),
            (job(json!({ "Meta": { "a": letters(1_024_000) } })), "the limit is 1024000"),
            (job(json!({ "Constraints": blank(1025) })), "1025 constraints"),
            (job(json!({ "Constraints": blank(1000) })), "and 900 more"),
            (rules(65, "a"), "65 regexp rules"),
            (rules(1, &letters(1025)), "longer than 1024 bytes"),
            (rules(1, "((a{99}){99}){99}"), "size limit"),
            (rules(64, r"(?i)\pN\pN\pN\pN"), "the patterns before it ignore case"),
        ] {
            let request = agent.request(Method::PUT, "jobs").json(&json!({ "Job": job.0 }));
            assert_refused(request, 400, words);
        }
    });
}

#[test]
fn any_other_request_or_file_past_a_limit_is_refused() {
    let volume = |field: &str, value| {
        let mut volume = json!({ "ID": "v", "Name": "v", "PluginID": "p" });
        volume[field] = value;
        json!({ "Volumes": [volume] }).to_string()
    };
    let variable = |bytes| json!({ "Items": { "a": letters(bytes) } }).to_string();
    let hcl = |text: String| json!({ "JobHCL": text }).to_string();
    capped(|| {
        let agent = Agent::server().start();
        let (create, long_path) = ("volume/csi/v/create", format!("var/{}", letters(129)));
        let long_id = format!("volume/csi/{}/create", letters(256));
        agent.submit(&Job::batch("p", Task::shell("true")).with(json!({ "ParameterizedJob": {} })));
        let groups = format!(r#"{{"TaskGroups": [{}{{}}]}}"#, "{},".repeat(600_000));
        let topologies = json!({ "Required": many(33, json!({ "Segments": { "a": "b" } })) });
        let host_volume = json!({ "Volume": { "Name": "v", "Constraints": many(65, json!({})) } });
        let profiles = (0..65).map(|number| format!("profile p{number} {{}}\n")).collect();
        let laden = format!("plugin_id = \"p\"\nparameters {{ a = \"{}\" }}", letters(4090));
        let laden = (0..64).map(|number| format!("profile p{number} {{\n{laden}\n}}\n")).collect();
        let long_token = format!("job/p/dispatch?idempotency_token={}", letters(1025));
        let long_tag = format!("job/p/versions/{}/tag", letters(129));
        let long_text = |field: &str, bytes| json!({ field: letters(bytes) }).to_string();
        let note = json!({ "Target": { "Group": "group" }, "Message": letters(16 << 10) });
        for (path, body, words) in [
            ("jobs", format!(r#"{{"Job": {groups}}}"#), "limit of 100000"),
            ("jobs", "[".repeat(200), "recursion limit"),
            ("jobs/parse", hcl(groups), "limit of 100000"),
            ("jobs/parse", hcl(" ".repeat((2 << 20) + 1)), "limit of 2 MiB"),
            ("var/a", variable(64 << 10), "the limit is 65536"),
            (&long_path, variable(1), "1 to 128 letters"),
            ("job/p/dispatch/payload", letters((16 << 10) + 1), "the limit is 16384"),
            ("job/p/dispatch", long_text("Payload", 1 << 20), "the limit is 16384"),
            ("job/p/dispatch", long_text("IdPrefixTemplate", 129), "at most 128 bytes"),
            (&long_token, "{}".to_owned(), "longer than 1024 bytes"),
            (&long_tag, "{}".to_owned(), "the limit is 128"),
            ("job/p/versions/t/tag", long_text("Description", 2049), "the limit is 2048"),
            ("job/p/scale", note.to_string(), "the limit is 16384"),
            (&long_id, volume("ID", letters(256).into()), "id is longer than 255 bytes"),
            (create, volume("Name", letters(129).into()), "longer than 128 bytes"),
            (create, volume("SnapshotID", letters(1025).into()), "longer than 1024 bytes"),
            (create, volume("Parameters", json!({ "a": letters(4096) })), "longer than 4096 bytes"),
            (create, volume("RequestedTopologies", topologies), "33 topologies"),
            (create, json!({ "Volumes": many(33, json!({})) }).to_string(), "1 to 32, not 33"),
            ("volume/host/create", host_volume.to_string(), "65 constraints"),
            ("storage/profiles", profiles, "at most 64 profiles"),
            ("storage/profiles", laden, "the limit is 262144"),
        ] {
            assert_refused(agent.request(Method::PUT, path).body(body), 400, words);
        }
        for (filter, words) in [
            (letters(4097), "longer than 4096 bytes"),
            ("(".repeat(4096), "nested more than 32"),
            (["ID matches a"; 17].join(" or "), "more than 16 times"),
            ([r"ID matches `(?i)\pN\pN\pN\pN`"; 16].join(" or "), "the patterns before it"),
        ] {
            let request = agent.request(Method::GET, "jobs").query(&[("filter", filter)]);
            assert_refused(request, 400, words);
        }
        let wordy = json!({ "Meta": { "a": letters(200_000) }, "ParameterizedJob": {} });
        agent.submit(&Job::batch("wordy", Task::shell("true")).with(wordy));
        let costly = [("filter", "Meta.a matches `b{2000}`")];
        assert_refused(agent.request(Method::GET, "jobs").query(&costly), 400, "500000000 steps");
        let topics = vec![("topic", "Job"); 257];
        assert_refused(
            agent.request(Method::GET, "event/stream").query(&topics),
            400,
            "at most 256",
        );

        // A snapshot is refused by its stated length, so none of it need be sent.
        let mut connection = TcpStream::connect(("127.0.0.1", agent.port)).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = "PUT /v1/operator/snapshot HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n";
        write!(connection, "{head}Content-Length: {}\r\n\r\n", (2_u64 << 30) + 1).unwrap();
        let mut answer = String::new();
        connection.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 413") && answer.ends_with("2048 MiB"), "{answer}");

        // A file with no end.
        for command in ["job run", "volume create", "storage profile apply", "config validate"] {
            let words = Vec::from_iter(command.split(' ').chain(["/dev/zero"]));
            let outcome = agent.cli(&words).exits_with(1);
            let said = outcome.stdout + &outcome.stderr;
            assert!(said.contains("limit of 2 MiB"), "{command}: {said}");
        }
    });
}

#[test]
fn a_huge_or_endless_certificate_or_snapshot_is_refused() {
    capped(|| {
        let huge = write_file("huge.snap", "tentpeg snapshot");
        File::options().write(true).open(&huge).unwrap().set_len((2 << 30) + 1).unwrap();
        for (file, words) in
            [("/dev/zero", "not a snapshot"), (huge.to_str().unwrap(), "limit of 2048 MiB")]
        {
            let inspect = ["operator", "snapshot", "inspect", file];
            assert_has(&Program::tentpeg().run(&inspect).exits_with(1).stderr, words);
        }
        let tls = r#"tls { http = true, cert_file = "/dev/zero", key_file = "/dev/zero" }"#;
        let refusal = Agent::server().config(tls).spawn().process.wait();
        assert_has(&refusal.exits_with(1).stderr, "limit of 1 MiB");
    });
}

#[test]
fn an_exec_message_is_refused_by_its_stated_length() {
    capped(|| {
        let agent = Agent::both().start();
        agent.submit(&Job::service("j", Task::sleeper(&marker())));
        let alloc = agent.wait_for_alloc("j", "running");
        let query = [("task", "main"), ("command", r#"["cat"]"#)];
        let mut socket = exec::connect(&agent, &alloc, &query, &agent.address()).unwrap();
        // The head of a text frame: its kind, a length of 1 TiB, and its mask.
        let head = [&[0x81_u8, 0xff][..], &(1_u64 << 40).to_be_bytes(), &[0; 4]].concat();
        socket.get_mut().write_all(&head).unwrap();
        assert_has(&text(exec::converse(socket, &[]).last().unwrap()), "> 1048576");
    });
}

#[test]
fn an_acl_name_or_list_past_its_limit_is_refused() {
    let rules = r#"node { policy = "read" }"#;
    let policy =
        |name: &str, about: &str| json!({ "Name": name, "Description": about, "Rules": rules });
    let role = |name: &str, about: &str, policies: usize| json!({ "Name": name, "Description": about, "Policies": named(policies, "Name") });
    let token = |field: &str, value: Value| {
        let mut token = json!({ "Type": "client", "Policies": ["p"] });
        token[field] = value;
        token
    };
    capped(|| {
        let agent = Agent::server().config("acl { enabled = true }").spawn();
        wait_for_ok("the server answers", || agent.try_get("status/leader"));
        let root = agent.put("acl/bootstrap", &json!({}));
        let secret = root["SecretID"].as_str().unwrap();
        let (name, text) = (letters(129), letters(257));
        let long_path = format!("acl/policy/{name}");
        // As stored, each `write` is spelled out as its capabilities.
        let terse = json!({ "namespace": keyed(2200, json!({ "policy": "write" })) }).to_string();
        for (path, body, words) in [
            (long_path.as_str(), policy(&name, ""), "1 to 128 letters"),
            ("acl/policy/p", policy("p", &text), "the limit is 256"),
            ("acl/policy/p", json!({ "Name": "p", "Rules": terse }), "the limit is 524288"),
            ("acl/role", role(&name, "", 1), "1 to 128 letters"),
            ("acl/role", role("r", &text, 1), "the limit is 256"),
            ("acl/role", role("r", "", 257), "257 policies"),
            ("acl/token", token("Name", json!(text)), "the limit is 256"),
            ("acl/token", token("Policies", many(257, json!("p"))), "257 policies"),
            ("acl/token", token("Roles", named(257, "Name")), "257 roles"),
        ] {
            let request = agent.request(Method::PUT, path).header("X-Nomad-Token", secret);
            assert_refused(request.json(&body), 400, words);
        }
    });
}

#[test]
fn a_drain_with_too_much_metadata_is_refused() {
    capped(|| {
        let server = Agent::server().start();
        let node = Agent::client_of(&server).start();
        let id = node.node_id();
        server.wait_for_node(&id, "ready");
        let body = json!({ "DrainSpec": { "Deadline": 0 }, "Meta": { "a": letters(8 << 10) } });
        let request = server.request(Method::PUT, &format!("node/{id}/drain")).json(&body);
        assert_refused(request, 400, "the limit is 8192");
    });
}
