//! The real Nomad's command line does its everyday work against Tentpeg.

use serde_json::Value;
use testkit::isolated;

use crate::harness::*;

const JOB: &str = r#"
variable "greeting" { default = "hello" }
variable "memory" { default = 64 }
variable "kernel" { default = "linux" }

job "web" {
  update {
    max_parallel = 0
  }
  constraint {
    attribute = "${attr.kernel.name}"
    value     = var.kernel
  }
  group "group" {
    network {
      port "http" {}
    }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          echo kept > $NOMAD_TASK_DIR/note
          trap 'echo reloaded' HUP
          echo grumble >&2
          echo ${var.greeting}
          while :; do sleep 86400 & wait; done
        SCRIPT
        ]
      }
      kill_signal = "SIGTERM"
      resources {
        memory = var.memory
      }
    }
  }
}
"#;

fn with_nomad(story: fn(&Agent, &CommandLine)) {
    isolated(|| {
        let Some(nomad) = Program::nomad() else { return };
        write_file("web.nomad", JOB);
        let agent = Agent::both().start();
        story(&agent, &CommandLine(agent.client(&nomad)));
    });
}

fn run_web(agent: &Agent, nomad: &CommandLine) -> String {
    nomad.says("job run -detach web.nomad", &["Job registration successful"]);
    let alloc = agent.wait_for_alloc("web", "running");
    agent.wait_for_stdout(&alloc, "main", "hello");
    alloc
}

#[test]
fn a_job_is_validated_planned_run_changed_and_stopped() {
    with_nomad(|agent, nomad| {
        nomad.says("job validate web.nomad", &["Job validation successful"]);
        nomad.exits_saying(1, "job validate -var memory=1 web.nomad", &["memory"]);
        let planned = [r#"+ Job: "web""#, "(1 create)", "All tasks successfully allocated"];
        nomad.exits_saying(1, "job plan web.nomad", &planned);
        nomad.says("job run -check-index 0 web.nomad", &["created", r#"status "complete""#]);
        let first = agent.wait_for_alloc("web", "running");
        nomad.exits_saying(1, "job run -check-index 0 web.nomad", &["job already exists"]);
        nomad.says("job plan web.nomad", &["Job Modify Index"]);

        nomad.says("job status", &["web service 50 running"]);
        nomad.says("job status web", &["Status = running", "group 0 0 1 0 0 0 0", &first[..8]]);
        nomad.says("status web", &["ID = web"]);
        nomad.says("job allocs web", &[&first[..8]]);
        nomad.says("job deployments web", &["No deployments found"]);
        let inspected: Value = serde_json::from_str(&nomad.exits(0, "job inspect web")).unwrap();
        assert_eq!(inspected["Job"]["TaskGroups"][0]["Tasks"][0]["KillSignal"], "SIGTERM");
        write_file("web.json", &inspected.to_string());
        nomad.says("job plan -json web.json", &["Job Modify Index"]);
        nomad.says("job inspect -hcl web", &[r#"variable "greeting""#]);

        let change = r#"MemoryMB: "64" => "80""#;
        nomad.exits_saying(1, "job plan -var memory=80 web.nomad", &[change, "create/destroy"]);
        nomad.says("job run -var memory=80 web.nomad", &[r#"status "complete""#]);
        assert_eq!(agent.wait_for_alloc("web", "complete"), first);
        agent.wait_for_alloc("web", "running");
        nomad.says("job history -p web", &["Version = 1", change, "Version = 0"]);
        nomad.says("job eval web", &[r#"status "complete""#]);

        nomad.says("job stop web", &[r#"status "complete""#]);
        agent.wait_for_allocs("web", "complete", 2);
        nomad.says("job status web", &["Status = dead (stopped)"]);
        nomad.says("job start web", &[r#"status "complete""#]);
        agent.wait_for_alloc("web", "running");
        nomad.says("job stop -detach web", &[]);
        agent.wait_for_allocs("web", "complete", 3);
        nomad.says("system reconcile summaries", &[]);
        nomad.says("system gc", &[]);
        nomad.says("job status", &["No running jobs"]);
    });
}

#[test]
fn an_allocation_is_looked_into() {
    with_nomad(|agent, nomad| {
        let id = run_web(agent, nomad);
        let id = &id[..8];
        let status = ["Client Status = running", "*http yes 127.0.0.1:", "/64 MiB", "Task started"];
        nomad.says(&format!("alloc status {id}"), &status);
        nomad.says(&format!("alloc status -verbose -stats {id}"), &["Placement Metrics", "RSS"]);
        nomad.says(&format!("status {id}"), &["Name = web.group[0]"]);
        assert_eq!(nomad.exits(0, &format!("alloc logs {id}")), "hello\n");
        assert_eq!(nomad.exits(0, "alloc logs -stderr -tail -n 1 -job web"), "grumble\n");
        nomad.says(&format!("alloc fs {id}"), &["alloc/", "main/"]);
        nomad.says(&format!("alloc fs -stat {id} main/local/note"), &["5 B", "note"]);
        assert_eq!(nomad.exits(0, &format!("alloc fs {id} main/local/note")), "kept\n");
        assert_eq!(nomad.exits(0, &format!("alloc fs -tail -c 3 {id} main/local/note")), "pt\n");
        nomad.exits_saying(1, &format!("alloc fs {id} main/secrets"), &["403"]);

        let tail = nomad.0.start(&["alloc", "fs", "-f", id, "main/local/note"]);
        tail.wait_for_output("kept\n");
        let append = "echo more >> $NOMAD_TASK_DIR/note";
        nomad.0.run(&["alloc", "exec", id, "sh", "-c", append]).succeeds();
        tail.wait_for_output("kept\nmore\n");

        let script = "cat; echo $NOMAD_TASK_NAME >&2; exit 7";
        let exec = nomad.0.clone().stdin("piped\n").run(&["alloc", "exec", id, "sh", "-c", script]);
        let exec = exec.exits_with(7);
        assert_eq!((exec.stdout.as_str(), exec.stderr.as_str()), ("piped\n", "main\n"));
    });
}

#[test]
fn an_allocation_is_followed_signalled_restarted_and_stopped() {
    with_nomad(|agent, nomad| {
        let alloc = run_web(agent, nomad);
        let id = &alloc[..8];
        let mut follower = nomad.0.start(&["alloc", "logs", "-f", "-stdout", id]);
        follower.wait_for_output("hello\n");
        nomad.says(&format!("alloc signal -s HUP {id}"), &[]);
        follower.wait_for_output("hello\nreloaded\n");
        nomad.exits_saying(1, &format!("alloc signal -s NOPE {id}"), &["is not a signal"]);
        nomad.says(&format!("alloc restart {id}"), &[]);
        follower.wait_for_output("hello\nreloaded\nhello\n");
        nomad.says("job restart -yes -on-error=fail web", &["Job restarted successfully"]);
        follower.wait_for_output("hello\nreloaded\nhello\nhello\n");

        nomad.says(&format!("alloc stop {id}"), &[r#"status "complete""#]);
        assert_eq!(agent.wait_for_alloc("web", "complete"), alloc);
        assert_ne!(agent.wait_for_alloc("web", "running"), alloc);
        follower.wait().succeeds();
    });
}

#[test]
fn a_placement_failure_is_explained() {
    with_nomad(|agent, nomad| {
        let exhausted = r#"Dimension "memory" exhausted on 1 nodes"#;
        nomad.exits_saying(1, "job plan -var memory=200000 web.nomad", &[exhausted]);
        nomad.exits_saying(2, "job run -var memory=200000 web.nomad", &[exhausted, "waiting"]);
        nomad.says("job status web", &["Status = pending", "Placement Failure", exhausted]);

        let eval = agent.get("job/web/evaluations")[0]["ID"].as_str().unwrap().to_owned();
        nomad.says(&format!("eval status {}", &eval[..8]), &["job-register", exhausted]);
        nomad.says("eval list -status blocked", &["queued-allocs web"]);
        nomad.says("eval list -per-page 1", &["-page-token"]);
        let filtered = r#"Constraint "${attr.kernel.name} = plan9": 1 nodes excluded"#;
        nomad.exits_saying(2, "job run -var kernel=plan9 web.nomad", &[filtered]);
    });
}

#[test]
fn nodes_and_servers_are_shown() {
    with_nomad(|agent, nomad| {
        let alloc = run_web(agent, nomad);
        let node = agent.get("nodes")[0]["ID"].as_str().unwrap()[..8].to_owned();
        nomad.says("node status", &[&node, "agent-4646", "eligible ready"]);
        nomad.says("node status -allocs -os", &["Running Allocs"]);
        let parts =
            ["Driver Status = ", "raw_exec Node Events", "Host Resource Utilization", &alloc[..8]];
        nomad.says(&format!("node status {node}"), &parts);
        nomad.says("node status -self -verbose -stats", &["kernel.name = linux", "Memory Stats"]);
        nomad.says("server members", &["agent-4646.global 127.0.0.1 4647 alive true"]);
        nomad.says("agent-info", &["leader = true"]);
    });
}

#[test]
fn namespaces_and_node_pools_are_made_used_and_deleted() {
    with_nomad(|_, nomad| {
        nomad.says("namespace apply -description Ours team", &["Successfully applied"]);
        nomad.says("namespace list", &["default", "team Ours"]);
        nomad.says("namespace status team", &["Description = Ours"]);
        nomad.says("job run -namespace team -detach web.nomad", &[]);
        nomad.says("job status", &["No running jobs"]);
        nomad.says("job status -namespace *", &["web team"]);
        nomad.exits_saying(1, "namespace delete team", &["in use"]);
        nomad.says("node pool jobs -namespace team default", &["web"]);
        nomad.says("job stop -namespace team -purge web", &[]);
        nomad.says("namespace apply spare", &[]);
        nomad.says("namespace delete spare", &["Successfully deleted"]);

        write_file("pool.hcl", r#"node_pool "fast" { description = "Quick" }"#);
        nomad.says("node pool apply pool.hcl", &["Successfully applied"]);
        nomad.says("node pool list", &["all", "default", "fast Quick"]);
        nomad.says("node pool info fast", &["Description = Quick"]);
        nomad.says("node pool nodes all", &["agent-4646"]);
        nomad.says("node pool nodes fast", &["No nodes"]);
        nomad.says("node pool delete fast", &["Successfully deleted"]);
    });
}

#[test]
fn an_agent_without_a_server_serves_it_as_well() {
    isolated(|| {
        let Some(nomad) = Program::nomad() else { return };
        write_file("web.nomad", JOB);
        let region = r#"region = "north""#;
        let server = Agent::server().config(region).start();
        let client = Agent::client_of(&server).config(region).start();
        let nomad = CommandLine(client.client(&nomad));
        let alloc = run_web(&client, &nomad);
        assert_eq!(nomad.exits(0, &format!("alloc logs {alloc}")), "hello\n");
        assert_eq!(nomad.exits(0, &format!("alloc exec {alloc} echo hi")), "hi\n");
        nomad.says("server members", &["agent-4646.north 127.0.0.1 4647 alive true"]);
        nomad.says("node status -self", &["Name = agent-5646"]);
        nomad.exits_saying(1, "job status -region south", &[r#"not "south""#]);
    });
}
