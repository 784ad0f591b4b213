use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use linux::apart;
use testkit::{isolated, program, scratch, wait_until};

const ADDRESS: &str = "127.0.0.1:4646";

/// Makes the test binary play an agent, in the directory that this names.
const AGENT_HOME: &str = "APART_AGENT_HOME";

struct Frozen(PathBuf);

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = Command::new("fsfreeze").arg("-u").arg(&self.0).status();
    }
}

fn take_lock_and_port(home: &Path) -> io::Result<(File, TcpListener)> {
    let lock = File::create(home.join("lock"))?;
    lock.try_lock()?;
    Ok((lock, TcpListener::bind(ADDRESS)?))
}

fn has_stuck_thread(pid: u32) -> bool {
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().any(|thread| {
        let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        read("stat").contains("(apart) D") && read("syscall").starts_with(&mkdirat())
    })
}

fn mkdirat() -> String {
    format!("{} ", libc::SYS_mkdirat)
}

#[test]
fn a_thread_stuck_in_a_frozen_file_system_keeps_no_lock_or_port_of_a_killed_process() {
    if let Some(home) = env::var_os(AGENT_HOME).map(PathBuf::from) {
        let _held = take_lock_and_port(&home).unwrap();
        let (here, path) = (rustix::fs::CWD, home.join("disk/new"));
        let mkdir = move || rustix::fs::mkdirat(here, &path, 0o700.into()).map_err(io::Error::from);
        return apart(mkdir).unwrap();
    }
    if ["mkfs.ext4", "mount", "fsfreeze"].into_iter().any(|name| program(name).is_none()) {
        return;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    isolated(|| {
        let frozen = Frozen(scratch().join("disk"));
        let script = "mkdir disk && mkfs.ext4 -q image 4M && mount -o loop image disk \
                      && fsfreeze -f disk";
        let made = Command::new("sh").args(["-c", script]).current_dir(scratch()).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        let mut agent = Command::new(env::current_exe().unwrap());
        agent.args(["--exact", &test]).env(AGENT_HOME, scratch()).stdout(Stdio::null());
        let mut agent = agent.spawn().unwrap();
        wait_until("its thread is stuck", || has_stuck_thread(agent.id()));
        assert!(take_lock_and_port(&scratch()).is_err());

        agent.kill().unwrap();
        wait_until("a successor can start", || take_lock_and_port(&scratch()).is_ok());
        assert!(has_stuck_thread(agent.id()));
        drop(frozen);
        agent.wait().unwrap();
    });
}

#[test]
fn the_work_has_only_null_streams_and_the_caller_keeps_its_own_descriptors() {
    let own = File::open("/proc/self/stat").unwrap();
    let open = apart(|| {
        let link = |number| fs::read_link(format!("/proc/thread-self/fd/{number}")).ok();
        io::Result::Ok((0..1024).filter_map(link).collect::<Vec<_>>())
    });
    assert_eq!(open.unwrap(), [Path::new("/dev/null"); 3]);
    assert!(!io::read_to_string(own).unwrap().is_empty());
}

#[test]
#[should_panic = "a descriptor was left open"]
fn a_descriptor_cannot_be_returned() {
    let _ = apart(|| File::open("/dev/null"));
}
