//! What any agent needs of its host: the kernel, root, limits and the clock.

use node::Unattended;
use rustix::process::{Resource, getrlimit};

use super::check::{Check, Verdict};
use super::sudo;
use crate::agent::unattended;

const OLDEST_KERNEL: [u32; 2] = [5, 6];

/// An agent holds a few for each task, and a server one for each node and client.
const FEWEST_OPEN_FILES: u64 = 1024;
const AMPLE_OPEN_FILES: u64 = 16_384;
/// What one task may have by default.
const AMPLE_PROCESSES: u64 = 8192;

/// Each with the least that will do, which is the kernel's smallest default, and what to set.
const SYSCTLS: [(&str, u64, u64); 3] = [
    ("kernel.pid_max", 32_768, 4_194_304),
    ("fs.inotify.max_user_instances", 128, 1024),
    ("fs.inotify.max_user_watches", 8192, 524_288),
];

pub(super) fn checks() -> Vec<Check> {
    vec![
        Check::new("kernel", || vec![kernel(&rustix::system::uname().release().to_string_lossy())]),
        Check::new("user", || vec![user()]),
        Check::new("limits", limits),
        Check::new("clock", || vec![clock()]),
        Check::new("tasks", tasks),
    ]
}

fn kernel(release: &str) -> Verdict {
    let numbers = release.split(|it: char| !it.is_ascii_digit()).map(|it| it.parse().unwrap_or(0));
    let [major, minor] = OLDEST_KERNEL;
    match numbers.take(2).ge(OLDEST_KERNEL) {
        true => Verdict::ok(format!("Linux {release}")),
        false => Verdict::failure(
            format!("Linux {release} is too old"),
            format!("Boot Linux {major}.{minor} or later."),
        ),
    }
}

fn user() -> Verdict {
    match linux::is_root() {
        true => Verdict::ok("root"),
        false => Verdict::warning(
            "not root: some checks are skipped, and a node would have no containers or limits",
            "Run the agent as root, and this as `sudo tentpeg doctor`.",
        ),
    }
}

fn limits() -> Vec<Verdict> {
    // An agent raises its soft limit to the hard one.
    let files = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let few_files = (files < AMPLE_OPEN_FILES).then(|| {
        let verdict = if files < FEWEST_OPEN_FILES { Verdict::failure } else { Verdict::warning };
        verdict(
            format!("a process may open only {files} files"),
            "Give the agent LimitNOFILE=524288 in its unit, or `ulimit -n 524288` in its shell.",
        )
    });
    let processes = getrlimit(Resource::Nproc).current.filter(|most| *most < AMPLE_PROCESSES);
    let few_processes = processes.map(|most| {
        Verdict::warning(
            format!("each user's tasks may have only {most} processes and threads"),
            "Give the agent LimitNPROC=infinity in its unit, or `ulimit -u unlimited` in its shell.",
        )
    });
    let troubles = few_files.into_iter().chain(few_processes);
    let well = format!("{files} open files; enough processes and inotify watches");
    Verdict::ok_unless(troubles.chain(SYSCTLS.into_iter().filter_map(sysctl)), well)
}

fn sysctl((name, least, ample): (&str, u64, u64)) -> Option<Verdict> {
    let text = std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?;
    let value = text.trim().parse::<u64>().ok().filter(|value| *value < least)?;
    let fix = format!("Run `{}sysctl -w {name}={ample}`, and keep it in /etc/sysctl.d.", sudo());
    Some(Verdict::warning(format!("{name} is only {value}"), fix))
}

fn clock() -> Verdict {
    match linux::is_clock_synchronised() {
        Ok(true) => Verdict::ok("synchronised"),
        Ok(false) => Verdict::warning(
            "no time service keeps it right, and certificates, tokens and schedules go by it",
            set_the_clock(),
        ),
        Err(error) => Verdict::skipped(format!("cannot ask the kernel: {error}")),
    }
}

pub(super) fn set_the_clock() -> String {
    format!("Run `{}timedatectl set-ntp true`, or start chrony.", sudo())
}

fn tasks() -> Vec<Verdict> {
    if !linux::is_root() {
        return vec![Verdict::skipped("only root can look for tasks that have no agent")];
    }
    let warn = |left| Verdict::warning(unattended::trouble(&left), unattended::fix(&left) + ".");
    Verdict::ok_unless(Unattended::find(None).into_iter().map(warn), "none is without its agent")
}

#[cfg(test)]
mod tests {
    use super::super::check::Status;
    use super::*;

    #[test]
    fn a_kernel_is_judged_by_its_first_two_numbers() {
        for release in ["5.6.0", "5.10-rc1", "6.1.0-13-amd64", "10.0"] {
            assert_eq!(kernel(release).status, Status::Ok, "{release}");
        }
        for release in ["5.4.0-150-generic", "4.19.300", ""] {
            assert_eq!(kernel(release).status, Status::Failure, "{release}");
        }
    }
}
