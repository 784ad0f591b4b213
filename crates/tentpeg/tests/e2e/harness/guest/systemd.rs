//! A guest whose first process is this host's systemd, with dpkg, and with its disk for its root.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use testkit::{program, wait_for};

use super::{Guest, Machine};
use crate::harness::Program;

pub(super) const KERNEL_FLAGS: &str = "root=/dev/nvme0n1 rootwait rw init=/lib/systemd/systemd \
    systemd.unit=multi-user.target systemd.journald.forward_to_console=1";

/// One command may unpack a package and start an agent.
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// The guest's clock keeps the host's pace, however little of a CPU the guest gets.
const MANAGER_CONFIG: &str = "[Manager]
DefaultTimeoutStartSec=infinity
DefaultTimeoutStopSec=infinity
";

const HOME: &str = "/lib/systemd";
/// Only newer releases have the last.
const PARTS: [&str; 4] = ["systemd", "systemd-journald", "systemd-shutdown", "systemd-executor"];
/// Every target comes too.
const UNITS: [&str; 3] =
    ["systemd-journald.service", "systemd-journald.socket", "systemd-poweroff.service"];
const PROGRAMS: [&str; 7] =
    ["systemctl", "dpkg", "dpkg-deb", "dpkg-split", "tar", "mount", "umount"];

const SHELL_UNIT: &str =
    "[Service]\nEnvironment=SYSTEMD_BUS_TIMEOUT=600\nExecStart=/bin/sh /shell.sh\n";

impl Machine {
    /// `furnish` adds files, which are then written to the disk. Without a kernel or one of the
    /// programs, the test is reported as skipped.
    pub fn with_systemd(furnish: impl FnOnce(&Self) -> Option<()>) -> Option<Self> {
        let mut machine = Self::bare()?;
        machine.has_systemd = true;
        for name in PROGRAMS {
            machine.add_program(&program(name)?, &format!("bin/{name}"));
        }
        machine.add_systemd();
        machine.add_service("shell.service", SHELL_UNIT);
        machine.add_file("shell.sh", include_str!("shell.sh"));
        machine.add_file("var/lib/dpkg/status", "");
        // dpkg insists on it, and does not call it.
        symlink("true", machine.place("bin/ldconfig")).unwrap();
        for directory in ["dev", "proc", "run", "sys", "tmp", "var/log", "var/lib/dpkg/updates"] {
            fs::create_dir_all(machine.place(directory)).unwrap();
        }
        furnish(&machine)?;
        for applet in Program::new(program("busybox")?).run(&["--list"]).succeeds().lines() {
            // A real program stays.
            let _ = symlink("busybox", machine.place(&format!("bin/{applet}")));
        }
        let root = machine.root.to_str().unwrap();
        Program::new(program("mkfs.ext4")?).run(&["-q", "-d", root, "disk"]).succeeds();
        Some(machine)
    }

    fn add_systemd(&self) {
        for part in PARTS.map(|part| Path::new(HOME).join(part)).iter().filter(|it| it.exists()) {
            self.add_program(part, part.to_str().unwrap());
        }
        for entry in Path::new(HOME).join("system").read_dir().unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            let is_wanted = name.ends_with(".target") || UNITS.contains(&&*name);
            if is_wanted && entry.file_type().unwrap().is_file() {
                fs::copy(entry.path(), self.place(&format!("etc/systemd/system/{name}"))).unwrap();
            }
        }
        let journal = "etc/systemd/system/sysinit.target.wants/systemd-journald.service";
        symlink("../systemd-journald.service", self.place(journal)).unwrap();
        self.add_file("etc/systemd/system.conf", MANAGER_CONFIG);
        self.add_file("etc/machine-id", &format!("{}\n", "1".repeat(32)));
        self.add_file("etc/os-release", "ID=guest\n");
    }

    /// Adds a unit that starts at each boot.
    pub fn add_service(&self, name: &str, text: &str) {
        self.add_file(&format!("etc/systemd/system/{name}"), text);
        let link = self.place(&format!("etc/systemd/system/multi-user.target.wants/{name}"));
        symlink(format!("../{name}"), link).unwrap();
    }
}

impl Guest {
    /// Has systemd shut the guest down, and waits until it is off.
    #[track_caller]
    pub fn power_off(mut self) {
        self.begin("systemctl start --no-block poweroff.target");
        let status = wait_for("the guest is off", || self.qemu.try_wait().unwrap());
        assert!(status.success(), "qemu ended with {status}");
    }
}
