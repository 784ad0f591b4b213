//! What a task in a container cannot see, gain or exceed. Each story is told under both drivers.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use testimage::{Image, Registry, add_program};
use testkit::{isolated, marker, pids_with, scratch, wait_for};

use super::exec::{assert_refused, lines_of};
use crate::harness::*;

/// An agent, and the image that its `docker` tasks run.
struct Site {
    agent: Agent,
    image: String,
    _registry: Registry,
}

impl Site {
    /// Every task has the host volume `tools` at `/tools`.
    fn start() -> Option<Self> {
        testkit::program("runc")?;
        let (registry, cat) = (Registry::start()?, testkit::program("cat")?);
        // Busybox would give up what a setuid bit gave it, so the host's `cat` gets the bit.
        let image = Image::busybox()?.layer(|root| add_program(root, &cat, "bin/host-cat"));
        let tools = scratch().join("tools");
        fs::create_dir(&tools).unwrap();
        fs::copy(&cat, tools.join("cat")).unwrap();
        fs::set_permissions(tools.join("cat"), Permissions::from_mode(0o4755)).unwrap();
        let volume = format!("client {{\n host_volume \"tools\" {{ path = {tools:?} }}\n}}");
        let agent = Agent::both().registry(&registry).config(&volume).start();
        Some(Self { agent, image: registry.push(&image, "confined:1"), _registry: registry })
    }

    /// Under `exec`, and then under `docker`.
    fn tasks(&self, script: &str) -> [Task; 2] {
        let mounts = json!({ "VolumeMounts": [{ "Volume": "tools", "Destination": "/tools" }] });
        [Task::exec(script), Task::docker(&self.image, script)].map(|it| it.with(mounts.clone()))
    }

    #[track_caller]
    fn run(&self, task: Task) -> Vec<String> {
        lines_of(&self.agent, job(task).with(json!({ "Type": "batch" })))
    }

    /// Returns the allocation, once its task has printed `up`.
    #[track_caller]
    fn serve(&self, task: Task) -> String {
        let job = job(task).no_retries();
        self.agent.submit(&job);
        let alloc = self.agent.wait_for_alloc(job.0["ID"].as_str().unwrap(), "running");
        self.agent.wait_for_stdout(&alloc, "main", "up");
        alloc
    }

    #[track_caller]
    fn ending_of(&self, alloc: &str) -> Value {
        let task = self.agent.wait_for_task(alloc, "main", |task| task["State"] == "dead");
        Events::of(&task).last("Terminated").clone()
    }
}

fn job(task: Task) -> Job {
    let volumes = json!({ "Volumes": { "tools": { "Type": "host", "Source": "tools" } } });
    Job::service(&marker(), task).with_group(volumes)
}

#[test]
fn a_task_and_its_execs_see_no_process_or_file_of_the_host() {
    isolated(|| {
        let Some(site) = Site::start() else { return };
        let (secret, marker) = (write_file("secret", "of the host"), marker());
        let mut stranger = Command::new("sleep").args(["1000", &marker]).spawn().unwrap();
        // The pattern does not match itself.
        let look = format!(
            "cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -c -e '[s]leep 1000 {marker}' -e '[t]entpeg-'
             for root in / /proc/[0-9]*/root /proc/[0-9]*/cwd/../../../.. /proc/[0-9]*/fd/* /tools/..; do
                 for path in {} {} /run/tentpeg; do test -e $root/$path && echo $root/$path; done
             done; echo up",
            secret.display(),
            site.agent.data_dir.display(),
        );
        for task in site.tasks(&format!("{look}; exec sleep 1000")) {
            let alloc = site.serve(task);
            assert_eq!(site.agent.wait_for_stdout(&alloc, "main", "up"), "0\nup\n");
            let seen = site.agent.cli(&["alloc", "exec", &alloc, "/bin/sh", "-c", &look]);
            assert_eq!(seen.succeeds(), "0\nup\n");
        }
        stranger.kill().and_then(|()| stranger.wait()).unwrap();
    });
}

/// Prints each thing that it manages.
const ESCAPES: &str = "
    try() { (eval \"$1\") > /dev/null 2>&1 && echo \"$1\"; }
    try 'mount -t tmpfs none /tools'
    try 'mount -o remount,rw /sys'
    try 'unshare -r true'
    try 'mknod /dev/log2 c 1 11 && true > /dev/log2'
    try 'mknod /local/log c 1 11 && true > /local/log'
    try 'true >> /proc/sys/kernel/core_pattern'
    try 'cd /sys/fs/cgroup; cd pids; mkdir inner'
    try 'cd /sys/fs/cgroup; cd pids; echo max > pids.max'
    try 'true'
    /tools/cat /proc/self/status | grep -E '^(Uid|CapEff|CapBnd|Seccomp):'";

#[test]
fn a_task_gains_no_privilege() {
    isolated(|| {
        let Some(site) = Site::start() else { return };
        let [exec, docker] = site.tasks(ESCAPES);
        let expected = |uids: &str, held: &str| {
            let (uids, held) = (format!("Uid: {uids}"), format!("CapEff: 00000000{held}"));
            ["true", &uids, &held, "CapBnd: 00000000a80405fb", "Seccomp: 2"].map(str::to_owned)
        };
        assert_eq!(site.run(exec), expected("65534 65534 65534 65534", "00000400"));
        assert_eq!(site.run(docker.clone()), expected("0 0 0 0", "a80405fb"));

        // As under Docker, a setuid bit gives a user what the container's root has, and no more.
        let as_app = docker.with(json!({ "User": "app" }));
        assert_eq!(site.run(as_app.clone()), expected("1000 0 0 0", "a80405fb"));
        let strict = as_app.with(json!({ "Config": { "security_opt": ["no-new-privileges"] } }));
        assert_eq!(site.run(strict), expected("1000 1000 1000 1000", "00000000"));
    });
}

#[test]
fn no_mount_of_a_job_covers_dev_or_spreads_to_the_host() {
    isolated(|| {
        let Some(site) = Site::start() else { return };
        let cover = json!({ "Config": { "volumes": ["local/dev:/proc/self/root/dev"] } });
        assert_refused(&site.agent, Task::docker(&site.image, "true").with(cover), "of /proc");

        let both_ways = json!({ "VolumeMounts": [
            { "Volume": "tools", "Destination": "/tools", "PropagationMode": "bidirectional" },
        ] });
        for task in site.tasks("grep ' /tools ' /proc/self/mountinfo | grep -oE 'shared|master'") {
            assert_eq!(site.run(task.with(both_ways.clone())), ["master"]);
        }
    });
}

#[test]
fn a_task_is_held_to_its_memory_its_processes_and_its_cores() {
    isolated(|| {
        let Some(site) = Site::start() else { return };
        let small = json!({ "Resources": { "MemoryMB": 10 } });
        for task in site.tasks("exec dd if=/dev/zero of=/dev/null bs=32M count=1") {
            let job = job(task.with(small.clone())).no_retries();
            site.agent.submit(&job);
            let alloc = site.agent.wait_for_alloc(job.0["ID"].as_str().unwrap(), "failed");
            assert_eq!(site.ending_of(&alloc)["Details"]["oom_killed"], "true");
        }

        // The subshell dies at the first fork that fails, and so makes room for one more.
        let forks = "(for n in $(seq 50); do sleep 1000 & done) 2> /dev/null
            set -- /proc/[0-9]*; echo $#";
        for task in site.tasks(forks) {
            assert_eq!(site.run(task.with(json!({ "Config": { "pids_limit": 10 } }))), ["9"]);
        }

        let cores = "taskset -p ffffffff $$ > /dev/null; nproc";
        for task in site.tasks(cores) {
            assert_eq!(
                site.run(task.with(json!({ "Resources": { "CPU": 0, "Cores": 1 } }))),
                ["1"]
            );
        }
        let weight = "cd /sys/fs/cgroup; cat cpu/cpu.shares cpu.weight 2> /dev/null; true";
        for task in site.tasks(weight) {
            let seen = site.run(task.with(json!({ "Resources": { "CPU": 500 } })));
            assert!(seen == ["500"] || seen == ["19"], "{seen:?}");
        }
    });
}

fn limits_of(alloc: &str) -> BTreeMap<PathBuf, String> {
    let files = [
        "memory.limit_in_bytes",
        "memory.memsw.limit_in_bytes",
        "memory.soft_limit_in_bytes",
        "memory.max",
        "memory.low",
        "cpu.shares",
        "cpu.weight",
        "pids.max",
        "devices.list",
    ];
    let paths = host::cgroups_of(alloc).into_iter().flat_map(|it| files.map(|file| it.join(file)));
    paths.filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?))).collect()
}

#[test]
fn an_agents_restart_changes_no_limit_and_loses_no_exit() {
    isolated(|| {
        let Some(mut site) = Site::start() else { return };
        let marker = marker();
        let tight = json!({ "Resources": { "MemoryMB": 12 }, "Config": { "pids_limit": 9 } });
        let tasks = site.tasks(&format!("echo up; sleep 1000 {marker}; exit 42"));
        let allocs = tasks.map(|task| site.serve(task.with(tight.clone())));
        let limits = || allocs.each_ref().map(|alloc| limits_of(alloc));
        let before = limits();
        for of_one in &before {
            let has = |value: &str| of_one.values().any(|it| it.trim() == value);
            assert!(has("12582912") && has("9"), "{of_one:#?}");
        }

        site.agent.kill();
        site.agent.restart();
        for alloc in &allocs {
            site.agent.wait_until_adopted(alloc);
            site.agent.cli(&["alloc", "exec", alloc, "true"]).succeeds();
        }
        assert_eq!(limits(), before);

        site.agent.kill();
        let sleepers =
            wait_for("both sleep", || Some(pids_with(&marker)).filter(|it| it.len() == 2));
        let keepers = sleepers.iter().map(|pid| host::parent_of(host::parent_of(*pid)));
        let keepers: Vec<_> = keepers.collect();
        sleepers.into_iter().for_each(host::kill);
        keepers.into_iter().for_each(host::wait_until_dead);
        site.agent.restart();
        for alloc in &allocs {
            assert_eq!(site.ending_of(alloc)["ExitCode"], 42);
        }
        wait_until_no_task_is_left();
    });
}

/// Runs `alloc exec` in a terminal, and returns what that shows.
fn type_into(alloc: &str, script: &str, keys: &str) -> String {
    let (mut keyboard, terminal) = exec::open_terminal();
    let mut command = Command::new(BINARY);
    command.env_clear().args(["alloc", "exec", "-t", alloc, "/bin/sh", "-c", script]);
    command.stdin(terminal);
    keyboard.write_all(keys.as_bytes()).unwrap();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_pid_1_with_no_handler_takes_a_terminal_a_signal_and_a_stop() {
    isolated(|| {
        let Some(site) = Site::start() else { return };
        for task in site.tasks("echo up; exec sleep 1000") {
            let task = task.with(json!({ "KillSignal": "SIGTERM", "KillTimeout": 30 * SECOND }));
            let [signalled, stopped] = [task.clone(), task].map(|task| site.serve(task));
            let screen = type_into(&stopped, "read word; echo $word $(tty) > $(tty)", "typed\n");
            assert!(screen.contains("typed /dev/pts/0"), "{screen}");

            site.agent.cli(&["alloc", "signal", "-s", "SIGHUP", &signalled]).succeeds();
            site.agent.cli(&["alloc", "stop", "-detach", &stopped]).succeeds();
            assert_eq!(site.ending_of(&signalled)["Signal"], 1);
            assert_eq!(site.ending_of(&stopped)["Signal"], 15);
        }
    });
}
