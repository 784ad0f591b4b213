//! What a new process does between its fork and its `exec`. Only bare system calls are safe here:
//! no allocation, no lock and no panic.

use std::convert::Infallible;
use std::ffi::{CString, c_char};
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use rustix::fs::{Mode, OFlags, open, openat};
use rustix::io::{Errno, read, write};
use rustix::process::{self, Gid, Pid, Resource, Rlimit, Uid};
use rustix::stdio;
use rustix::thread::{self, UnshareFlags};

use super::binds::Binds;
use super::fork::{die_with_parent, exit_at_once, unshare};
use super::pid_namespace::may_be_child_of;
use super::{Namespace, Stdio};
use crate::cgroup::Entrance;
use crate::error::last_errno;

/// What shells exit with when they cannot run a command.
const CANNOT_RUN: i32 = 127;

/// The kernel's number of signals, on every architecture but MIPS.
const SIGNALS: usize = 64;

/// All that the child needs, made ready by its parent.
pub(super) struct Plan<'a> {
    pub candidates: Vec<CString>,
    /// Whether the candidates are guesses, as those from `PATH` are.
    pub searching: bool,
    pub argv: Vec<*const c_char>,
    pub envp: Vec<*const c_char>,
    pub cwd: CString,
    pub credentials: Option<(Uid, Gid, Vec<Gid>)>,
    pub oom_score_adj: String,
    pub open_files: u64,
    pub entrance: Option<&'a Entrance>,
    pub stdio: Stdio<'a>,
    pub network: Option<BorrowedFd<'a>>,
    pub mounting: Mounting<'a>,
    pub parent: Pid,
    pub report: BorrowedFd<'a>,
}

pub(super) enum Mounting<'a> {
    Nothing,
    /// With the socket that the namespace is sent back through.
    Unshare(Binds<'a>, BorrowedFd<'a>),
    Link(Binds<'a>),
    Join(&'a Namespace),
    Arrange(&'a dyn Fn() -> Result<(), Errno>),
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Cgroup,
    Session,
    Network,
    Namespace,
    Resolver,
    NotMounted,
    Source,
    Subpath,
    Destination,
    Ownership,
    Limits,
    User,
    Directory,
    Search,
    Exec,
}

impl Step {
    const ALL: [Self; 15] = {
        use Step::*;
        [
            Cgroup,
            Session,
            Network,
            Namespace,
            Resolver,
            NotMounted,
            Source,
            Subpath,
            Destination,
            Ownership,
            Limits,
            User,
            Directory,
            Search,
            Exec,
        ]
    };

    pub const fn action(self) -> &'static str {
        match self {
            Self::Cgroup => "enter the cgroup",
            Self::Session => "set up the session and its standard streams",
            Self::Network => "join the network",
            Self::Namespace => "set up the mount namespace",
            Self::Resolver => "mount on /etc/resolv.conf",
            Self::NotMounted | Self::Source | Self::Subpath => "use",
            Self::Destination => "mount a volume",
            Self::Ownership => "give the task's user",
            Self::Limits => "set oom_score_adj and the limit on open files",
            Self::User => "change user",
            Self::Directory => "change directory",
            Self::Search | Self::Exec => "run the program",
        }
    }
}

pub(super) struct Failure {
    pub step: Step,
    pub errno: Errno,
    /// Which bind, for a step that is about one.
    pub bind: u8,
}

impl Failure {
    pub const fn new(step: Step, errno: Errno) -> Self {
        Self { step, errno, bind: 0 }
    }

    fn write(&self, report: BorrowedFd<'_>) {
        let [low, high, ..] = self.errno.raw_os_error().to_le_bytes();
        let _ = write(report, &[self.step as u8, low, high, self.bind]);
    }

    pub fn read(report: BorrowedFd<'_>) -> Option<Self> {
        let mut bytes = [0; 4];
        read(report, &mut bytes).ok().filter(|count| *count == 4)?;
        let [step, low, high, bind] = bytes;
        let errno = Errno::from_raw_os_error(u16::from_le_bytes([low, high]).into());
        Some(Self { step: *Step::ALL.get(usize::from(step))?, errno, bind })
    }
}

impl Plan<'_> {
    /// `in_unified` says that the process was born in its v2 cgroup.
    pub fn run(&self, in_unified: bool) -> ! {
        let Err(failure) = self.become_program(in_unified);
        failure.write(self.report);
        exit_at_once(CANNOT_RUN)
    }

    fn become_program(&self, in_unified: bool) -> Result<Infallible, Failure> {
        let during = |step| move |errno| Failure::new(step, errno);
        self.die_with_parent().map_err(during(Step::Session))?;
        self.enter_cgroup(in_unified).map_err(during(Step::Cgroup))?;
        self.start_session().map_err(during(Step::Session))?;
        self.join_network().map_err(during(Step::Network))?;
        self.arrange_mounts()?;
        self.set_limits().map_err(during(Step::Limits))?;
        self.change_user().map_err(during(Step::User))?;
        process::chdir(self.cwd.as_c_str()).map_err(during(Step::Directory))?;
        reset_signals();
        Err(self.exec())
    }

    fn die_with_parent(&self) -> Result<(), Errno> {
        die_with_parent()?;
        if may_be_child_of(self.parent) { Ok(()) } else { Err(Errno::SRCH) }
    }

    fn enter_cgroup(&self, in_unified: bool) -> Result<(), Errno> {
        let Some(Entrance { unified, legacy }) = self.entrance else { return Ok(()) };
        if let Some(directory) = unified.as_ref().filter(|_| !in_unified) {
            write(openat(directory, c"cgroup.procs", FOR_WRITING, Mode::empty())?, b"0")?;
        }
        legacy.iter().try_for_each(|tasks| write(tasks, b"0").map(drop))
    }

    fn start_session(&self) -> Result<(), Errno> {
        process::setsid()?;
        let [input, output, errors] = match self.stdio {
            Stdio::Streams(streams) => streams,
            Stdio::Terminal(terminal) => {
                process::ioctl_tiocsctty(terminal)?;
                [terminal; 3]
            }
        };
        stdio::dup2_stdin(input)?;
        stdio::dup2_stdout(output)?;
        stdio::dup2_stderr(errors)
    }

    fn join_network(&self) -> Result<(), Errno> {
        let kind = Some(thread::LinkNameSpaceType::Network);
        self.network.map_or(Ok(()), |network| thread::move_into_link_name_space(network, kind))
    }

    fn arrange_mounts(&self) -> Result<(), Failure> {
        let failed = |errno| Failure::new(Step::Namespace, errno);
        let owner = self.credentials.as_ref().map(|(uid, gid, _)| (*uid, *gid));
        match &self.mounting {
            Mounting::Nothing => Ok(()),
            Mounting::Unshare(binds, parent) => binds.mount(owner, *parent),
            Mounting::Link(binds) => binds.link(),
            Mounting::Join(it) => it.join().map_err(failed),
            Mounting::Arrange(arrange) => {
                // A panic must not unwind into the parent's code.
                let arrange =
                    || catch_unwind(AssertUnwindSafe(arrange)).unwrap_or(Err(Errno::FAULT));
                unshare(UnshareFlags::NEWNS).and_then(|()| arrange()).map_err(failed)
            }
        }
    }

    fn set_limits(&self) -> Result<(), Errno> {
        let file = open(c"/proc/self/oom_score_adj", FOR_WRITING, Mode::empty())?;
        match write(file, self.oom_score_adj.as_bytes()) {
            // A container may hold us above the default, which the task did not ask for anyway.
            Err(Errno::ACCESS) if self.oom_score_adj == "0" => {}
            result => drop(result?),
        }
        let maximum = process::getrlimit(Resource::Nofile).maximum;
        let current = Some(self.open_files.min(maximum.unwrap_or(u64::MAX)));
        process::setrlimit(Resource::Nofile, Rlimit { current, maximum })
    }

    fn change_user(&self) -> Result<(), Errno> {
        let Some((uid, gid, groups)) = &self.credentials else { return Ok(()) };
        match thread::set_thread_groups(groups) {
            // Without root, a user may still ask to be itself.
            Err(Errno::PERM) if *uid == process::geteuid() && !uid.is_root() => {}
            result => result?,
        }
        thread::set_thread_res_gid(*gid, *gid, *gid)?;
        thread::set_thread_res_uid(*uid, *uid, *uid)?;
        // A change of user clears the request.
        self.die_with_parent()
    }

    fn exec(&self) -> Failure {
        let mut failure = Failure::new(Step::Search, Errno::NOENT);
        for path in &self.candidates {
            // SAFETY: both arrays end in a null, and point at strings that the parent's frame holds.
            unsafe { libc::execve(path.as_ptr(), self.argv.as_ptr(), self.envp.as_ptr()) };
            let errno = last_errno();
            match errno {
                Errno::NOENT | Errno::NOTDIR if self.searching => {}
                // As in a shell, a later directory may yet have one that we can run.
                Errno::ACCESS => failure = Failure::new(Step::Exec, errno),
                _ => return Failure::new(Step::Exec, errno),
            }
        }
        failure
    }
}

const FOR_WRITING: OFlags = OFlags::WRONLY.union(OFlags::CLOEXEC);

/// Ignored and blocked signals would outlast the `exec`. This goes round the C library, which
/// refuses to touch the two that it keeps for itself, yet leaves them ignored after `posix_spawn`.
fn reset_signals() {
    // All zeros is the default action with no flags, in any layout, and also the empty set.
    let zeros = [0u64; 4];
    let (zeros, none, set_size) = (zeros.as_ptr(), ptr::null_mut::<u64>(), SIGNALS / 8);
    for signal in 1..=SIGNALS {
        // SAFETY: the kernel reads at most the four words of `zeros`, and writes nothing.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, zeros, none, set_size) };
    }
    // SAFETY: the kernel reads one word of `zeros`, and writes nothing.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, zeros, none, set_size) };
}
