//! The main story: a job is handed over, runs, prints, and is stopped.

use testkit::{isolated, marker, pids_with, wait_for};

use crate::harness::*;

const HELLO: &str = r#"
job "hello" {
  group "group" {
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo hello from ${NOMAD_JOB_NAME}; exec sleep 86400"]
      }
    }
  }
}
"#;

#[test]
fn a_job_runs_prints_and_stops_and_leaves_no_process() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let cli = agent.client(&Program::tentpeg());
        cli.clone().stdin(HELLO).run(&["job", "run", "-detach", "-"]).succeeds();
        let alloc = agent.wait_for_alloc("hello", "running");
        agent.wait_for_stdout(&alloc, "main", "\n");
        assert_eq!(cli.run(&["alloc", "logs", &alloc[..8]]).succeeds(), "hello from hello\n");

        cli.run(&["job", "stop", "-detach", "hello"]).succeeds();
        assert_eq!(agent.wait_for_alloc("hello", "complete"), alloc);
        wait_until_no_task_is_left();
        agent.terminate();
        testkit::wait_until("the spawner has gone too", || testkit::processes().is_empty());
    });
}

#[test]
fn killing_the_agent_disturbs_no_task() {
    isolated(|| {
        let (mut agent, marker) = (Agent::both().start(), marker());
        agent.submit(&Job::service("db", Task::sleeper(&marker)).count(2));
        let allocs = agent.wait_for_allocs("db", "running", 2);
        let pids = wait_for("both run", || Some(pids_with(&marker)).filter(|pids| pids.len() == 2));

        agent.kill();
        assert_eq!(pids_with(&marker), pids);
        agent.restart();

        // New work that runs shows that the node is back and has heard from the server.
        agent.submit(&Job::batch("later", Task::shell("true")));
        agent.wait_for_alloc("later", "complete");
        assert_eq!(agent.wait_for_allocs("db", "running", 2), allocs);
        assert_eq!(pids_with(&marker), pids);

        agent.stop_job("db");
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_task_that_fails_keeps_its_exit_code_and_takes_its_group_with_it() {
    isolated(|| {
        let agent = Agent::both().start();
        let job = Job::batch("doomed", Task::shell("exit 7"));
        agent.submit(&job.task(Task::sleeper(&marker()).named("other")).no_retries());
        let alloc = agent.wait_for_alloc("doomed", "failed");

        let task = agent.wait_for_task(&alloc, "main", |task| task["State"] == "dead");
        let events = task["Events"].as_array().unwrap();
        assert!(events.iter().any(|event| event["ExitCode"] == 7), "{task:#}");
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_server_places_work_on_a_separate_node_and_serves_its_files() {
    isolated(|| {
        let server = Agent::server().start();
        let _other = Agent::client_of(&server).start();
        let node = Agent::client_of(&server).port(6646).env("GREETING", "hello");
        let node = node.config(r#"client { node_class = "big" }"#).start();

        let job = Job::batch("greet", Task::shell("echo $GREETING > local/greeting"));
        server.submit(&job.constrained("${node.class}", "big"));
        let alloc = server.wait_for_alloc("greet", "complete");

        assert_eq!(server.get(&format!("allocation/{alloc}"))["NodeName"], "agent-6646");
        assert!(node.data_dir.join("alloc").join(&alloc).is_dir());
        let path = "main/local/greeting";
        assert_eq!(server.get_text(&format!("client/fs/cat/{alloc}?path={path}")), "hello\n");
        assert_eq!(server.cli(&["alloc", "fs", &alloc, path]).succeeds(), "hello\n");
    });
}
