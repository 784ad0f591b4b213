//! The stage that stays outside the namespaces, and cleans up however the test ends.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::thread::UnshareFlags;

use crate::cgroup_tree::CgroupTree;
use crate::init::unshare;
use crate::isolation::SCRATCH_VARIABLE;
use crate::stage::{Stage, relay};
use crate::wait::retry;

pub(crate) fn run(call: usize, deadline: Duration) -> Result<i32> {
    let scratch = tempfile::Builder::new().prefix("testkit-").tempdir()?;
    std::fs::set_permissions(&scratch, Permissions::from_mode(0o755))?;
    let cgroups = CgroupTree::named_after(scratch.path())?;
    let outcome =
        cgroups.create().and_then(|()| run_test(call, deadline, scratch.path(), &cgroups));
    retry(|| cgroups.remove())?;
    scratch.close().context("remove the scratch directory")?;
    outcome
}

fn run_test(call: usize, deadline: Duration, scratch: &Path, cgroups: &CgroupTree) -> Result<i32> {
    let mut command = Stage::Init.command(call)?;
    command.env(SCRATCH_VARIABLE, scratch).env("TMPDIR", scratch).stdin(Stdio::null());
    // Namespaces belong to a thread. This one keeps the host's view, to clean up in.
    let launcher = std::thread::spawn(move || {
        unshare(
            UnshareFlags::NEWNS
                | UnshareFlags::NEWNET
                | UnshareFlags::NEWPID
                | UnshareFlags::NEWIPC,
        )?;
        let mut init = command.spawn().context("start init")?;
        let verdict = await_verdict(&mut init, deadline);
        anyhow::Ok((init, verdict))
    });
    let (mut init, verdict) = launcher.join().map_err(|_| anyhow!("the launcher panicked"))??;
    // The death of init kills all in its namespace, but it completes only when they are gone, and a
    // process frozen by cgroup v1 cannot die.
    init.kill()?;
    let status = retry(|| {
        cgroups.thaw();
        init.try_wait()?.context("a process of the test cannot be killed")
    })?;
    verdict.and_then(|()| relay(status))
}

/// Returns once init exits. It fails at the deadline, or when the outer test is gone.
fn await_verdict(init: &mut Child, deadline: Duration) -> Result<()> {
    let exit = pidfd_open(Pid::from_child(init), PidfdFlags::empty())?;
    let lifeline = std::io::stdin();
    let mut events = [PollFd::new(&exit, PollFlags::IN), PollFd::new(&lifeline, PollFlags::IN)];
    let timeout = deadline.try_into()?;
    if rustix::io::retry_on_intr(|| poll(&mut events, Some(&timeout)))? == 0 {
        bail!("the test passed its deadline of {deadline:?}");
    }
    ensure!(events[1].revents().is_empty(), "the outer test is gone");
    Ok(())
}
