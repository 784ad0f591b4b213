//! Input past each limit of the API and the command line is refused, by a binary under a cap.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{Cap, isolated};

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
        let agent = Agent::server().start();
        for (job, words) in [
            (job(json!({ "TaskGroups": blank(257) })), "257 groups"),
            (group(json!({ "Tasks": blank(65) })), "65 tasks in one group"),
            (group(json!({ "Networks": [{ "DynamicPorts": named(401, "Label") }] })), "401 ports"),
            (group(json!({ "Volumes": keyed(33, json!({})) })), "33 volumes"),
            (group(json!({ "Services": blank(65) })), "65 services"),
            (group(json!({ "Services": [{ "Checks": blank(129) }] })), "129 checks"),
            (group(json!({ "Count": 1_000_001 })), "at most 1000000"),
            (group(json!({ "Count": 50_001 })), "job_max_count is 50000"),
            (group(json!({ "Name": letters(256) })), "longer than 255 bytes"),
            (with_task(json!({ "VolumeMounts": blank(65) })), "65 volume mounts"),
            (with_task(json!({ "Artifacts": blank(65) })), "65 artifacts"),
            (with_task(json!({ "Identities": named(33, "Name") })), "more than 32 identity"),
            (with_task(json!({ "Name": letters(151) })), "longer than 150 bytes"),
            (job(json!({ "ID": letters(256) })), "longer than 255 bytes"),
            (job(json!({ "Type": "batch", "Periodic": cron })), "longer than 512 bytes"),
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
        let groups = format!(r#"{{"TaskGroups": [{}{{}}]}}"#, "{},".repeat(600_000));
        let topologies = json!({ "Required": many(33, json!({ "Segments": { "a": "b" } })) });
        let host_volume = json!({ "Volume": { "Name": "v", "Constraints": many(65, json!({})) } });
        let profiles = (0..65).map(|number| format!("profile p{number} {{}}\n")).collect();
        for (path, body, words) in [
            ("jobs", format!(r#"{{"Job": {groups}}}"#), "limit of 100000"),
            ("jobs", "[".repeat(200), "recursion limit"),
            ("jobs/parse", hcl(groups), "limit of 100000"),
            ("jobs/parse", hcl(" ".repeat((2 << 20) + 1)), "limit of 2 MiB"),
            ("var/a", variable(64 << 10), "the limit is 65536"),
            (&long_path, variable(1), "1 to 128 letters"),
            (create, volume("Name", letters(129).into()), "longer than 128 bytes"),
            (create, volume("SnapshotID", letters(1025).into()), "longer than 1024 bytes"),
            (create, volume("Parameters", json!({ "a": letters(4096) })), "longer than 4096 bytes"),
            (create, volume("RequestedTopologies", topologies), "33 topologies"),
            ("volume/host/create", host_volume.to_string(), "65 constraints"),
            ("storage/profiles", profiles, "at most 64 profiles"),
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

        // A file with no end.
        for command in ["job run", "volume create", "storage profile apply", "config validate"] {
            let words = Vec::from_iter(command.split(' ').chain(["/dev/zero"]));
            let outcome = agent.cli(&words).exits_with(1);
            let said = outcome.stdout + &outcome.stderr;
            assert!(said.contains("limit of 2 MiB"), "{command}: {said}");
        }
    });
}
