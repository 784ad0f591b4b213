//! Our own command line, used as a person or a script uses it.

use std::io::{Read, Write};
use std::process::Command;

use rustix::fs::OFlags;
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use serde_json::{Value, json};
use testkit::{isolated, marker, pids_with, wait_for, wait_for_ok, wait_until};

use crate::harness::*;

const WEB: &str = r#"
variable "memory" { default = 32 }

job "web" {
  group "app" {
    task "server" {
      driver = "raw_exec"
      config {
        command = "sleep"
        args    = ["86400"]
      }
      resources { memory = var.memory }
    }
    update { min_healthy_time = "0s" }
  }
}
"#;

fn start_task(agent: &Agent, task: Task) -> String {
    agent.submit(&Job::service("web", task));
    agent.wait_for_alloc("web", "running")
}

#[test]
fn a_job_file_is_written_and_checked_with_no_agent() {
    isolated(|| {
        let cli = Program::tentpeg();
        cli.run(&["job", "init"]).succeeds();
        let checked = cli.run(&["validate", "example.nomad.hcl"]).exits_with(0);
        assert_has(&checked.stderr, "checked without one");

        let web = write_file("web.hcl", WEB);
        assert_has(&cli.run(&["init", "web.hcl"]).exits_with(1).stderr, "already exists");
        assert_eq!(std::fs::read_to_string(web).unwrap(), WEB);
        let refused = cli.run(&["validate", "-var", "memory=-1", "web.hcl"]).exits_with(1);
        assert_has(&refused.stderr, "web.hcl:12:");
        assert_has(&refused.stderr, "memory must be at least");

        assert_has(&cli.run(&["run", "web.hcl"]).exits_with(1).stderr, "tentpeg dev");
        assert_has(&cli.run(&["plan", "web.hcl"]).exits_with(255).stderr, "127.0.0.1:4646");
        assert_has(&cli.run(&["run", "-detch", "web.hcl"]).exits_with(1).stderr, "'-detach'");
    });
}

#[test]
fn a_job_is_planned_run_changed_and_stopped() {
    isolated(|| {
        let agent = Agent::both().start();
        write_file("web.hcl", WEB);
        assert_has(&agent.type_in("job plan web.hcl", 1), r#"+ Task Group: "app" (1 create)"#);
        assert_has(&agent.type_in("job run -check-index=0 web.hcl", 0), "created: node");
        let alloc = agent.wait_for_alloc("web", "running");
        agent.type_in("job run -check-index=0 web.hcl", 1);
        agent.type_in("job plan web.hcl", 0);
        assert_has(&agent.type_in("job status we", 0), &alloc[..8]);
        assert_has(
            &agent.type_in(&format!("status {}", &alloc[..7]), 0),
            r#""server" is "running""#,
        );
        assert_has(&agent.type_in("node status -self", 0), &alloc[..8]);

        assert_has(&agent.type_in("job plan -var memory=48 web.hcl", 1), r#""32" => "48""#);
        agent.type_in("job run -detach -var memory=48 web.hcl", 0);
        assert_has(&agent.type_in("job history -p web", 0), r#""32" => "48""#);
        assert_eq!(
            agent.type_in("job inspect -hcl -with-vars web", 0),
            format!("{WEB}-var=memory=48\n")
        );

        assert_has(&agent.type_in("job stop we", 1), "nothing was stopped");
        assert_eq!(agent.get("job/web")["Stop"], false);
        agent.client(&Program::tentpeg()).stdin("y\n").run(&["stop", "we"]).succeeds();
        assert_has(&agent.type_in("status", 0), "(stopped)");
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_job_that_does_not_fit_says_why_and_exits_2() {
    isolated(|| {
        let agent = Agent::both().start();
        write_file("web.hcl", WEB);
        let cause = r#"Dimension "memory" exhausted on 1 node"#;
        assert_has(&agent.type_in("job run -var memory=99000000 web.hcl", 2), cause);
        assert_has(&agent.type_in("job status web", 0), cause);
        let listed: Value =
            serde_json::from_str(&agent.type_in("eval list -json -status complete", 0)).unwrap();
        assert_has(
            &agent.type_in(&format!("eval status {}", listed[0]["ID"].as_str().unwrap()), 0),
            cause,
        );
    });
}

#[test]
fn logs_and_files_are_read_whole_from_their_end_and_as_they_grow() {
    isolated(|| {
        let agent = Agent::both().start();
        let script = "seq 3 > local/three; echo oops >&2; trap 'echo poked' USR1; seq 100000; while :; do sleep 0.1; done";
        let alloc = start_task(&agent, Task::shell(script));
        let whole = agent.wait_for_stdout(&alloc, "main", "100000\n");
        assert!(agent.type_in("alloc logs -job web", 0) == whole);
        assert_eq!(agent.type_in("logs -job -tail -n 2 web main", 0), "99999\n100000\n");
        assert_eq!(agent.type_in("logs -job -stderr -c 3 web", 0), "ps\n");
        assert_has(&agent.type_in("logs -job web mian", 1), "it has: main");
        assert_has(&agent.type_in("fs -job web main/local", 0), "three");
        assert_eq!(agent.type_in("fs -job web main/local/three", 0), "1\n2\n3\n");
        assert_eq!(agent.type_in("fs -job -n 1 web main/local/three", 0), "3\n");

        let head = format!("set -o pipefail; {} logs -job web | head -1", BINARY);
        let cut_short = Program::new("bash").run(&["-c", &head]).exits_with(141);
        assert_eq!((cut_short.stdout.as_str(), cut_short.stderr.as_str()), ("1\n", ""));

        let mut follower = Program::tentpeg().start(&["logs", "-f", &alloc]);
        follower.wait_for_output("100000\noops\n");
        agent.type_in(&format!("alloc signal -s USR1 {alloc}"), 0);
        follower.wait_for_output("poked");
        agent.stop_job("web");
        follower.wait().succeeds();
    });
}

#[test]
fn an_allocation_is_restarted_and_replaced() {
    isolated(|| {
        let (agent, marker) = (Agent::both().start(), marker());
        let alloc = start_task(&agent, Task::sleeper(&marker));
        let first = wait_for("the task runs", || pids_with(&marker).pop());
        agent.type_in(&format!("alloc restart {}", &alloc[..8]), 0);
        wait_until("it runs anew", || pids_with(&marker).iter().any(|pid| *pid != first));
        assert_has(&agent.type_in(&format!("alloc stop {}", &alloc[..8]), 0), "created: node");
        assert_eq!(agent.wait_for_alloc("web", "complete"), alloc);
    });
}

#[test]
fn exec_carries_arguments_input_output_and_the_exit_code() {
    isolated(|| {
        let agent = Agent::both().start();
        let alloc = start_task(&agent, Task::sleeper(&marker()));
        // Far more than any buffer on the way holds, in both directions at once.
        let input = "a line of input\n".repeat(200_000);
        let cli = agent.client(&Program::tentpeg()).stdin(&input);
        let script = r#"cat; echo "$@" >&2; exit 7"#;
        let outcome =
            cli.run(&["exec", &alloc[..8], "sh", "-c", script, "sh", "-help", "a&b"]).exits_with(7);
        assert!(outcome.stdout == input, "{} bytes came back", outcome.stdout.len());
        assert_eq!(outcome.stderr, "-help a&b\n");
        assert_eq!(cli.run(&["exec", "-i=false", &alloc, "cat"]).succeeds(), "");
    });
}

#[test]
fn exec_in_a_terminal_follows_its_size_and_puts_it_back() {
    isolated(|| {
        let agent = Agent::both().start();
        let alloc = start_task(&agent, Task::sleeper(&marker()));
        let (mut keyboard, terminal) = exec::open_terminal();
        rustix::fs::fcntl_setfl(&keyboard, OFlags::NONBLOCK).unwrap();
        let is_raw = || !tcgetattr(&terminal).unwrap().local_modes.contains(LocalModes::ICANON);

        let mut command = Command::new(BINARY);
        command.env_clear().args(["exec", &alloc, "sh", "-c", "while read _; do stty size; done"]);
        command.stdin(terminal.try_clone().unwrap()).stdout(terminal.try_clone().unwrap());
        let mut exec = command.spawn().unwrap();
        wait_until("the terminal is raw", is_raw);
        let mut screen = String::new();
        for (ws_row, ws_col) in [(31, 97), (50, 132)] {
            tcsetwinsize(&keyboard, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })
                .unwrap();
            kill_process(Pid::from_child(&exec), Signal::WINCH).unwrap();
            wait_for_ok("the command sees the size", || {
                keyboard.write_all(b"\r").unwrap();
                let _would_block = keyboard.read_to_string(&mut screen);
                screen.contains(&format!("{ws_row} {ws_col}")).then_some(()).ok_or(screen.clone())
            });
        }
        kill_process(Pid::from_child(&exec), Signal::TERM).unwrap();
        assert_eq!(exec.wait().unwrap().code(), Some(143));
        assert!(!is_raw());
    });
}

#[test]
fn a_job_with_an_awkward_name_lives_in_its_own_namespace() {
    isolated(|| {
        let agent = Agent::both().start();
        write_file(
            "qa.hcl",
            "name = \"qa\"\ndescription = \"tests\\u001b[2J\"\nmeta { owner = \"us\" }",
        );
        agent.type_in("namespace apply qa.hcl", 0);
        assert_has(&agent.type_in("namespace list", 0), r"tests\u{1b}[2J");
        assert_has(&agent.type_in("namespace status q", 0), "owner = us");

        let id = "a/b?c#d%2F&e";
        write_file("job.json", &Job::service(id, Task::sleeper(&marker())).0.to_string());
        agent.type_in("run -namespace qa job.json", 0);
        assert_eq!(agent.type_in("status", 0), "No running jobs\n");
        let everywhere = agent.client(&Program::tentpeg()).env("NOMAD_NAMESPACE", "*");
        let job: Value =
            serde_json::from_str(&everywhere.run(&["inspect", "-json", id]).succeeds()).unwrap();
        assert_eq!([&job["ID"], &job["Namespace"]], [&json!(id), &json!("qa")]);
        agent.type_in("namespace delete qa", 1);
        everywhere.run(&["stop", "-purge", id]).succeeds();
        wait_until("the namespace can go", || {
            agent.cli(&["namespace", "delete", "qa"]).status.success()
        });
    });
}

#[test]
fn node_pools_and_servers_are_managed_without_the_environments_proxy() {
    isolated(|| {
        let agent = Agent::server().start();
        let cli = agent.client(&Program::tentpeg()).env("HTTP_PROXY", "http://127.0.0.1:9");
        let pool = "node_pool \"disks\" {\n  description = \"Large disks\"\n}";
        cli.clone().stdin(pool).run(&["node", "pool", "apply", "-"]).succeeds();
        assert_has(&cli.run(&["node", "pool", "info", "di"]).succeeds(), "Large disks");
        write_file("typo.hcl", &pool.replace("description", "descripton"));
        assert_has(&agent.type_in("node pool apply typo.hcl", 1), "typo.hcl:2:3");
        agent.type_in("node pool delete disks", 0);
        assert!(!agent.type_in("node pool list", 0).contains("disks"));
        assert_has(&agent.type_in("server members", 0), "alive   true");
        assert_eq!(agent.type_in("system gc", 0), "");
    });
}

#[test]
fn a_template_picks_from_what_json_would_print() {
    isolated(|| {
        let agent = Agent::both().start();
        let alloc = start_task(&agent, Task::sleeper(&testkit::marker()));
        let running = r#"{{range .}}{{if eq .ClientStatus "running"}}{{.ID}}{{end}}{{end}}"#;
        for (command, template, subject, expected) in [
            (["job", "allocs"], running, "web", &*alloc),
            (["job", "inspect"], "{{.ID}}\t{{.Type}}", "web", "web\tservice"),
            (["alloc", "status"], "{{.JobID}}", &alloc[..8], "web"),
            (["namespace", "inspect"], "{{.Name}}", "default", "default"),
        ] {
            let printed = agent.cli(&[&command[..], &["-t", template, subject]].concat());
            assert_eq!(printed.exits_with(0).stdout, format!("{expected}\n"));
        }
        assert_has(&agent.type_in("node status -t {{range.}}", 1), "has no {{end}}");
    });
}
