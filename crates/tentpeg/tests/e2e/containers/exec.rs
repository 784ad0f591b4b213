//! The `exec` driver: what a task sees of the host, what it may do, and a runtime that goes missing.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};
use testkit::{is_alive, isolated, marker, pids_with, scratch, wait_for};

use crate::harness::host::{self, Mounted};
use crate::harness::*;

/// Runs a batch job, which must succeed, and returns the lines that its task `main` printed.
#[track_caller]
pub(super) fn lines_of(agent: &Agent, job: Job) -> Vec<String> {
    let (alloc, task) = run_to_end(agent, job);
    let stderr = format!("client/fs/logs/{alloc}?task=main&type=stderr&plain=true");
    assert!(Events::of(&task).has("Terminated"), "{task:#}");
    assert_eq!(task["Failed"], false, "{}", agent.get_text(&stderr));
    agent.wait_for_stdout(&alloc, "main", "").lines().map(squeezed).collect()
}

/// Runs a task that must be refused before it starts, in words that hold `wanted`.
#[track_caller]
pub(super) fn assert_refused(agent: &Agent, task: Task, wanted: &str) {
    let (_, task) = run_to_end(agent, Job::batch(&marker(), task));
    let mut events = task["Events"].as_array().unwrap().iter();
    let says_why = events.any(|event| event["DisplayMessage"].as_str().unwrap().contains(wanted));
    assert!(says_why && !Events::of(&task).has("Started"), "no {wanted:?} in {task:#}");
}

#[track_caller]
fn run_to_end(agent: &Agent, job: Job) -> (String, Value) {
    let allocations = format!("job/{}/allocations", job.0["ID"].as_str().unwrap());
    agent.submit(&job.no_retries());
    let find = || Some(agent.get(&allocations)[0]["ID"].as_str()?.to_owned());
    let alloc = wait_for("the job has an allocation", find);
    let task = agent.wait_for_task(&alloc, "main", |task| task["State"] == "dead");
    (alloc, task)
}

#[test]
fn a_task_is_nobody_in_its_own_directory_with_the_hosts_programs_to_read() {
    isolated(|| {
        let Some(_) = testkit::program("runc") else { return };
        let agent = Agent::both().env("INHERITED", "yes").env("TMPDIR", "/nowhere").start();
        let script = format!(
            "id -un; pwd; echo $$ $INHERITED $TMPDIR
             echo $NOMAD_ALLOC_DIR $NOMAD_TASK_DIR $NOMAD_SECRETS_DIR
             touch /own /local/a /secrets/a /tmp/a /alloc/data/a /dev/shm/a && echo writes
             grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status
             grep -E '^[^ ]+ /(usr|etc) ' /proc/mounts | cut -d' ' -f2,4 | cut -d, -f1
             test -s /etc/shadow || test -e {} || echo hidden",
            scratch().display()
        );
        let expected = [
            "nobody",
            "/",
            "1 yes",
            "/alloc /local /secrets",
            "writes",
            "CapEff: 0000000000000400",
            "CapBnd: 00000000a80405fb",
            "NoNewPrivs: 1",
            "Seccomp: 2",
            "/etc ro",
            "/usr ro",
            "hidden",
        ];
        assert_eq!(lines_of(&agent, Job::batch("look", Task::exec(&script))), expected);

        let script = "pwd; grep ^CapEff /proc/self/status; test $$ != 1 && cat /etc/resolv.conf";
        let config = json!({
            "command": "sh", "work_dir": "${NOMAD_TASK_DIR}", "pid_mode": "host",
            "cap_drop": ["all"], "cap_add": ["kill"],
        });
        let dns = json!({ "Servers": ["127.0.0.9"], "Searches": ["own"], "Options": ["ndots:3"] });
        let network = json!({ "Networks": [{ "Mode": "host", "DNS": dns }] });
        let job = Job::batch("chosen", Task::exec(script).config(config));
        let resolver = ["nameserver 127.0.0.9", "search own", "options ndots:3"];
        let lines = lines_of(&agent, job.with_group(network.clone()));
        assert_eq!(lines, [&["/local", "CapEff: 0000000000000020"][..], &resolver].concat());
        let raw = Job::batch("raw", Task::shell("cat /etc/resolv.conf"));
        assert_eq!(lines_of(&agent, raw.with_group(network)), resolver);

        let greedy = Task::exec("true").config(json!({ "cap_add": ["sys_admin"] }));
        assert_refused(&agent, greedy, r#"allow_caps = [..., "sys_admin"]"#);
        assert_refused(&agent, Task::exec("true").with(json!({ "User": "0" })), "user.denylist");
    });
}

#[test]
fn chroot_env_is_all_that_a_task_sees_and_a_command_is_found_in_its_volume() {
    isolated(|| {
        let Some(_) = testkit::program("runc") else { return };
        let (root, tools) = (scratch().join("root"), scratch().join("tools"));
        let Some(()) = testimage::add_busybox(&root) else { return };
        testimage::add_program(&tools, &root.join("bin/busybox"), "ls");
        let agent = Agent::both()
            .config(&format!(
                r#"client {{
                  chroot_env {{
                    "{0}/bin"     = "/bin"
                    "{0}/missing" = "/missing"
                  }}
                  host_volume "tools" {{ path = {tools:?} }}
                }}"#,
                root.display()
            ))
            .start();

        let script = "echo /*; tr '\\0' ' ' < /proc/1/cmdline | cut -d' ' -f1; exit";
        let task = Task::exec(script).config(json!({ "command": "sh" }));
        assert_eq!(
            lines_of(&agent, Job::batch("small", task.with(json!({ "Env": { "PATH": "/bin" } })))),
            ["/alloc /bin /dev /etc /local /private /proc /secrets /sys /tmp", "/bin/sh"]
        );
        let task = Task::command("ls", &["/proc/self/exe", "-l"]).with(json!({ "Driver": "exec" }));
        let job = Job::batch("mounted", task).mounting(&Volume::host("tools"), "/opt/tools");
        assert!(lines_of(&agent, job)[0].ends_with("-> /opt/tools/ls"));
    });
}

/// Gives this test's mount namespace a small `/etc`, whose `resolv.conf` is resolvconf's.
fn replace_etc() -> Mounted {
    let etc = scratch().join("etc");
    for name in ["tentpeg/logins.json", "tentpeg.d/agent.hcl"] {
        write_file(&format!("etc/{name}"), "secret\n");
    }
    for name in ["passwd", "group"] {
        fs::copy(Path::new("/etc").join(name), etc.join(name)).unwrap();
    }
    fs::create_dir("/run/resolvconf").unwrap();
    fs::write("/run/resolvconf/resolv.conf", "nameserver 127.0.0.1\n").unwrap();
    symlink("../run/resolvconf/resolv.conf", etc.join("resolv.conf")).unwrap();
    Mounted::bind(&etc, "/etc".as_ref())
}

#[test]
fn a_task_has_its_own_resolver_under_resolvconf_and_none_of_the_agents_config() {
    isolated(|| {
        let Some(_) = testkit::program("runc") else { return };
        let _etc = replace_etc();
        let agent = Agent::both().start();
        let task = Task::exec("cat /etc/resolv.conf /etc/tentpeg*/* || true");
        let network = json!({ "Mode": "host", "DNS": { "Servers": ["127.0.0.9"] } });
        let job = Job::batch("look", task).with_group(json!({ "Networks": [network] }));
        assert_eq!(lines_of(&agent, job), ["nameserver 127.0.0.9"]);
    });
}

#[test]
fn symlinks_planted_before_a_restart_lead_nowhere_outside() {
    isolated(|| {
        let Some(_) = testkit::program("runc") else { return };
        let (outside, data) = (scratch().join("outside"), scratch().join("data"));
        write_file("outside/ptmx", "kept");
        write_file("data/rows", "");
        let volume = format!("client {{ host_volume \"data\" {{ path = {data:?} }} }}");
        let agent = Agent::both().config(&volume).start();
        let marker = marker();
        let task = Task::exec(&format!("ls /mnt/data; exec sleep 86400 {marker}"));
        let job = Job::service("planter", task).mounting(&Volume::host("data"), "/mnt/data");
        agent.submit(&job.no_retries().restarts(1, 0));
        let alloc = agent.wait_for_alloc("planter", "running");
        let first = sleeper(&marker, None);

        let task_dir = agent.data_dir.join("alloc").join(&alloc).join("main");
        for name in "alloc bin dev etc local mnt proc secrets sys tmp".split(' ') {
            fs::rename(task_dir.join(name), task_dir.join(format!("{name}.old"))).unwrap();
            symlink(&outside, task_dir.join(name)).unwrap();
        }
        host::kill(first);

        sleeper(&marker, Some(first));
        agent.wait_for_stdout(&alloc, "main", "rows\nrows\n");
        let left: Vec<_> = outside.read_dir().unwrap().map(|it| it.unwrap().file_name()).collect();
        assert_eq!(left, ["ptmx"]);
        assert!(!task_dir.join("etc").is_symlink());
        assert_eq!(fs::read_to_string(outside.join("ptmx")).unwrap(), "kept");
        assert!(testkit::mounts().iter().all(|mount| !mount.path.starts_with(&outside)));
    });
}

#[test]
fn a_runtime_that_goes_missing_disturbs_no_task_and_is_not_a_jobs_fault() {
    isolated(|| {
        let Some(runc) = testkit::program("runc") else { return };
        let mut agent = Agent::both().start();
        let [steady, restarted] = [(); 2].map(|()| marker());
        for (name, marker) in [("steady", &steady), ("restarted", &restarted)] {
            let task = Task::exec(&format!("exec sleep 86400 {marker}"));
            agent.submit(&Job::service(name, task).restarts(1000, 1));
        }
        let allocs = ["steady", "restarted"].map(|job| agent.wait_for_alloc(job, "running"));
        let [kept, killed] = [&steady, &restarted].map(|marker| sleeper(marker, None));

        let runtimes = [runc.as_path(), Path::new("/usr/bin/crun")];
        let runtimes = runtimes.into_iter().filter(|path| path.exists());
        let hidden: Vec<_> = runtimes.map(|it| Mounted::bind("/dev/null".as_ref(), it)).collect();
        host::kill(killed);
        let task = agent.wait_for_message(&allocs[1], "install the package runc");
        assert_eq!(task["Failed"], false);

        agent.kill();
        agent.restart();
        let node = format!("node/{}", agent.node_id());
        let undetected =
            || Some(agent.get(&node)).filter(|it| it["Drivers"]["exec"]["Detected"] == false);
        let node = wait_for("the driver is undetected", undetected);
        let description = node["Drivers"]["docker"]["HealthDescription"].as_str().unwrap();
        assert!(description.contains("install the package runc"), "{description}");
        assert_eq!(node["Attributes"]["driver.docker"], Value::Null);
        agent.wait_until_adopted(&allocs[0]);

        drop(hidden);
        sleeper(&restarted, Some(killed));
        assert!(is_alive(kept));
        assert_eq!(pids_with(&steady), [kept]);
        assert_eq!(agent.wait_for_alloc("steady", "running"), allocs[0]);
    });
}

/// Waits for a `sleep` with `marker` for an argument, other than an `earlier` one.
fn sleeper(marker: &str, earlier: Option<u32>) -> u32 {
    wait_for("the task sleeps", || {
        let mut found = testkit::processes().into_iter();
        let is_it = |argv: &[String]| argv == ["sleep", "86400", marker];
        found.find(|it| is_it(&it.argv) && Some(it.pid) != earlier).map(|it| it.pid)
    })
}
