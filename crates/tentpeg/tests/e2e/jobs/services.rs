//! Services and their checks, against a real etcd, which speaks HTTP, gRPC and TLS.

use serde_json::{Value, json};
use testkit::{isolated, marker, pids_with, scratch, wait_for_ok, wait_until};

use crate::harness::*;

fn check(name: &str, kind: &str, fields: Value) -> Value {
    let mut check =
        json!({ "Name": name, "Type": kind, "Interval": SECOND, "Timeout": 30 * SECOND });
    merge(&mut check, fields);
    check
}

fn script(name: &str, text: &str) -> Value {
    check(name, "script", json!({ "Command": "/bin/sh", "Args": ["-c", text] }))
}

#[track_caller]
fn wait_for_instances(agent: &Agent, path: &str, healths: &[&str]) -> Value {
    wait_for_ok(&format!("{path} has instances that are {healths:?}"), || {
        let found = agent.try_get(path)?;
        let is_so = found.as_array().unwrap().iter().map(|it| &it["Health"]).eq(healths);
        if is_so { Ok(found) } else { Err(found.to_string()) }
    })
}

#[track_caller]
fn wait_for_check(agent: &Agent, alloc: &str, name: &str, status: &str, output: &str) {
    wait_for_ok(&format!("check {name} is a {status} that says {output:?}"), || {
        let all = agent.try_get(&format!("allocation/{alloc}/checks"))?;
        let is_so = all.as_object().unwrap().values().any(|it| {
            it["Check"] == name
                && it["Status"] == status
                && it["Output"].as_str().unwrap().contains(output)
        });
        if is_so { Ok(()) } else { Err(format!("{all:#}")) }
    });
}

/// Its service `db` has a check of each kind that passes, and `broken` has some that do not.
fn etcd_job(etcd: &str, hung: &str, tag: &str) -> Job {
    let urls = "http://${NOMAD_ADDR_plain},https://${NOMAD_ADDR_secure}";
    let [cert, key] =
        ["cert", "key"].map(|it| format!("--{it}-file={}", scratch().join(it).display()));
    let args = [&cert, &key, "--listen-client-urls", urls, "--advertise-client-urls", urls];
    let https = |name| json!({ "Path": "/health", "PortLabel": "secure", "Protocol": "https", "TLSServerName": name });
    let good = [
        check("tcp", "tcp", json!({})),
        check("http", "http", json!({ "Path": "/health" })),
        check("https", "http", https("db.test")),
        check("grpc", "grpc", json!({})),
        check(
            "grpcs",
            "grpc",
            json!({ "PortLabel": "secure", "GRPCUseTLS": true, "TLSSkipVerify": true }),
        ),
    ];
    let mut late = script("late", &format!("sleep 86400 {hung} & wait"));
    late["Timeout"] = SECOND.into();
    let bad = [
        check("missing", "http", json!({ "Path": "/missing" })),
        check("misnamed", "http", https("other.test")),
        check("unknown", "grpc", json!({ "GRPCService": "nobody" })),
        script("warns", "echo $NOMAD_TASK_NAME is slow; exit 1"),
        late,
    ];
    let tags = [tag, "in-${node.datacenter}", "${NOMAD_ALLOC_INDEX}"];
    let broken = json!({ "Name": "broken", "PortLabel": "plain", "Checks": bad });
    let task = json!({ "Services": [broken], "Resources": { "MemoryMB": 512 } });
    Job::service("etcd", Task::command(etcd, &args).with(task)).with_group(json!({
        "Networks": [{ "DynamicPorts": [{ "Label": "plain" }, { "Label": "secure" }] }],
        "Services": [{ "Name": "db", "PortLabel": "plain", "Tags": tags, "Checks": good }],
    }))
}

#[test]
fn every_kind_of_check_runs_and_only_what_passes_is_handed_out() {
    isolated(|| {
        let (Some(etcd), Some(nomad)) = (testkit::program("etcd"), Program::nomad()) else {
            return;
        };
        let (etcd, hung) = (etcd.to_str().unwrap(), marker());
        let issued = rcgen::generate_simple_self_signed(["db.test".to_owned()]).unwrap();
        let cert = write_file("cert", &issued.cert.pem());
        write_file("key", &issued.signing_key.serialize_pem());
        let agent = Agent::both().env("SSL_CERT_FILE", cert.to_str().unwrap());
        // Nothing listens there, so a check that went through it would fail.
        let agent = agent.env("http_proxy", "http://127.0.0.1:1").start();
        let answer = agent.submit(&etcd_job(etcd, &hung, "old"));
        assert_eq!(answer["Warnings"].as_str().unwrap().matches("built-in catalog").count(), 1);
        let alloc = agent.wait_for_alloc("etcd", "running");

        let db = wait_for_instances(&agent, "service/db", &["passing"])[0].take();
        assert_eq!(db["Tags"], json!(["old", "in-dc1", "0"]));
        // Nomad's id has this form.
        let id = format!("_nomad-task-{alloc}-group-group-db-plain");
        assert_eq!(db["ID"], id);
        wait_for_check(&agent, &alloc, "missing", "failure", "404");
        wait_for_check(&agent, &alloc, "misnamed", "failure", "certificate");
        wait_for_check(&agent, &alloc, "unknown", "failure", "code 5");
        wait_for_check(&agent, &alloc, "warns", "warning", "main is slow");
        let first_hung = testkit::wait_for("the script runs", || pids_with(&hung).pop());
        wait_for_check(&agent, &alloc, "late", "failure", "timeout");
        host::wait_until_dead(first_hung);
        wait_for_instances(&agent, "service/broken?all=true", &["critical"]);
        agent.wait_for_why(&alloc, &["service \"broken\" gets no traffic"]);

        let count = |path: &str| agent.get(path).as_array().unwrap().len();
        assert_eq!(count("service/broken"), 0);
        assert_eq!(
            [count("job/etcd/services"), count(&format!("allocation/{alloc}/services"))],
            [2; 2]
        );
        assert_eq!([count("service/db?choose=1|k"), count("service/db?filter=Port==1")], [1, 0]);
        // Nomad answers so too.
        assert_eq!([count("service/db?choose=0|k"), count("services?namespace=none")], [0; 2]);
        assert!(agent.try_get("service/db?choose=x").unwrap_err().contains("400"));
        assert!(agent.try_get("job/none/services").unwrap_err().contains("404"));

        let known = agent.index_of("service/db");
        agent.submit(&etcd_job(etcd, &hung, "new"));
        let updated = agent.get(&format!("service/db?index={known}"))[0].take();
        assert_eq!([&updated["Tags"][0], &updated["AllocID"]], ["new", &alloc]);

        let address = format!("127.0.0.1:{}", db["Port"]);
        for cli in
            [CommandLine(agent.client(&nomad)), CommandLine(agent.client(&Program::tentpeg()))]
        {
            cli.says("service list", &["broken [] db [0,in-dc1,new]"]);
            cli.says("service info db", &[&format!("etcd {address} [new,in-dc1,0]")]);
            cli.says(&format!("alloc checks {alloc}"), &["Status of 10", "StatusCode = 404"]);
            cli.says(&format!("alloc status {alloc}"), &["db (group) grpcs healthiness"]);
        }
        CommandLine(agent.client(&nomad))
            .says(&format!("service delete db {id}"), &["Successfully"]);
        assert!(agent.cli(&["service", "delete", "db", &id]).stderr.contains("not found"));
        assert_eq!(count("service/db?all=true"), 0);
    });
}

#[test]
fn a_service_outlasts_its_agent_and_leaves_the_catalog_before_each_stop() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let [well, ran, seen] = ["well", "ran", "seen"].map(|name| scratch().join(name));
        let mut check = script("well", &format!("touch {ran:?}; test -e {well:?} || exit 2"));
        check["CheckRestart"] = json!({ "Limit": 2, "Grace": 0 });
        let tentpeg = BINARY;
        let look =
            format!("{tentpeg} service info -address {} web >> seen; exit 0", server.address());
        let task = Task::probe_that("web", &look, "").killed_by("SIGTERM", 30);
        let task = task.with(json!({
            "Services": [{ "Name": "web", "Tags": ["${SITE}", "${NOMAD_TOKEN}"], "Checks": [check] }],
            "Templates": [{ "DestPath": "secrets/env", "EmbeddedTmpl": "SITE=shop", "Envvars": true }],
            "Identity": { "Env": true },
        }));
        std::fs::write(&well, "").unwrap();
        let web = server.launch(&Job::service("web", task).restarts(1, 0));
        let listed = wait_for_instances(&server, "service/web", &["passing"]);
        assert_eq!(listed[0]["Tags"], json!(["shop", "${NOMAD_TOKEN}"]));

        let known = server.index_of("service/web");
        node.kill();
        node.restart();
        node.wait_until_adopted(&web.alloc);
        wait_for_check(&node, &web.alloc, "well", "success", "");
        std::fs::remove_file(&ran).unwrap();
        wait_until("the new agent runs the check", || ran.exists());
        assert_eq!(server.index_of("service/web"), known);
        web.assert_undisturbed();

        server.cli(&["alloc", "restart", &web.alloc]).succeeds();
        web.journal.wait_for_start(2);
        wait_for_instances(&server, "service/web", &["passing"]);

        std::fs::remove_file(&well).unwrap();
        server.wait_for_message(&web.alloc, "healthcheck: check \"well\" unhealthy");
        server.wait_for_message(&web.alloc, "Exceeded allowed attempts 1");
        assert_eq!(
            std::fs::read_to_string(seen).unwrap(),
            "No service registrations found\n".repeat(3)
        );
    });
}
