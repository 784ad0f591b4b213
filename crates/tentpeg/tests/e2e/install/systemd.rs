//! The .deb's whole life, in a virtual machine whose first process is a real systemd.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use testkit::{Isolation, wait_for_ok};

use super::Packages;
use crate::harness::BINARY;
use crate::harness::guest::{Guest, Machine};

/// For one wait, and for the whole story. Both allow for emulation on a busy machine.
const PATIENCE: Duration = Duration::from_secs(600);
const DEADLINE: Duration = Duration::from_secs(1800);

/// The guest's libraries are in no package. Busybox's shell would prefer a dpkg of its own.
const DPKG: &str = "/bin/dpkg --force-depends --force-architecture";

const CONFIG: &str = r#"
client {
  network_interface = "lo"
  max_kill_timeout  = "5m"
  options = { "driver.raw_exec.enable" = "1" }
}"#;

/// It stands for whatever sets up the network, and says whether a volume outlasts that.
const NETWORK_UNIT: &str = r#"[Unit]
Wants=network.target
Before=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStop=/bin/sh -c 'echo network goes: $(grep -c /dev/loop /proc/mounts) volumes >/dev/ttyS2'
"#;

const STOPS: [&str; 2] = ["db stops on its volume", "proxy stops"];

#[test]
fn tasks_outlast_all_but_a_shutdown_and_a_removal_which_stop_them_in_order() {
    Isolation::default().deadline(DEADLINE).run(|| {
        testkit::lengthen_waits(PATIENCE);
        let Some(machine) = machine() else { return };
        let guest = machine.boot();
        guest.run(&format!("{DPKG} --install /tentpeg.deb"));
        assert!(guest.try_run("systemctl is-active tentpeg").is_err());
        // It is ready when systemctl returns, so nothing here waits for the API.
        guest.run("systemctl enable --now tentpeg && tentpeg job run -detach /db.nomad.hcl");
        wait_for_lines(&machine, 1);
        let alloc = running_alloc(&guest)["ID"].clone();

        disturb_the_agent(&guest);
        assert_eq!(machine.witnessed_in_order(), ["db starts with []"]);

        guest.power_off();
        let witnessed = machine.witnessed_in_order();
        assert_eq!(witnessed[1..], [STOPS[0], STOPS[1], "network goes: 0 volumes"]);

        let guest = machine.boot();
        assert_eq!(wait_for_lines(&machine, 5)[4..], ["db starts with [saved]"]);
        let again = running_alloc(&guest);
        assert_eq!(again["ID"], alloc);
        assert_eq!(again["TaskStates"]["db"]["Restarts"], 0);

        guest.run("echo nonsense >/etc/tentpeg.d/bad.hcl");
        let said = guest.run(&format!("{DPKG} --purge tentpeg"));
        assert_eq!(machine.witnessed_in_order()[5..], STOPS);
        assert!(said.contains("Keeping /var/lib/tentpeg-volumes"), "{said}");
        assert!(!said.contains("WARNING"), "{said}");
        guest.run("! grep /dev/loop /proc/mounts && ! test -e /etc/tentpeg.d/tentpeg.hcl");
        guest.run("find /var/lib/tentpeg-volumes -type f -size +15000k | grep .");
    });
}

fn machine() -> Option<Machine> {
    let deb = Packages::build()?.deb;
    Machine::with_systemd(|machine| {
        machine.add_tree(Path::new(&deb), "tentpeg.deb");
        machine.add_libraries_of(Path::new(BINARY));
        machine.add_file("etc/tentpeg.d/test.hcl", CONFIG);
        machine.add_file("db.nomad.hcl", include_str!("db.nomad.hcl"));
        machine.add_service("network.service", NETWORK_UNIT);
        machine.add_loop_devices()
    })
}

/// After each of these, the task has the same process, limits and volume. The agent is left stopped.
fn disturb_the_agent(guest: &Guest) {
    let agent = || guest.run("systemctl show --value --property MainPID tentpeg");
    let task = || {
        guest.run(
            "cd /sys/fs/cgroup$(cut -d: -f3 /proc/$(cat /run/db.pid)/cgroup) && pwd && \
             cat memory.max cpu.weight pids.max cgroup.controllers && ls -d /run/tentpeg/*/* && \
             grep /dev/loop /proc/mounts",
        )
    };
    let (before, first) = (task(), agent());
    assert!(before.contains("\n33554432\n"), "{before}");

    guest.run("systemctl reload tentpeg && systemctl daemon-reload");
    guest.run("echo nonsense >/etc/tentpeg.d/bad.hcl && ! systemctl reload tentpeg");
    guest.run("rm /etc/tentpeg.d/bad.hcl");
    assert_eq!((task(), agent()), (before.clone(), first));

    // `start` only waits for the restart that systemd has begun by itself.
    let crash = "systemctl kill --signal=KILL tentpeg && \
        until systemctl show --property NRestarts tentpeg | grep -q =1; do sleep 1; done && \
        systemctl start tentpeg";
    let upgrade = format!("{DPKG} --install /tentpeg.deb && systemctl is-active tentpeg");
    for command in [crash, &upgrade, "systemctl stop tentpeg && systemctl daemon-reexec"] {
        let old = agent();
        guest.run(command);
        assert_ne!(agent(), old, "after {command}");
        assert_eq!(task(), before, "after {command}");
    }
}

#[track_caller]
fn wait_for_lines(machine: &Machine, count: usize) -> Vec<String> {
    wait_for_ok(&format!("{count} lines are witnessed"), || match machine.witnessed_in_order() {
        lines if lines.len() >= count => Ok(lines),
        lines => Err(format!("{lines:?}")),
    })
}

#[track_caller]
fn running_alloc(guest: &Guest) -> Value {
    wait_for_ok("the job's one allocation runs", || {
        let text = guest.try_run("wget -qO- http://127.0.0.1:4646/v1/job/db/allocations")?;
        match &serde_json::from_str::<Vec<Value>>(&text).unwrap()[..] {
            [alloc] if alloc["TaskStates"]["db"]["State"] == "running" => Ok(alloc.clone()),
            _ => Err(text),
        }
    })
}
