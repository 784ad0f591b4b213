//! `tentpeg dev`: the first thing that a newcomer runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use testkit::{isolated, marker, pids_with, scratch, wait_until};

use crate::harness::*;
use crate::manual::Page;

const HELLO: &str = include_str!("../../../../../examples/hello.nomad.hcl");
const BATCH: &str = include_str!("../../../../../examples/batch.nomad.hcl");
const LIFECYCLE: &str = include_str!("../../../../../examples/lifecycle.nomad.hcl");

/// Where the cluster under test keeps its directory.
struct Temporary(PathBuf);

impl Temporary {
    fn new() -> Self {
        let path = scratch().join("tmp");
        fs::create_dir(&path).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o1777)).unwrap();
        Self(path)
    }

    fn used_by(&self, program: Program) -> Program {
        program.env("TMPDIR", self.0.to_str().unwrap())
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        wait_until_nothing_is_left();
        let left: Vec<_> = self.0.read_dir().unwrap().collect();
        assert!(left.is_empty(), "{left:?}");
    }
}

/// A job that prints nothing, and whose daemon leaves its session and its parent.
fn write_daemon_job(marker: &str) {
    let script = format!("(setsid sleep 86400 {marker} &); exec sleep 86400");
    write_file("daemon.json", &Job::service("daemon", Task::shell(&script)).0.to_string());
}

#[test]
fn each_ending_signal_leaves_nothing_behind() {
    isolated(|| {
        let (temporary, marker) = (Temporary::new(), marker());
        write_file("hello.hcl", HELLO);
        write_daemon_job(&marker);
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            let mut dev =
                temporary.used_by(Program::tentpeg()).start(&["dev", "hello.hcl", "daemon.json"]);
            dev.wait_for_output("hello.app[0]/greeter | Hello from Tentpeg!");
            wait_until("the daemon runs", || pids_with(&marker).len() == 1);
            assert!(temporary.0.read_dir().unwrap().next().is_some());
            let output = dev.signal(signal).wait().succeeds();
            assert!(output.ends_with("Nothing is left behind.\n"), "{output}");
            assert!(pids_with(&marker).is_empty());
            temporary.assert_nothing_is_left();
        }
    });
}

#[test]
fn without_root_it_runs_and_says_what_is_off() {
    isolated(|| {
        let Some(setpriv) = testkit::program("setpriv") else { return };
        let (temporary, marker) = (Temporary::new(), marker());
        write_file("hello.hcl", HELLO);
        write_daemon_job(&marker);
        let mut dev = temporary.used_by(Program::new(setpriv)).start_tentpeg_as_nobody(&[
            "dev",
            "hello.hcl",
            "daemon.json",
        ]);
        dev.wait_for_output("| Hello from Tentpeg!");
        wait_until("the daemon runs", || pids_with(&marker).len() == 1);
        let output = dev.signal(Signal::INT).wait().succeeds();
        assert!(output.contains("isolation is off"), "{output}");
        temporary.assert_nothing_is_left();
    });
}

#[test]
fn a_closed_output_stops_it_though_its_tasks_are_silent() {
    isolated(|| {
        let temporary = Temporary::new();
        write_daemon_job(&marker());
        let pipeline = format!("set -o pipefail; {BINARY} dev daemon.json | grep -q Started");
        let outcome = temporary.used_by(Program::new("bash")).run(&["-c", &pipeline]).exits_with(0);
        assert!(outcome.stderr.ends_with("Nothing is left behind.\n"), "{}", outcome.stderr);
        temporary.assert_nothing_is_left();
    });
}

#[test]
fn a_bad_job_file_starts_no_cluster() {
    isolated(|| {
        let temporary = Temporary::new();
        write_file("hello.hcl", HELLO);
        write_file("bad.hcl", &BATCH.replace("raw_exec", "raw-exec"));
        let outcome = temporary
            .used_by(Program::tentpeg())
            .run(&["dev", "hello.hcl", "bad.hcl"])
            .exits_with(1);
        assert!(
            outcome.stdout.is_empty() && outcome.stderr.contains("bad.hcl:22:"),
            "{}",
            outcome.stderr
        );
        temporary.assert_nothing_is_left();
    });
}

#[test]
fn it_shows_the_examples_and_whatever_is_submitted_later() {
    isolated(|| {
        let cli = Program::tentpeg();
        write_file("batch.hcl", BATCH);
        let mut dev = cli.start(&["dev", "-var", "shards=2", "batch.hcl"]);
        dev.wait_for_output("sums.shard[0]/add | The numbers from 1 to 1000 add up to 500500.");
        dev.wait_for_output("sums.shard[1]/add | The numbers from 1001 to 2000");
        dev.wait_for_output("Nothing is running now");

        cli.clone().stdin(LIFECYCLE).run(&["run", "-"]).succeeds();
        dev.wait_for_output("/report | The journal has 3 lines.");
        cli.run(&["init"]).succeeds();
        cli.run(&["run", "-var=greeting=Howdy", "example.nomad.hcl"]).succeeds();
        dev.wait_for_output("example.app[0]/greeter | Howdy from port ");

        let failing = Job::batch("failing", Task::shell("printf oops >&2; exit 3")).no_retries();
        cli.clone().stdin(&failing.0.to_string()).run(&["run", "-"]).succeeds();
        dev.wait_for_output("failing.group[0]/main ! oops\n");
        dev.wait_for_output("Exit Code: 3");
        let _unplaced =
            cli.stdin(&HELLO.replace("= 32", "= 99000000")).run(&["run", "-"]).exits_with(2);
        dev.wait_for_output(r#"Dimension "memory" exhausted"#);
        dev.signal(Signal::INT).wait().succeeds();
    });
}

/// A shell, as root or as nobody, that has the binary on its `PATH` and no checkout.
fn in_shell(as_root: bool, temporary: &Temporary, script: &str) -> Option<Running> {
    let bin = Path::new(binary_for_anyone()).parent().unwrap().display();
    let id = if as_root { 0 } else { 65534 };
    let user = [format!("--reuid={id}"), format!("--regid={id}")];
    let script = format!("cd tmp\nPATH={bin}:$PATH\n{script}");
    let shell = temporary.used_by(Program::new(testkit::program("setpriv")?));
    Some(shell.start(&[&user[0], &user[1], "--clear-groups", "sh", "-c", &script]))
}

fn the_readmes_story(as_root: bool) {
    let (temporary, readme) = (Temporary::new(), Page::named("README.md"));
    let first = format!("exec {}", readme.block_with("agent -dev"));
    let Some(mut agent) = in_shell(as_root, &temporary, &first) else { return };
    volume::wait_for_the_default_pool();
    let second = format!("set -e\n{}", readme.block_with("job init"));
    let output = in_shell(as_root, &temporary, &second).unwrap().wait().succeeds();
    assert!(output.contains(r#"Task "count": running"#), "{output}");
    wait_until("the counter has counted", || {
        let logs = Program::tentpeg().run(&["alloc", "logs", "-job", "counter"]);
        logs.stdout.contains("has counted to 2.")
    });
    agent.signal(Signal::INT).wait().succeeds();
    wait_until_nothing_is_left();

    // The reader's eyes and Ctrl-C are all that is added.
    let lines = readme.block_with("kill -9");
    let (before, last) = lines.trim_end().rsplit_once('\n').unwrap();
    let before = before.replace("sleep 5", "until [ -e seen ]; do sleep 0.1; done");
    let script = format!("{before}\necho KILLED\nexec {last}");
    let mut story = in_shell(as_root, &temporary, &script).unwrap();
    story.wait_for_output("has counted to 2.");
    write_file("tmp/seen", "");
    story.wait_for_output("KILLED");
    let counted = story.output().split("KILLED").next().unwrap().matches("has counted").count();
    story.wait_for_output(&format!("has counted to {}.", counted + 3));
    let output = story.signal(Signal::INT).wait().succeeds();
    let counts = |text: &str| {
        let lines = text.lines().filter_map(|line| line.split_once("| Process "));
        Vec::from_iter(lines.map(|(_, rest)| rest.to_owned()))
    };
    let (before, after) = output.split_once("KILLED").unwrap();
    let (before, after) = (counts(before), counts(after));
    let pid = before[0].split(' ').next().unwrap();
    let unbroken = (1..=after.len()).map(|count| format!("{pid} has counted to {count}."));
    assert!(after.len() > counted && after == Vec::from_iter(unbroken), "{output}");
    wait_until_nothing_is_left();

    // Ctrl-C stopped the task, and kept its numbers.
    let mut again = in_shell(as_root, &temporary, &format!("exec {last}")).unwrap();
    again.wait_for_output(&format!("has counted to {}.", after.len() + 3));
    let output = again.signal(Signal::INT).wait().succeeds();
    assert!(
        output.matches("Found 0 numbers").count() < output.matches("Found ").count(),
        "{output}"
    );
    wait_until_nothing_is_left();
}

#[test]
fn the_readmes_service_keeps_its_data_and_outlives_its_agent() {
    isolated(|| the_readmes_story(true));
}

#[test]
fn the_readmes_story_holds_without_root() {
    isolated(|| the_readmes_story(false));
}
