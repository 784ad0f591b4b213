//! Follows `docs/clusters.md`, by running its own blocks.
//!
//! A machine is an address on loopback, and a directory that holds its `/etc`, `/var` and home.
//! The test stands in for the package, for systemd, and for `scp` and `chown`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use testkit::{isolated, scratch, wait_for_ok};

use crate::harness::*;

const PAGE: &str = include_str!("../../../../../docs/clusters.md");
const UNIT: &str = include_str!("../../../../../packaging/tentpeg.service");
const WORKSTATION: &str = "the workstation";
const MACHINES: [&str; 4] = ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4"];

/// What a block's shell has before it, and keeps for the next on that machine.
const SHELL: &str = r#"
set -euo pipefail
cd ~
[ ! -e .exports ] || . ./.exports
trap 'export -p > ~/.exports' EXIT
tentpeg() { "$BINARY" "$@"; }
etcdctl() { "$ETCDCTL" --dial-timeout 30s --command-timeout 30s "$@"; }
chown() { shift; ls "$@"; }
systemctl() { [ "$1" = enable ] || echo "${@: -1}" > .restart; }
scp() { local all=("${@/#root@/$MACHINES/}"); cp "${all[@]/:/}"; }
"#;

struct Site {
    etcd: PathBuf,
    shell: Program,
    /// By unit and machine.
    services: BTreeMap<(String, &'static str), Running>,
}

impl Site {
    fn new() -> Option<Self> {
        let ip = Program::new(testkit::program("ip")?);
        for machine in MACHINES {
            ip.run(&["address", "add", &format!("{machine}/32"), "dev", "lo"]).succeeds();
            for directory in ["etc/default", "etc/tentpeg.d"] {
                fs::create_dir_all(root(machine).join(directory)).unwrap();
            }
        }
        fs::create_dir_all(root(WORKSTATION)).unwrap();
        let shell = Program::new(testkit::program("bash")?)
            .env("BINARY", BINARY)
            .env("ETCDCTL", testkit::program("etcdctl")?.to_str()?)
            .env("MACHINES", scratch().join("machines").to_str()?);
        Some(Self { etcd: testkit::program("etcd")?, shell, services: BTreeMap::new() })
    }

    fn start(&self, machine: &str, script: &str) -> Running {
        let root = root(machine).display().to_string();
        // The workstation's blocks name only other machines' files.
        let script = match machine {
            WORKSTATION => script.to_owned(),
            _ => script
                .replace("/etc/", &format!("{root}/etc/"))
                .replace("/var/", &format!("{root}/var/")),
        };
        let shell = self.shell.clone().env("HOME", &root).env("IP", machine);
        shell.start(&["-c", &format!("{SHELL}{script}")])
    }

    /// Runs a block wherever it says, and waits until the services that it restarts are up.
    fn follow(&mut self, block: &str) {
        let places = block.lines().next().and_then(|line| line.strip_prefix("# On "));
        let places = places.expect("a block begins by saying where it runs");
        let machines = MACHINES.into_iter().chain([WORKSTATION]).filter(|it| places.contains(it));
        let machines = Vec::from_iter(machines);
        assert!(!machines.is_empty(), "there is no such machine as {places}");
        for machine in machines {
            self.start(machine, block).wait().succeeds();
            let order = root(machine).join(".restart");
            if let Ok(unit) = fs::read_to_string(&order) {
                fs::remove_file(order).unwrap();
                self.restart(unit.trim(), machine);
            }
        }
        for ((unit, _), service) in &self.services {
            let is_etcd = unit == "etcd";
            service.wait_for_output(if is_etcd {
                "ready to serve"
            } else {
                "connected to a server"
            });
        }
    }

    fn restart(&mut self, unit: &str, machine: &'static str) {
        self.stop(unit, machine);
        let script = if unit == "etcd" {
            format!("set -a; . /etc/default/etcd; exec {:?}", self.etcd)
        } else {
            // These machines share a host name, and have no default route.
            let command = UNIT.lines().find(|line| line.starts_with("ExecStart=")).unwrap();
            let (_, arguments) = command.split_once(' ').unwrap();
            format!(r#"exec "$BINARY" {arguments} -node=$IP -network-interface=lo"#)
        };
        self.services.insert((unit.to_owned(), machine), self.start(machine, &script));
    }

    fn stop(&mut self, unit: &str, machine: &'static str) {
        if let Some(mut service) = self.services.remove(&(unit.to_owned(), machine)) {
            let _ended = service.signal(Signal::TERM).wait();
        }
    }

    #[track_caller]
    fn wait_until_it_says(&self, machine: &str, line: &str, phrase: &str, times: usize) -> String {
        wait_for_ok(&format!("`{line}` says {phrase:?} {times} times"), || {
            let said = self.start(machine, line).wait();
            let is_so = said.stdout.matches(phrase).count() >= times;
            if is_so { Ok(said.stdout) } else { Err(said.stdout + &said.stderr) }
        })
    }

    /// Waits until the counter has written this many lines.
    #[track_caller]
    fn counted(&self, machine: &str, lines: usize) -> String {
        self.wait_until_it_says(machine, "tentpeg alloc logs -job counter", "has counted", lines)
    }

    #[track_caller]
    fn assert_refused(&self, machine: &str, line: &str, phrase: &str) {
        let said = self.start(machine, line).wait();
        assert!(!said.status.success() && said.stderr.contains(phrase), "{line}: {}", said.stderr);
    }
}

fn root(machine: &str) -> PathBuf {
    scratch().join("machines").join(machine.replace(' ', "-"))
}

#[test]
fn the_page_takes_a_running_job_from_one_machine_to_a_secured_cluster() {
    isolated(|| {
        let Some(mut site) = Site::new() else { return };
        let mut first_lines = None;
        for block in PAGE.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            site.follow(block);
            if block.contains("job run") {
                first_lines = Some(site.counted(MACHINES[0], 1));
            }
        }
        site.wait_until_it_says(WORKSTATION, "tentpeg server members", "alive", 3);
        site.wait_until_it_says(WORKSTATION, "tentpeg node status", "ready", 2);

        site.assert_refused(WORKSTATION, "NOMAD_TOKEN= tentpeg job status", "Permission denied");
        let uncertified = "NOMAD_CLIENT_CERT= NOMAD_CLIENT_KEY= tentpeg job status";
        site.assert_refused(WORKSTATION, uncertified, "failed");
        site.assert_refused(MACHINES[3], "tentpeg job status", "Permission denied");
        let as_server = "ETCDCTL_CERT=/etc/tentpeg/global-client-etcd.pem \
                         ETCDCTL_KEY=/etc/tentpeg/global-client-etcd-key.pem";
        let elsewhere = format!("{as_server} etcdctl get elsewhere");
        site.assert_refused(MACHINES[0], &elsewhere, "permission denied");

        // The cluster needs no one machine, and the task needs no agent.
        site.stop("tentpeg", MACHINES[0]);
        site.stop("etcd", MACHINES[0]);
        site.wait_until_it_says(WORKSTATION, "tentpeg namespace apply qa", "qa", 1);
        site.restart("tentpeg", MACHINES[0]);

        let so_far = site.counted(WORKSTATION, 1).lines().count();
        let lines = site.counted(WORKSTATION, so_far + 1);
        assert!(lines.starts_with(&first_lines.unwrap()), "{lines}");
        assert_eq!(lines.matches("Found").count(), 1, "the task has restarted:\n{lines}");
    });
}
