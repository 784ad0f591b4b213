//! Ending a task whose lease has run out.
//!
//! The keeper does it, as it does any stop. But a keeper writes files, so it can hang, and it can be
//! stopped or killed. So the task also runs under the init of a pid namespace, which keeps the same
//! deadlines, touches no file, and takes every process with it when it exits. Either is enough.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use linux::process::{Forker, PidNamespace, Title, withdraw_from_host};
use linux::{Alarm, Context, Lease, PidFd, SharedWords};
use model::{Signal, Uptime};
use rustix::event::PollFlags;
use rustix::process::Pid;

use super::INIT_TITLE;
use super::failure::{Refusal, StartError};
use super::task::number_of;
use crate::{Launch, wire};

/// An init is ready within milliseconds, unless the host is in deep trouble.
const INIT_PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Leash {
    lease: Lease,
    kill_signal: Signal,
    kill_timeout: Duration,
    /// Set by whichever of the keeper and the init sends the kill signal. To many programs a second
    /// one means "quit at once".
    is_signalled: SharedWords<1>,
    /// `None` without root, and within the init itself.
    init: Option<Init>,
}

struct Init {
    namespace: PidNamespace,
    /// The init exits when this closes.
    line: OwnedFd,
}

/// What a lease asks for next.
pub(super) enum Due {
    LookAgain(Uptime),
    /// It has run out, and the task must be dead by then.
    Kill(Uptime),
}

impl Leash {
    pub fn open(path: &Path, launch: &Launch) -> Result<Self, StartError> {
        let missing = || Refusal::of_node(&"the node holds no lease for it");
        Ok(Self {
            lease: Lease::open(path)?.ok_or_else(missing)?,
            kill_signal: launch.kill_signal,
            kill_timeout: launch.kill_timeout,
            is_signalled: SharedWords::anonymous().context("share memory for", path)?,
            init: None,
        })
    }

    /// Comes before any process of the task. From here on, those of a program of the host are born
    /// under the init. A container's runtime stays outside, and is told of [`Self::namespace`].
    pub fn fasten(
        &mut self,
        launch: &Launch,
        forker: &Forker,
        title: &Title,
    ) -> Result<(), Refusal> {
        if self.has_run_out() {
            return Err(Refusal::of_node(&"its lease has run out"));
        }
        if linux::is_root() {
            let failed =
                |cause| Refusal::of_node(&format!("cannot start the lease's init: {cause}"));
            self.init = Some(self.start_init(launch, forker, title).map_err(failed)?);
        }
        Ok(())
    }

    pub fn namespace(&self) -> Option<&PidNamespace> {
        self.init.as_ref().map(|init| &init.namespace)
    }

    /// Tells the init which process gets the kill signal. If that fails, the task is still killed.
    pub fn name_main(&self, pid: Pid) {
        if let (Some(init), Ok(Some(main))) = (&self.init, PidFd::open(number_of(pid))) {
            let _ = wire::send(&init.line, &"main", &[main.as_fd()]);
        }
    }

    pub fn due(&self) -> Due {
        let term = self.lease.check();
        match term.has_run_out {
            true => Due::Kill(term.ends_at().min(term.expires_at + self.kill_timeout)),
            false => Due::LookAgain(term.expires_at),
        }
    }

    pub fn has_run_out(&self) -> bool {
        matches!(self.due(), Due::Kill(_))
    }

    /// Returns whether the caller is the one to send the kill signal.
    pub fn take_signal(&self) -> bool {
        self.is_signalled[0].swap(1, SeqCst) == 0
    }

    pub fn is_signalled(&self) -> bool {
        self.is_signalled[0].load(SeqCst) != 0
    }

    fn start_init(&self, launch: &Launch, forker: &Forker, title: &Title) -> io::Result<Init> {
        let (line, theirs) = wire::pair()?;
        let is_container = launch.container.is_some();
        let life = || {
            title.set(INIT_TITLE, &launch.attempt.to_string());
            let alarm = if is_container { withdraw_from_host() } else { Ok(()) };
            let alarm = alarm.and_then(|()| Alarm::new());
            let ready = alarm.as_ref().map(drop).map_err(ToString::to_string);
            if let (Ok(()), Ok(alarm)) = (wire::send(&theirs, &ready, &[]), alarm) {
                let _ = self.enforce(&alarm, &theirs);
            }
        };
        let namespace = PidNamespace::create(forker, theirs.as_fd(), life)?;
        drop(theirs);
        wire::wait(&line, PollFlags::IN, INIT_PATIENCE)?;
        let answer: Option<Result<(), String>> = wire::receive(&line)?.and_then(|it| it.parse());
        answer.unwrap_or_else(|| Err("it exited at once".to_owned())).map_err(io::Error::other)?;
        if !is_container {
            namespace.take_children()?;
        }
        Ok(Init { namespace, line })
    }

    /// The init's whole life. Any return kills the task, so an error fails safe.
    fn enforce(&self, alarm: &Alarm, keeper: &OwnedFd) -> io::Result<()> {
        let mut main = None;
        loop {
            let wake_at = match self.due() {
                Due::LookAgain(at) => at,
                Due::Kill(at) if at <= linux::uptime() => return Ok(()),
                Due::Kill(at) => {
                    main.iter().try_for_each(|main| self.signal(main))?;
                    at
                }
            };
            if alarm.wait(wake_at, Some(keeper.as_fd()))? {
                let Some(mut packet) = wire::receive(keeper)? else { return Ok(()) };
                main = packet.descriptors.pop().map(PidFd::from);
            }
        }
    }

    fn signal(&self, main: &PidFd) -> io::Result<()> {
        let has_exited = wire::wait(main, PollFlags::IN, Duration::ZERO)?;
        if !has_exited && self.take_signal() { main.signal(self.kill_signal) } else { Ok(()) }
    }
}
