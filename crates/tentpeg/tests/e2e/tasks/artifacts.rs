//! The files that a task is given before it starts: its artifacts and its payload.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;
use testkit::{isolated, pids_with, scratch, wait_for, wait_until};

use crate::harness::*;

/// A web server whose every answer the test gives.
struct Web(TcpListener);

impl Web {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:8080").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    #[track_caller]
    fn expect(&self, words: &str) -> TcpStream {
        let (stream, _) = wait_for("a request", || self.0.accept().ok());
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        assert!(head.contains(words), "{head}");
        stream
    }

    #[track_caller]
    fn answer(&self, words: &str, status: u16, body: &[u8]) {
        let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n", body.len());
        self.expect(words).write_all(&[head.as_bytes(), body].concat()).unwrap();
    }
}

const JOB: &str = r#"
job "app" {
  update { max_parallel = 0 }
  group "group" {
    restart { delay = "10ms" }
    task "main" {
      driver = "exec"
      artifact {
        source      = "http://me:hunter2@127.0.0.1:8080/${attr.kernel.name}?key=hunter2"
        destination = "local/bin/app"
        mode        = "file"
        headers { X-Task = "${NOMAD_TASK_NAME}-hunter2" }
      }
      artifact {
        source      = "http://127.0.0.1:8080/conf.tgz"
        destination = "${NOMAD_SECRETS_DIR}/conf"
        chown       = true
      }
      config { command = "local/bin/app" }
    }
  }
}"#;

const APP: &str =
    "#!/bin/sh\necho run >> secrets/conf/runs; xargs < secrets/conf/runs; exec sleep 86400";

#[test]
fn each_artifact_is_fetched_once_through_a_failure_a_crash_and_a_restart() {
    isolated(|| {
        let Some(nomad) = Program::nomad() else { return };
        let (web, mut agent) =
            (Web::start(), Agent::both().config(r#"log_level = "debug""#).start());
        write_file("runs", "packed\n");
        Program::new("tar").run(&["czf", "conf.tgz", "runs"]).succeeds();
        write_file("app.hcl", JOB);
        agent.client(&nomad).run(&["job", "run", "-detach", "app.hcl"]).succeeds();

        web.answer("GET /linux?key=hunter2", 503, b"");
        web.answer("x-task: main-hunter2", 200, APP.as_bytes());
        let _unanswered = web.expect("GET /conf.tgz");
        let alloc = agent.wait_for_alloc("app", "pending");
        agent.wait_for_why(
            &alloc,
            &["preparing the artifacts", "Downloading http://127.0.0.1:8080/conf.tgz"],
        );
        let events = agent.wait_for_event(&alloc, "main", "Failed Artifact Download");
        assert!(
            events
                .message("Failed Artifact Download")
                .contains("127.0.0.1:8080/linux: the server answered 503")
        );
        let told = agent.get(&format!("allocation/{alloc}"))["TaskStates"].to_string();
        assert!(!(told + &agent.process.output()).contains("hunter2"));

        assert_eq!(pids_with(node::FETCHER_ARG).len(), 2);
        agent.kill();
        wait_until("the fetcher has gone", || pids_with(node::FETCHER_ARG).is_empty());
        agent.restart();
        web.answer("GET /conf.tgz", 200, &std::fs::read(scratch().join("conf.tgz")).unwrap());
        agent.wait_for_stdout(&alloc, "main", "packed run\n");

        agent.kill();
        agent.restart();
        agent.wait_until_adopted(&alloc);
        agent.cli(&["alloc", "restart", &alloc]).succeeds();
        agent.wait_for_stdout(&alloc, "main", "packed run run\n");
        assert!(web.0.accept().is_err());

        linux::remove_tree(&agent.data_dir.join("alloc").join(&alloc).join("main")).unwrap();
        web.expect("GET /linux");
    });
}

#[test]
fn a_payload_is_written_first_and_a_stop_ends_a_fetch() {
    isolated(|| {
        let (web, agent) = (Web::start(), Agent::both().start());
        let task = Task::shell("cat local/in/rows")
            .with(json!({ "DispatchPayload": { "File": "in/rows" } }));
        agent.submit(
            &Job::batch("load", task)
                .with(json!({ "ParameterizedJob": { "Payload": "required" } })),
        );
        let answer = agent.put("job/load/dispatch", &json!({ "Payload": "aGVsbG8=" }));
        let child = answer["DispatchedJobID"].as_str().unwrap();
        agent.wait_for_stdout(&agent.wait_for_alloc(child, "complete"), "main", "hello");

        let artifacts = json!({ "Artifacts": [{ "GetterSource": "http://127.0.0.1:8080/slow" }] });
        agent.submit(&Job::service("slow", Task::shell("true").with(artifacts)));
        let _unanswered = web.expect("GET /slow");
        agent.stop_job("slow");
        agent.wait_for_alloc("slow", "complete");
        assert!(pids_with(node::FETCHER_ARG).is_empty());
    });
}
