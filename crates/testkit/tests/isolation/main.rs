//! Isolation as seen from inside, and what is left of it outside.

mod cap;

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use testkit::{Isolation, cgroup_mounts, isolated, marker, pids_with, wait_for, wait_until};

/// Tells the `subject` test what to do, and where to write the path of its scratch directory.
const ACT: &str = "SUBJECT_ACT";
const REPORT: &str = "SUBJECT_REPORT";
const MARKER: &str = "SUBJECT_MARKER";

#[test]
fn the_view_inside_is_private() {
    isolated(|| {
        assert_eq!(testkit::processes(), []);
        assert_eq!(fs::read_dir("/run").unwrap().count(), 0);
        assert_eq!(std::env::temp_dir(), testkit::scratch());
        assert_eq!(fs::read_to_string("/proc/net/dev").unwrap().matches(':').count(), 1);
        let listener = TcpListener::bind("127.0.0.1:4646").unwrap();
        TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let roots: Vec<_> = cgroup_mounts().into_iter().map(|mount| mount.path).collect();
        assert!(!roots.is_empty());
        for cgroup in testkit::cgroups() {
            assert!(roots.contains(&cgroup) || cgroup.ends_with("testkit"), "{cgroup:?}");
        }
    });
}

#[test]
fn orphans_are_reaped() {
    isolated(|| {
        let orphan = Command::new("sh").args(["-c", "true & echo $!"]).output().unwrap().stdout;
        let entry = Path::new("/proc").join(String::from_utf8(orphan).unwrap().trim());
        wait_until("the orphan is reaped", || !entry.exists());
    });
}

#[test]
fn each_call_gets_its_own_view() {
    let has_v2 = || cgroup_mounts().iter().any(|mount| mount.file_system == "cgroup2");
    let host_has_v2 = has_v2();
    isolated(|| assert_eq!(has_v2(), host_has_v2));
    Isolation::default().cgroup_v1_only().run(|| assert!(!has_v2()));
}

#[test]
fn nothing_is_left_however_a_test_ends() {
    if !testkit::is_root() {
        return;
    }
    for (act, passes, says) in [
        ("pass", true, "1 passed"),
        ("panic", false, "the subject's own words"),
        ("overrun", false, "passed its deadline"),
        ("exit", false, "never finished the test's body"),
        ("be killed", false, ""),
    ] {
        let (report, marker) = (tempfile::NamedTempFile::new().unwrap(), marker());
        let mut command = subject_command(act);
        let mut child = command.env(REPORT, report.path()).env(MARKER, &marker).spawn().unwrap();
        let reported = || fs::read_to_string(&report).ok().filter(|path| !path.is_empty());
        if act == "be killed" {
            wait_for("the subject has made its mess", reported);
            child.kill().unwrap();
        }
        let output = child.wait_with_output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() == passes && text.contains(says), "{act}: {text}");

        // On a slow machine the deadline can strike before the report.
        if let Some(scratch) = reported().map(PathBuf::from) {
            wait_until("the scratch directory is gone", || !scratch.exists());
            let name = scratch.file_name().unwrap();
            assert!(cgroup_mounts().iter().all(|mount| !mount.path.join(name).exists()), "{act}");
        }
        assert!(pids_with(&marker).is_empty(), "{act}");
    }
}

#[test]
fn a_skip_is_visible_and_fails_in_ci() {
    if !testkit::is_root() {
        return;
    }
    let output = subject_command("skip").env_remove("CI").output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("SKIPPED subject: needs `no-such`"));
    assert!(!subject_command("skip").env("CI", "true").output().unwrap().status.success());
}

fn subject_command(act: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.args(["subject", "--exact", "--ignored"]).env(ACT, act);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[test]
#[ignore = "the other tests run it"]
fn subject() {
    let Ok(act) = std::env::var(ACT) else { return };
    let deadline = Duration::from_secs(if act == "overrun" { 2 } else { 300 });
    Isolation::default().deadline(deadline).run(|| {
        if act == "skip" {
            return assert_eq!(testkit::program("no-such"), None);
        }
        let marker = std::env::var(MARKER).unwrap();
        let mut sleeper = Command::new("sleep").args(["1000", &marker]).spawn().unwrap();
        for hierarchy in cgroup_mounts() {
            let cgroup = hierarchy.path.join("outer/inner");
            fs::create_dir_all(&cgroup).unwrap();
            for (file, frozen) in [("freezer.state", "FROZEN"), ("cgroup.freeze", "1")] {
                if cgroup.join(file).exists() {
                    fs::write(cgroup.join("cgroup.procs"), sleeper.id().to_string()).unwrap();
                    fs::write(cgroup.join(file), frozen).unwrap();
                }
            }
        }
        fs::write(std::env::var(REPORT).unwrap(), testkit::scratch().to_str().unwrap()).unwrap();
        match act.as_str() {
            "pass" => {}
            "panic" => panic!("the subject's own words"),
            "exit" => std::process::exit(0),
            _ => drop(sleeper.wait()),
        }
    });
}
