//! The binary is replaced under running tasks and mounted volumes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;
use testimage::{Image, Registry};
use testkit::{is_alive, isolated, processes, scratch, wait_for, wait_until};

use crate::harness::*;

/// The binaries to go through, such as `OLD:NEW:OLD`. By default this one replaces itself.
const BINARIES: &str = "TENTPEG_TEST_BINARIES";

/// Counts aloud and into its volume, until it is told to end.
const COUNT: &str = r#"trap 'ended=yes' USR1
    until [ "$ended" ]; do n=$((n + 1)); echo $n; echo $n >> "$DATA/rows"; sleep 0.05; done
    exit 3"#;

fn binaries() -> Vec<PathBuf> {
    match std::env::var_os(BINARIES) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => vec![BINARY.into(); 2],
    }
}

/// By a rename, as dpkg does it.
fn install(binary: &Path) -> PathBuf {
    let [draft, installed] = ["tentpeg.new", "tentpeg"].map(|name| scratch().join(name));
    fs::copy(binary, &draft).unwrap();
    fs::set_permissions(&draft, Permissions::from_mode(0o755)).unwrap();
    fs::rename(draft, &installed).unwrap();
    installed
}

/// The spawner and the `local` plugin.
fn helpers(agent: &Agent) -> Vec<u32> {
    wait_for("the agent has its two helpers", || {
        let children = processes().into_iter().filter(|it| it.parent == agent.process.pid());
        Some(Vec::from_iter(children.map(|process| process.pid))).filter(|pids| pids.len() == 2)
    })
}

struct Writer {
    volume: Volume,
    alloc: String,
    pid: u32,
}

impl Writer {
    /// `task` makes a task of a script, and `data` is where it is to see its volume.
    fn start(agent: &Agent, volume: Volume, data: &str, task: impl Fn(&str) -> Task) -> Self {
        agent.create_volume(&volume);
        let script = format!("DATA={data} NAME={}; {COUNT}", volume.id);
        agent.submit(&Job::service(&volume.id, task(&script)).no_retries().mounting(&volume, data));
        let alloc = agent.wait_for_alloc(&volume.id, "running");
        agent.wait_for_stdout(&alloc, "main", "1\n");
        // Each of its children looks the same for a moment.
        let shells = processes().into_iter().filter(|it| it.argv.contains(&script));
        Self { volume, alloc, pid: shells.map(|process| process.pid).min().unwrap() }
    }

    fn log(&self, agent: &Agent) -> String {
        agent.wait_for_stdout(&self.alloc, "main", "")
    }

    /// It goes on, and its keeper serves this agent.
    #[track_caller]
    fn assert_undisturbed(&self, agent: &Agent) {
        agent.wait_until_adopted(&self.alloc);
        let next = self.log(agent).lines().count() + 2;
        agent.wait_for_stdout(&self.alloc, "main", &format!("\n{next}\n"));
        let exec = agent.cli(&["alloc", "exec", &self.alloc, "/bin/sh", "-c", "echo in"]);
        assert_eq!(exec.succeeds(), "in\n");
        assert!(is_alive(self.pid), "{} has another process", self.volume.id);
    }

    /// Its status comes through, and its log and a fresh mount both have all that it wrote.
    #[track_caller]
    fn finish(&self, agent: &Agent) {
        let (id, alloc) = (&self.volume.id, &self.alloc);
        agent.put(&format!("client/allocation/{alloc}/signal"), &json!({ "Signal": "SIGUSR1" }));
        assert_exited_once(agent, alloc, 3);
        let log = self.log(agent);
        assert_eq!(log, String::from_iter((1..=log.lines().count()).map(|n| format!("{n}\n"))));

        agent.wait_for_claims(id, 0);
        let reader = format!("read-{id}");
        agent.submit(
            &Job::batch(&reader, Task::shell("cat data/rows")).mounting(&self.volume, "data"),
        );
        let reader = agent.wait_for_alloc(&reader, "complete");
        assert_eq!(agent.wait_for_stdout(&reader, "main", ""), log);
    }
}

#[track_caller]
fn assert_exited_once(agent: &Agent, alloc: &str, code: i32) {
    let state = agent.wait_for_task(alloc, "main", |state| state["State"] == "dead");
    let ends = state["Events"].as_array().unwrap().iter().filter(|it| it["Type"] == "Terminated");
    let codes = Vec::from_iter(ends.map(|event| event["ExitCode"].as_i64()));
    assert_eq!(codes, [Some(code.into())], "{state:#}");
}

/// Has an agent whose file is gone start every kind of process that it makes of itself: a spawner,
/// the plugin, a fetcher, and the guard of a shared volume.
fn start_work_with_no_binary(agent: &Agent, name: &str) -> Writer {
    install(&write_file("stranger", "#!/bin/sh\nexit 1\n"));
    for helper in helpers(agent) {
        host::kill(helper);
    }
    let volume = Volume::local(name).with(r#"parameters { disk = "common" }"#);
    let source = format!("{}/v1/regions", agent.address());
    let artifact =
        json!({ "GetterSource": source, "GetterMode": "file", "RelativeDest": "local/a" });
    let task = |script: &str| Task::shell(script).with(json!({ "Artifacts": [artifact] }));
    let writer = Writer::start(agent, volume, "data", task);
    assert!(processes().iter().any(|it| it.argv.iter().any(|word| word == localdisk::GUARD_ARG)));
    writer
}

/// Also has a task end while there is no agent.
fn restart_as(binary: &Path, agent: &mut Agent, name: &str) {
    let (sign, marker) = (scratch().join(name), testkit::marker());
    let script = format!("until [ -e {sign:?} ]; do sleep 0.05; done; exit 7");
    let task = Task::command("/bin/sh", &["-c", &script, &marker]);
    agent.submit(&Job::batch(name, task).no_retries());
    let (alloc, old_helpers) = (agent.wait_for_alloc(name, "running"), helpers(agent));

    let installed = install(binary);
    agent.terminate();
    fs::write(sign, "").unwrap();
    wait_until("the task has ended", || testkit::pids_with(&marker).is_empty());
    agent.restart();

    assert_exited_once(agent, &alloc, 7);
    wait_until("the old helpers have gone", || !old_helpers.iter().any(|pid| is_alive(*pid)));
    assert_eq!(fs::read_link(format!("/proc/{}/exe", agent.local_plugin())).unwrap(), installed);
}

#[test]
fn replacing_the_binary_disturbs_no_task_and_no_volume() {
    isolated(|| {
        let (Some(registry), Some(image)) = (Registry::start(), Image::busybox()) else { return };
        let (Some(_), Some(_)) = (testkit::program("runc"), testkit::program("mkfs.ext4")) else {
            return;
        };
        let (binaries, image) = (binaries(), registry.push(&image, "app:1"));
        let common = scratch().join("common");
        fs::create_dir(&common).unwrap();
        let disks = format!(r#"client {{ disk "common" {{ path = {common:?}, shared = true }} }}"#);
        let agent = Agent::both().installed_at(&install(&binaries[0]));
        let mut agent = agent.registry(&registry).config(&disks).start();

        let container = |script: &str| Task::docker(&image, script);
        let mut writers = vec![
            Writer::start(&agent, Volume::local("plain"), "data", Task::shell),
            Writer::start(&agent, Volume::local("boxed"), "/data", container),
        ];
        for (number, binary) in binaries.iter().enumerate().skip(1) {
            writers.push(start_work_with_no_binary(&agent, &format!("late-{number}")));
            let mounts = volume::mounts();
            restart_as(binary, &mut agent, &format!("brief-{number}"));
            writers.iter().for_each(|writer| writer.assert_undisturbed(&agent));
            assert_eq!(volume::mounts(), mounts);
        }

        writers.iter().for_each(|writer| writer.finish(&agent));
        volume::wait_until_all_are_released();
        wait_until_no_task_is_left();
        agent.cli(&["node", "audit"]).succeeds();
    });
}
