//! Faults done to the host behind Tentpeg's back, all inside the test's own namespaces.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, UnmountFlags};
use rustix::process::{Pid, Signal};
use testkit::{is_alive, wait_for, wait_until};

use super::volume::MOUNT_ROOTS;
use super::{Agent, write_file};

#[track_caller]
pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

/// Returns once every thread of the process has stopped.
#[track_caller]
pub fn stop(pid: u32) {
    signal(pid, Signal::STOP);
    wait_until(&format!("process {pid} has stopped"), || {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let mut statuses = threads.flat_map(|it| fs::read_to_string(it.path().join("status")));
        statuses.all(|status| status.contains("(stopped)"))
    });
}

/// It may be dead already, as a task's main process dies with its keeper.
#[track_caller]
pub fn kill(pid: u32) {
    let _ = rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::KILL);
    wait_until_dead(pid);
}

#[track_caller]
pub fn wait_until_dead(pid: u32) {
    wait_until(&format!("process {pid} is dead"), || !is_alive(pid));
}

#[track_caller]
pub fn parent_of(pid: u32) -> u32 {
    testkit::processes().iter().find(|process| process.pid == pid).expect("it is alive").parent
}

/// Does `work` in the network namespace of `pid`.
pub fn in_network_of<T: Send>(pid: u32, work: impl FnOnce() -> T + Send) -> T {
    let namespace = File::open(format!("/proc/{pid}/ns/net")).unwrap();
    let enter_and_work = || {
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(enter_and_work).join().unwrap())
}

/// The directories of an allocation's attempts, in every cgroup hierarchy.
pub fn cgroups_of(alloc: &str) -> Vec<PathBuf> {
    let mut cgroups = testkit::cgroups();
    cgroups.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with(alloc));
    cgroups
}

/// The directory of an allocation's one attempt that has this file, such as `pids.max`.
pub fn cgroup_with(alloc: &str, file: &str) -> Option<PathBuf> {
    cgroups_of(alloc).into_iter().find(|cgroup| cgroup.join(file).exists())
}

pub fn pids_in(cgroup: &Path) -> Vec<u32> {
    let listed = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    listed.lines().map(|pid| pid.parse().unwrap()).collect()
}

/// Freezes a cgroup of either version, and waits until it is frozen.
#[track_caller]
pub fn freeze(cgroup: &Path) {
    let (control, order, state, frozen) = match cgroup.join("freezer.state").exists() {
        true => ("freezer.state", "FROZEN", "freezer.state", "FROZEN"),
        false => ("cgroup.freeze", "1", "cgroup.events", "frozen 1"),
    };
    wait_until("the cgroup is frozen", || {
        fs::write(cgroup.join(control), order).unwrap();
        fs::read_to_string(cgroup.join(state)).unwrap().contains(frozen)
    });
}

/// The directories of an allocation that can be frozen: v2's, then v1's.
pub fn freezers_of(alloc: &str) -> Vec<PathBuf> {
    ["cgroup.freeze", "freezer.state"].iter().filter_map(|file| cgroup_with(alloc, file)).collect()
}

/// The run directory of the only node on the host.
pub fn run_dir() -> PathBuf {
    fs::read_dir("/run/tentpeg").unwrap().next().unwrap().unwrap().path()
}

/// Leaves of a node what a reboot would: no process, cgroup, mount or run directory, and a new boot
/// id.
#[track_caller]
pub fn reboot(node: &mut Agent, allocs: &[&str]) {
    if is_alive(node.process.pid()) {
        node.kill();
    }
    for cgroup in allocs.iter().flat_map(|alloc| cgroups_of(alloc)) {
        let members = pids_in(&cgroup);
        // The keeper goes first, or it would record the task's end.
        // A member may have exited since it was listed.
        let alive = testkit::processes().into_iter().filter(|it| members.contains(&it.pid));
        let parents = alive.map(|it| it.parent);
        let keepers: Vec<_> = parents.filter(|parent| !members.contains(parent)).collect();
        keepers.into_iter().for_each(kill);
        members.into_iter().for_each(kill);
        wait_until("the cgroup is removed", || fs::remove_dir(&cgroup).is_ok());
    }
    for run_dir in fs::read_dir("/run/tentpeg").unwrap().map(|entry| entry.unwrap().path()) {
        if allocs.iter().any(|alloc| run_dir.join("attempts").join(alloc).exists()) {
            let mount_root = Path::new(MOUNT_ROOTS).join(run_dir.file_name().unwrap());
            rustix::mount::unmount(&mount_root, UnmountFlags::DETACH).unwrap();
            linux::remove_tree(&mount_root).unwrap();
            fs::remove_dir_all(run_dir).unwrap();
        }
    }
    let boot_id = write_file("boot_id", "0badb007-0000-4000-8000-000000000000\n");
    rustix::mount::mount_bind(boot_id, "/proc/sys/kernel/random/boot_id").unwrap();
}

/// It is unmounted when dropped.
#[must_use]
pub struct Mounted(PathBuf);

impl Mounted {
    pub fn bind(source: &Path, target: &Path) -> Self {
        rustix::mount::mount_bind(source, target).unwrap();
        Self(target.to_owned())
    }

    pub fn new(file_system: &str, target: &Path, options: &str) -> Self {
        fs::create_dir_all(target).unwrap();
        let options = CString::new(options).unwrap();
        rustix::mount::mount("test", target, file_system, MountFlags::empty(), &*options).unwrap();
        Self(target.to_owned())
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let _ = rustix::mount::unmount(&self.0, UnmountFlags::DETACH);
    }
}

/// A FUSE mount that never answers, as with a dead NFS server. Whoever touches it hangs until it is
/// dropped, or the test dies.
#[must_use]
pub struct HungMount {
    _mount: Mounted,
    device: File,
}

impl HungMount {
    /// Without FUSE, the test is reported as skipped.
    #[track_caller]
    pub fn over(target: &Path) -> Option<Self> {
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let Ok(device) = rustix::fs::open("/dev/fuse", flags, Mode::empty()) else {
            testkit::skip("needs /dev/fuse");
            return None;
        };
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0", device.as_raw_fd());
        let mut hung =
            Self { _mount: Mounted::new("fuse", target, &options), device: device.into() };

        // The answer to FUSE_INIT: a header, then protocol 7.22 with no feature, and the write size.
        let init = hung.swallow_request();
        let [length, major, minor, max_write] = [40_u32, 7, 22, 4096].map(u32::to_ne_bytes);
        let answer = [&length[..], &[0; 4], &init[8..16], &major, &minor, &[0; 12], &max_write];
        hung.device.write_all(&answer.concat()).unwrap();
        Some(hung)
    }

    /// Waits for a request and takes it, after which not even SIGKILL ends its sender's wait.
    #[track_caller]
    pub fn swallow_request(&mut self) -> Vec<u8> {
        let mut request = vec![0; 1 << 16];
        wait_for("something touches the mount", || self.device.read(&mut request).ok());
        request
    }
}
