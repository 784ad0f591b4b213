//! Pid 1 of the test's namespaces: builds the private view of the host, then reaps orphans.

use std::ffi::CString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount_change, unmount};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::process::{Pid, Signal, WaitOptions, set_parent_process_death_signal, wait};
use rustix::thread::UnshareFlags;

use crate::cgroup_tree::{self, CgroupTree};
use crate::stage::{Stage, relay};
use crate::{cgroup_mounts, scratch};

pub(crate) fn run(call: usize, cgroup_v1_only: bool) -> Result<i32> {
    ensure!(std::process::id() == 1, "init is not in a namespace of its own");
    set_parent_process_death_signal(Some(Signal::KILL))?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount("proc", Path::new("/proc"), "")?;
    // A network namespace does not hide the host's Unix sockets. An empty /run does.
    mount("tmpfs", Path::new("/run"), "mode=755")?;
    enter_cgroups(cgroup_v1_only)?;
    mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC)?;
    raise_loopback().context("bring loopback up")?;

    let body = Pid::from_child(&Stage::Body.command(call)?.spawn().context("start the test")?);
    let status = loop {
        match rustix::io::retry_on_intr(|| wait(WaitOptions::empty()))? {
            Some((pid, status)) if pid == body => break status,
            _ => {}
        }
    };
    // Init cannot finish its exit beside a frozen process. Kill first, so that none freezes again.
    // Process group 1 stands for `kill(-1)`: every other process in this namespace.
    let _ = rustix::process::kill_process_group(Pid::INIT, Signal::KILL);
    cgroup_tree::thaw(cgroup_mounts().iter().map(|mount| mount.path.as_path()));
    relay(ExitStatus::from_raw(status.as_raw()))
}

/// Moves the calling thread into new namespaces.
#[expect(deprecated, reason = "only unsharing descriptors is unsound, and no caller asks for that")]
pub(crate) fn unshare(namespaces: UnshareFlags) -> Result<()> {
    rustix::thread::unshare(namespaces).with_context(|| format!("unshare {namespaces:?}"))
}

/// Makes the test's cgroups the root of every hierarchy.
fn enter_cgroups(v1_only: bool) -> Result<()> {
    CgroupTree::named_after(&scratch())?.join()?;
    unshare(UnshareFlags::NEWCGROUP)?;
    for hierarchy in cgroup_mounts() {
        let path = &hierarchy.path;
        unmount(path, UnmountFlags::DETACH).with_context(|| format!("unmount {path:?}"))?;
        if hierarchy.file_system == "cgroup" {
            let mut options = hierarchy.options;
            options.retain(|option| selects_hierarchy(option));
            mount("cgroup", path, &options.join(","))?;
        } else if !v1_only {
            mount("cgroup2", path, "")?;
            let leaf = path.join("testkit");
            std::fs::create_dir_all(&leaf)?;
            cgroup_tree::join(&leaf)?;
            cgroup_tree::hand_down_controllers(path)?;
        }
    }
    Ok(())
}

/// A v1 hierarchy is known by its name and its controllers.
fn selects_hierarchy(option: &str) -> bool {
    let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut names = memberships.lines().filter_map(|line| line.split(':').nth(1));
    names.any(|names| names.split(',').any(|name| name == option))
}

fn mount(file_system: &str, path: &Path, options: &str) -> Result<()> {
    let options = CString::new(options)?;
    rustix::mount::mount(file_system, path, file_system, MountFlags::empty(), options.as_c_str())
        .with_context(|| format!("mount {file_system} on {path:?}"))
}

/// `ip link set lo up`, as one message of rtnetlink(7).
fn raise_loopback() -> Result<()> {
    const LENGTH: u32 = 32;
    const RTM_NEWLINK: u16 = 16;
    const REQUEST_WITH_ACK: u16 = 0x1 | 0x4;
    const LOOPBACK_INDEX: u32 = 1;
    const IFF_UP: u32 = 1;
    let request = [
        &LENGTH.to_ne_bytes()[..],
        &RTM_NEWLINK.to_ne_bytes(),
        &REQUEST_WITH_ACK.to_ne_bytes(),
        &[0; 12], // sequence, port, address family and device type
        &LOOPBACK_INDEX.to_ne_bytes(),
        &IFF_UP.to_ne_bytes(), // flags
        &IFF_UP.to_ne_bytes(), // which of them to change
    ];
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(&socket, &request.concat(), SendFlags::empty())?;
    let mut reply = [0; 20];
    rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    let error = -i32::from_ne_bytes([a, b, c, d]);
    ensure!(error == 0, std::io::Error::from_raw_os_error(error));
    Ok(())
}
