//! What a task finds around it: directories, variables, its user, ports, logs and visitors.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde_json::json;
use testkit::{isolated, marker, wait_until};

use crate::harness::diary::{self, note};
use crate::harness::script::{at_gate, open_gate};
use crate::harness::*;

const MIB: usize = 1 << 20;

fn alloc_dir(agent: &Agent, alloc: &str) -> PathBuf {
    agent.data_dir.join("alloc").join(alloc)
}

/// Runs a batch job to its end, and returns its allocation and what its task `main` printed.
fn output_of(agent: &Agent, job: &Job) -> (String, String) {
    agent.submit(job);
    let alloc = agent.wait_for_alloc(job.0["ID"].as_str().unwrap(), "complete");
    let output = agent.wait_for_stdout(&alloc, "main", "");
    (alloc, output)
}

fn variables(output: &str) -> BTreeMap<&str, &str> {
    output.lines().filter_map(|line| line.split_once('=')).collect()
}

/// What `seq` prints.
fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn tasks_have_their_own_directories_and_share_one() {
    isolated(|| {
        let agent = Agent::both().start();
        let install = "mkdir -p ../main/local; cd ../main/local; \
                       printf '#!/bin/sh\\npwd; cat $NOMAD_ALLOC_DIR/data/shared' > tool; \
                       chmod +x tool; echo from init > $NOMAD_ALLOC_DIR/data/shared";
        let init =
            Task::shell(install).named("init").with(json!({ "Lifecycle": { "Hook": "prestart" } }));
        let job = Job::batch("dirs", Task::command("tool", &[])).task(init).no_retries();
        let (alloc, output) = output_of(&agent, &job);

        let root = alloc_dir(&agent, &alloc);
        assert_eq!(output, format!("{}/main\nfrom init\n", root.display()));
        let mode = |path| fs::metadata(root.join(path)).unwrap().mode() & 0o7777;
        let paths =
            ["alloc/data", "alloc/logs", "alloc/tmp", "main/local", "main/secrets", "main/tmp"];
        assert_eq!(paths.map(mode), [0o777, 0o1777, 0o1777, 0o755, 0o700, 0o1777]);

        let elsewhere = Task::shell("pwd").with(json!({ "Config": { "work_dir": "/usr" } }));
        assert_eq!(output_of(&agent, &Job::batch("elsewhere", elsewhere)).1, "/usr\n");
    });
}

#[test]
fn a_task_is_told_who_and_where_it_is_and_none_of_the_agents_credentials() {
    isolated(|| {
        let agent = Agent::both().env("INHERITED", "yes").env("VAULT_TOKEN", "secret").start();
        let task = Task::command("env", &[]).with(json!({ "Meta": { "tier": "task" } }));
        let meta = json!({ "Name": "Named", "Meta": { "tier": "job", "owner": "ops" } });
        let (alloc, output) = output_of(&agent, &Job::batch("env", task).with(meta));

        let (found, root) = (variables(&output), alloc_dir(&agent, &alloc));
        let root = root.display();
        for (name, value) in [
            ("NOMAD_ALLOC_ID", alloc.as_str()),
            ("NOMAD_SHORT_ALLOC_ID", &alloc[..8]),
            ("NOMAD_ALLOC_NAME", "env.group[0]"),
            ("NOMAD_ALLOC_INDEX", "0"),
            ("NOMAD_JOB_ID", "env"),
            ("NOMAD_JOB_NAME", "Named"),
            ("NOMAD_GROUP_NAME", "group"),
            ("NOMAD_TASK_NAME", "main"),
            ("NOMAD_NAMESPACE", "default"),
            ("NOMAD_DC", "dc1"),
            ("NOMAD_REGION", "global"),
            ("NOMAD_CPU_LIMIT", "10"),
            ("NOMAD_MEMORY_LIMIT", "64"),
            ("NOMAD_ALLOC_DIR", &format!("{root}/alloc")),
            ("NOMAD_TASK_DIR", &format!("{root}/main/local")),
            ("NOMAD_SECRETS_DIR", &format!("{root}/main/secrets")),
            ("NOMAD_META_tier", "task"),
            ("NOMAD_META_OWNER", "ops"),
            ("INHERITED", "yes"),
        ] {
            assert_eq!(found.get(name), Some(&value), "{name}");
        }
        assert_eq!(found.get("VAULT_TOKEN"), None);
    });
}

#[test]
fn references_in_a_job_file_are_resolved_on_the_node() {
    const JOB: &str = r#"
job "refs" {
  type = "batch"
  task "main" {
    driver = "raw_exec"
    env {
      PLACE = "${node.unique.name}/${meta.rack}"
    }
    config {
      command = "/bin/echo"
      args    = ["${PLACE}", "${attr.kernel.name}", "${NOMAD_ALLOC_INDEX}", "$HOME; *"]
    }
  }
}
"#;
    isolated(|| {
        let agent = Agent::both().config(r#"client { meta { rack = "r1" } }"#).start();
        write_file("refs.nomad.hcl", JOB);
        agent.cli(&["job", "run", "-detach", "refs.nomad.hcl"]).succeeds();
        let alloc = agent.wait_for_alloc("refs", "complete");
        assert_eq!(agent.wait_for_stdout(&alloc, "main", "\n"), "agent-4646/r1 linux 0 $HOME; *\n");
    });
}

#[test]
fn a_task_runs_as_its_user_and_one_that_the_host_lacks_fails_by_name() {
    isolated(|| {
        let agent = Agent::both().start();
        let script = "for dir in $NOMAD_TASK_DIR $NOMAD_SECRETS_DIR $NOMAD_ALLOC_DIR/data; do \
                      touch $dir/file || exit; done; id -un; echo $USER; id -G | grep -cw 0; true";
        let as_user = |user| Task::shell(script).with(json!({ "User": user }));
        let (_, output) = output_of(&agent, &Job::batch("known", as_user("nobody")).no_retries());
        assert_eq!(output, "nobody\nnobody\n0\n");

        agent.submit(&Job::batch("unknown", as_user("no-such-user")).no_retries());
        let events = agent.events(&agent.wait_for_alloc("unknown", "failed"), "main");
        assert!(events.message("Setup Failure").contains("no-such-user"));
        assert!(!events.has("Started"));
        wait_until_no_task_is_left();
    });
}

#[test]
fn ports_reach_the_task_and_no_two_allocations_get_the_same() {
    isolated(|| {
        let range = "client { min_dynamic_port = 21000\n max_dynamic_port = 21002\n reserved { reserved_ports = \"21001\" } }";
        let agent = Agent::both().config(range).start();
        let telling = |id, ports, line| {
            let task = Task::shell(&format!("{}; exec sleep 86400", note(line)));
            Job::service(id, task).with_group(json!({ "Networks": [ports] }))
        };
        let fixed = json!({ "ReservedPorts": [{ "Label": "my-db", "Value": 5432 }] });
        agent.submit(&telling("db", fixed, "$NOMAD_IP_my_db $NOMAD_PORT_my_db $NOMAD_ADDR_my_db"));
        assert_eq!(diary::take(1), ["127.0.0.1 5432 127.0.0.1:5432"]);

        let dynamic = json!({ "DynamicPorts": [{ "Label": "http" }] });
        agent.submit(&telling("web", dynamic, "$NOMAD_PORT_http").count(3));
        let mut ports = diary::take(2);
        ports.sort();
        assert_eq!(ports, ["21000", "21002"]);
        assert_eq!(agent.get("job/web/summary")["Summary"]["group"]["Queued"], 1);
    });
}

#[test]
fn logs_rotate_between_lines_and_only_whole_old_files_are_dropped() {
    isolated(|| {
        let agent = Agent::both().start();
        let printed = numbers(500_000);
        let job = |id, files: u32| {
            let task = Task::shell("seq 500000; echo trouble >&2");
            let job = Job::batch(id, task.with(json!({ "LogConfig": { "MaxFiles": files } })));
            job.with_group(json!({ "EphemeralDisk": { "SizeMB": 20 } }))
        };
        let (alloc, output) = output_of(&agent, &job("all", 5));
        assert!(output == printed, "the log differs from what was printed");
        let logs = alloc_dir(&agent, &alloc).join("alloc/logs");
        for index in 0..printed.len().div_ceil(MIB) {
            let file = fs::read(logs.join(format!("main.stdout.{index}"))).unwrap();
            assert!(
                file.len() <= MIB && file.ends_with(b"\n"),
                "file {index} has {} bytes",
                file.len()
            );
        }
        assert_eq!(fs::read_to_string(logs.join("main.stderr.0")).unwrap(), "trouble\n");

        let (alloc, output) = output_of(&agent, &job("latest", 2));
        assert!(
            printed.ends_with(&format!("\n{output}")) && (MIB..=2 * MIB).contains(&output.len())
        );
        assert!(!alloc_dir(&agent, &alloc).join("alloc/logs/main.stdout.1").exists());
    });
}

#[test]
fn a_task_whose_logs_are_disabled_prints_into_nothing() {
    isolated(|| {
        let agent = Agent::both().start();
        let task = Task::shell("seq 100000").with(json!({ "LogConfig": { "Disabled": true } }));
        agent.submit(&Job::batch("quiet", task).no_retries());
        let logs = alloc_dir(&agent, &agent.wait_for_alloc("quiet", "complete")).join("alloc/logs");
        assert_eq!(logs.read_dir().unwrap().count(), 0);
    });
}

#[test]
fn no_log_line_is_lost_while_the_agent_is_dead() {
    isolated(|| {
        let mut agent = Agent::both().start();
        // The middle part is far more than a pipe holds, and needs a rotation.
        let (dead, back, written) = (at_gate("dead"), at_gate("back"), note("written"));
        let script = format!("seq 10; {dead}; seq 11 300000; {written}; {back}; seq 300001 300010");
        let task = Task::shell(&script).with(json!({ "LogConfig": { "MaxFiles": 3 } }));
        agent.submit(&Job::batch("chatty", task).no_retries());
        let alloc = agent.wait_for_alloc("chatty", "running");

        agent.kill();
        open_gate("dead");
        diary::take(1);
        agent.restart();
        open_gate("back");
        agent.wait_for_alloc("chatty", "complete");
        assert!(agent.wait_for_stdout(&alloc, "main", "") == numbers(300_010), "lines are missing");
    });
}

#[test]
fn exec_runs_as_a_part_of_the_task_with_or_without_a_terminal() {
    isolated(|| {
        let agent = Agent::both().start();
        let look = "id -un; pwd; echo $NOMAD_ALLOC_ID $OWN; cat /proc/self/cgroup";
        let task = Task::shell(&format!("{look}; echo end; exec sleep 86400"));
        agent.submit(&Job::service(
            "host",
            task.with(json!({ "User": "nobody", "Env": { "OWN": "x" } })),
        ));
        let alloc = agent.wait_for_alloc("host", "running");
        let seen_by_task = agent.wait_for_stdout(&alloc, "main", "end\n");
        let exec = |tty, script| agent.cli(&["alloc", "exec", tty, &alloc, "sh", "-c", script]);

        assert_eq!(exec("-t=false", look).succeeds() + "end\n", seen_by_task);
        let piped = exec("-t=false", "[ -t 0 ] || echo no terminal >&2; exit 4").exits_with(4);
        assert_eq!(piped.stderr, "no terminal\n");

        // `script` lends the command line the terminal that it needs in order to ask for one.
        let Some(script) = testkit::program("script") else { return };
        let command = format!("{} alloc exec -t {alloc} sh -c 'tty; exit 5'", BINARY);
        let on_terminal = agent.client(&Program::new(script)).run(&["-qec", &command, "/dev/null"]);
        assert!(on_terminal.exits_with(5).stdout.contains("/dev/pts/"));
    });
}

#[test]
fn what_exec_started_dies_with_the_task() {
    isolated(|| {
        let (agent, visitor) = (Agent::both().start(), marker());
        agent.submit(&Job::service("host", Task::sleeper(&marker())));
        let alloc = agent.wait_for_alloc("host", "running");
        let script = format!("exec sleep 86400 {visitor}");
        let mut exec = agent
            .client(&Program::tentpeg())
            .start(&["alloc", "exec", &alloc, "sh", "-c", &script]);
        wait_until("the command runs", || testkit::pids_with(&visitor).len() == 1);

        agent.stop_job("host");
        assert!(!exec.wait().status.success());
        wait_until_no_task_is_left();
    });
}

#[test]
fn raw_exec_is_off_unless_it_is_enabled() {
    isolated(|| {
        let agent = Agent::both().config(r#"plugin "raw_exec" {}"#).start();
        let submitted = agent.submit(&Job::batch("refused", Task::shell("true")));
        let evaluation =
            agent.get(&format!("evaluation/{}", submitted["EvalID"].as_str().unwrap()));
        let causes = evaluation["FailedTGAllocs"]["group"]["ConstraintFiltered"].to_string();
        assert!(
            causes.contains("missing drivers: raw_exec: ") && causes.contains("enabled"),
            "{causes}"
        );
        assert_eq!(agent.get("allocations"), json!([]));
    });
}

#[test]
fn a_node_describes_its_host_in_nomads_words() {
    isolated(|| {
        let agent = Agent::both().start();
        let node = agent.get(&format!("node/{}", agent.get("nodes")[0]["ID"].as_str().unwrap()));
        let ask = |command| Program::new("/bin/sh").run(&["-c", command]).succeeds();
        for (attribute, value) in [
            ("kernel.name", "linux"),
            ("kernel.version", ask("uname -r").trim()),
            ("kernel.arch", ask("uname -m").trim()),
            ("unique.hostname", ask("uname -n").trim()),
            ("os.name", ask(". /etc/os-release; echo $ID").trim()),
            ("cpu.numcores", ask("nproc").trim()),
            ("cpu.totalcompute", "100000"),
            ("memory.totalbytes", "104857600000"),
            ("unique.network.ip-address", "127.0.0.1"),
            ("driver.raw_exec", "1"),
        ] {
            assert_eq!(node["Attributes"][attribute], value, "{attribute}");
        }
        assert_eq!(node["Drivers"]["raw_exec"]["Healthy"], true);
    });
}
