//! A prestop task flushes into its instance's part of a volume.

use serde_json::json;
use testkit::{isolated, scratch};

use crate::harness::diary::{self, note};
use crate::harness::script::{IDLE, at_gate, open_gate};
use crate::harness::*;

#[test]
fn it_runs_once_beside_the_main_task_and_its_volume_though_the_agent_dies() {
    isolated(|| {
        let volume = scratch().join("volume");
        std::fs::create_dir(&volume).unwrap();
        let mut agent = Agent::both()
            .config(&format!("client {{\n host_volume \"v\" {{ path = {volume:?} }}\n }}"))
            .start();
        let task = |name: &str, lifecycle: &str, script: String| {
            format!(
                r#"task "{name}" {{
                  driver = "raw_exec"
                  {lifecycle}
                  volume_mount {{
                    volume      = "v"
                    destination = "data"
                    subpath     = "shards/${{NOMAD_ALLOC_INDEX}}"
                  }}
                  config {{
                    command = "/bin/sh"
                    args    = ["-c", {script:?}]
                  }}
                }}"#
            )
        };
        let main = task(
            "main",
            "",
            format!(
                "trap '{}; exit' INT; {}; {IDLE}",
                note("signalled after $(cat data/rows)"),
                note("up")
            ),
        );
        let lifecycle = "lifecycle {\n hook = \"prestop\"\n timeout = \"5m\"\n }";
        let flush = task(
            "flush",
            lifecycle,
            format!("{}; {}; echo flushed > data/rows", note("flushing"), at_gate("flush")),
        );
        let volumes = "volume \"v\" {\n type = \"host\"\n source = \"v\"\n }";
        write_file(
            "db.hcl",
            &format!("job \"db\" {{\n group \"g\" {{\n {volumes}\n {main}\n {flush}\n }}\n }}"),
        );
        agent.cli(&["job", "run", "-detach", "db.hcl"]).succeeds();
        let alloc = agent.wait_for_alloc("db", "running");
        diary::wait_for_lines(1);

        agent.stop_job("db");
        diary::wait_for_lines(2);
        agent.kill();
        agent.restart();
        agent.wait_for_why(&alloc, &[r#"running until prestop task "flush" is done"#]);
        open_gate("flush");
        agent.wait_for_alloc("db", "complete");
        assert_eq!(diary::lines(), ["up", "flushing", "signalled after flushed"]);
        assert!(volume.join("shards/0/rows").exists());
    });
}

#[test]
fn a_leader_that_is_a_sidecar_sets_it_off() {
    isolated(|| {
        let agent = Agent::both().start();
        let leader =
            json!({ "Leader": true, "Lifecycle": { "Hook": "prestart", "Sidecar": true } });
        let prestop = json!({ "Lifecycle": { "Hook": "prestop" } });
        let job = Job::service("db", Task::shell(IDLE))
            .task(Task::shell(IDLE).with(leader).named("proxy"))
            .task(Task::shell(&note("flushed")).with(prestop).named("flush"));
        agent.submit(&job);
        agent.wait_for_event(&agent.wait_for_alloc("db", "running"), "main", "Started");
        agent.stop_job("db");
        agent.wait_for_alloc("db", "complete");
        assert_eq!(diary::lines(), ["flushed"]);
    });
}
