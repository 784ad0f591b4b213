//! Starting a program that is in its cgroup from its first instruction: the parent's side.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::{io, ptr};

use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Gid, Pid, Uid, getpid};

use super::binds::Binds;
use super::child::{Failure, Mounting, Plan, Step};
use super::fork::{Forked, fork};
use super::{Bind, Namespace, SpawnError, View};
use crate::Credentials;
use crate::cgroup::{Cgroup, Entrance};

/// Where a program is looked for if its environment has no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// From `linux/sched.h`. The `libc` crate has it in a type too narrow for it.
const CLONE_INTO_CGROUP: u64 = 1 << 33;

pub struct Command<'a> {
    /// Without a slash, it is looked up in the `PATH` of `env`, as the new user.
    pub program: &'a str,
    /// Paths to try before `program`, once the process has its mounts.
    pub tried_first: &'a [PathBuf],
    pub args: &'a [String],
    pub env: &'a BTreeMap<String, String>,
    pub cwd: &'a Path,
    pub credentials: Option<&'a Credentials>,
    pub oom_score_adj: i16,
    /// The soft limit.
    pub open_files: u64,
    pub cgroup: Option<&'a Cgroup>,
    pub view: View<'a>,
    /// A network namespace to join.
    pub network: Option<BorrowedFd<'a>>,
}

/// None of these may itself be descriptor 0, 1 or 2.
#[derive(Clone, Copy)]
pub enum Stdio<'a> {
    /// Input, output and errors.
    Streams([BorrowedFd<'a>; 3]),
    /// The slave of a pty, which becomes all three and the controlling terminal.
    Terminal(BorrowedFd<'a>),
}

/// A process that is on its way to running its program. The descriptor becomes readable once it has
/// got there, failed or died; until then it may be held up for ever, by a freezer or a dead mount.
#[derive(Debug)]
pub struct Child {
    pub pid: Pid,
    report: OwnedFd,
    program: String,
    cwd: PathBuf,
    binds: Vec<Bind>,
    /// Where its new namespace arrives, if it is to have one.
    namespace: Option<UnixDatagram>,
}

impl Child {
    /// Why it gave up before running its program, if it has. It says so once, and never blocks.
    pub fn failure(&self) -> Option<SpawnError> {
        let Failure { step, errno, bind } = Failure::read(self.report.as_fd())?;
        let (program, cause) = (self.program.clone(), io::Error::from(errno));
        Some(match (step, self.binds.get(usize::from(bind)).cloned()) {
            (Step::NotMounted, Some(bind)) => SpawnError::NotMounted { path: bind.source },
            (Step::Source | Step::Ownership, Some(Bind { source, is_claimed, .. })) => {
                SpawnError::Source { action: step.action(), path: source, is_claimed, cause }
            }
            (Step::Subpath, Some(Bind { source, subpath: Some(subpath), .. })) => {
                subpath.failure(&source, errno)
            }
            (Step::Destination, Some(Bind { destination, .. })) if errno == Errno::LOOP => {
                SpawnError::Misplaced { destination, why: "a symlink is in the way" }
            }
            (Step::Destination, Some(bind)) => {
                SpawnError::Destination { path: bind.destination, cause }
            }
            (Step::Network, _) => SpawnError::Network(cause),
            (Step::Directory, _) => SpawnError::Directory { path: self.cwd.clone(), cause },
            (Step::Search, _) => SpawnError::NotFound { program },
            (Step::Exec, _) => SpawnError::Exec { program, cause },
            _ => SpawnError::Setup { action: step.action(), cause },
        })
    }

    /// The namespace that it made for [`View::New`], unless it was killed first. Ask once, when the
    /// descriptor is readable.
    pub fn take_namespace(&mut self) -> io::Result<Option<Namespace>> {
        match self.namespace.take().map(|socket| Namespace::receive(socket.as_fd())) {
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            received => received.transpose(),
        }
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.report.as_fd()
    }
}

/// Starts a program without waiting for it; the caller reaps it. It leads a new session, has default
/// signal handling, and gets SIGKILL when the calling *thread* ends.
pub fn spawn(command: &Command<'_>, stdio: Stdio<'_>) -> Result<Child, SpawnError> {
    let setup = |action| move |cause| SpawnError::Setup { action, cause };
    let words = std::iter::once(command.program).chain(command.args.iter().map(String::as_str));
    let arguments = words.map(|word| c_string(word.as_bytes(), "the command"));
    let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
    let environment = command.env.iter().map(variable).collect::<Result<Vec<_>, _>>()?;
    let entrance = command.cgroup.map(Cgroup::entrance).transpose().map_err(SpawnError::Cgroup)?;
    let (report, report_writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)
        .map_err(io::Error::from)
        .map_err(setup("make a pipe"))?;
    let mounts = match command.view {
        View::New(mounts) => Some(mounts),
        View::Inherited | View::Joined(_) | View::Arranged(..) => None,
    };
    let sockets = mounts.filter(|_| crate::is_root()).map(|_| UnixDatagram::pair());
    let (namespace, sender) = sockets.transpose().map_err(setup("make a socket"))?.unzip();
    let plan = Plan {
        candidates: candidates(command)?,
        searching: !command.program.contains('/') || !command.tried_first.is_empty(),
        argv: pointers(&arguments),
        envp: pointers(&environment),
        cwd: c_string(command.cwd.as_os_str().as_bytes(), "the working directory")?,
        credentials: command.credentials.map(ids).transpose().map_err(setup("change user"))?,
        oom_score_adj: command.oom_score_adj.to_string(),
        open_files: command.open_files,
        entrance: entrance.as_ref(),
        stdio,
        network: command.network,
        mounting: match (command.view, &sender) {
            (View::Inherited, _) => Mounting::Nothing,
            (View::New(mounts), Some(to)) => Mounting::Unshare(Binds::prepare(mounts)?, to.as_fd()),
            (View::New(mounts), None) => Mounting::Link(Binds::prepare(mounts)?),
            (View::Joined(namespace), _) => Mounting::Join(namespace),
            (View::Arranged(_, arrange), _) => Mounting::Arrange(arrange),
        },
        parent: getpid(),
        report: report_writer.as_fd(),
    };
    let pid = start(&plan, entrance.as_ref()).map_err(setup("create a process"))?;
    Ok(Child {
        pid,
        report,
        program: command.program.to_owned(),
        cwd: command.cwd.to_owned(),
        binds: mounts.map(|mounts| mounts.binds.clone()).unwrap_or_default(),
        namespace,
    })
}

/// `struct clone_args`, as of Linux 5.7.
#[repr(C, align(8))]
#[derive(Default)]
struct CloneArgs {
    flags: u64,
    pidfd_and_tids: [u64; 3],
    exit_signal: u64,
    stack_tls_and_set_tid: [u64; 5],
    cgroup: u64,
}

fn start(plan: &Plan<'_>, entrance: Option<&Entrance>) -> io::Result<Pid> {
    let finish = |forked: Forked, in_unified: bool| match forked {
        Forked::Child => plan.run(in_unified),
        Forked::Parent(pid) => pid,
    };
    if let Some(unified) = entrance.and_then(|entrance| entrance.unified.as_ref()) {
        let arguments = CloneArgs {
            flags: CLONE_INTO_CGROUP,
            exit_signal: libc::SIGCHLD as u64,
            cgroup: unified.as_raw_fd() as u64,
            ..CloneArgs::default()
        };
        // SAFETY: with no stack and no CLONE_VM this is a fork, as below. The plan does not rely on
        // the C library's idea of the thread's id, which stays the parent's.
        let result = unsafe {
            libc::syscall(libc::SYS_clone3, &raw const arguments, size_of::<CloneArgs>())
        };
        let too_old = |error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::E2BIG | libc::EINVAL))
        };
        match Forked::from_result(result) {
            Err(error) if too_old(&error) => {}
            forked => return Ok(finish(forked?, true)),
        }
    }
    // SAFETY: the child only runs the plan. That is async-signal-safe but for `View::Arranged`, whose
    // `Forker` proves that there is one thread.
    Ok(finish(unsafe { fork() }?, false))
}

/// The paths to try, in order.
fn candidates(command: &Command<'_>) -> Result<Vec<CString>, SpawnError> {
    let mut paths = command.tried_first.to_vec();
    if command.program.contains('/') {
        paths.push(command.program.into());
    } else {
        let search_path = command.env.get("PATH").map_or(DEFAULT_PATH, String::as_str);
        paths.extend(search_path.split(':').map(|it| Path::new(it).join(command.program)));
    }
    paths.iter().map(|path| c_string(path.as_os_str().as_bytes(), "the command")).collect()
}

fn variable((name, value): (&String, &String)) -> Result<CString, SpawnError> {
    if name.is_empty() || name.contains('=') {
        return Err(SpawnError::VariableName { name: name.clone() });
    }
    // The value may be a secret, so the error has only the name.
    CString::new(format!("{name}={value}"))
        .map_err(|_| SpawnError::Nul { place: format!("the variable {name:?}") })
}

pub(super) fn c_string(bytes: &[u8], place: &str) -> Result<CString, SpawnError> {
    CString::new(bytes).map_err(|_| SpawnError::Nul { place: place.to_owned() })
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

fn ids(credentials: &Credentials) -> io::Result<(Uid, Gid, Vec<Gid>)> {
    let Credentials { uid, gid, groups } = credentials;
    // The kernel reads the largest id as "no change", which would leave the program as root.
    if [uid, gid].into_iter().chain(groups).any(|id| *id == u32::MAX) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let groups = groups.iter().copied().map(Gid::from_raw).collect();
    Ok((Uid::from_raw(*uid), Gid::from_raw(*gid), groups))
}
