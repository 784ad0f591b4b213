//! From the runtime's `create` to the first instruction of the container's program.
//!
//! `create` leaves the first process waiting at a FIFO in the runtime's state, as runc and crun both
//! do. The keeper confines and watches it there, and then opens the FIFO itself, which is all that a
//! second run of the runtime would do.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use linux::cgroup::{DeviceRule, Need, Room};
use linux::process::Stdio;
use linux::{Context, MountWatch};
use model::Uptime;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, waitid, waitpid};

use super::bundle::{Bundle, SPECIFICATION};
use super::runtime::{Run, Runtime};
use super::{Contained, RUNTIME_NEED, specification, stage};
use crate::Container;
use crate::crash::{self, Point};
use crate::keep::failure::{Refusal, StartError};
use crate::keep::leash::Leash;
use crate::keep::logs::LogStreams;
use crate::keep::task::{Setting, exit_of, number_of};

const FIFO: &str = "exec.fifo";

/// What the waiting process may yet take before it becomes the program.
const LAST_STEPS: Need = Need { memory_bytes: 1 << 20, pids: 2 };

/// No event tells of an `exec`, so it is looked for, less often as time passes.
const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(in crate::keep) struct Starting {
    runtime: Runtime,
    run: Run,
    room: Room,
    devices: Option<Vec<DeviceRule>>,
    destinations: BTreeSet<PathBuf>,
    released: Option<Released>,
}

struct Released {
    pid: Pid,
    at: Uptime,
    mounts: MountWatch,
    /// Open for both reading and writing, since each runtime waits at a different end.
    _fifo: File,
}

pub(in crate::keep) enum Progress {
    Waiting(Box<Starting>),
    Running(Pid, Contained),
}

impl Starting {
    pub fn begin(
        setting: &Setting<'_>,
        mut container: Container,
        stdio: Stdio<'_>,
    ) -> Result<Box<Self>, StartError> {
        let bundle = Bundle::new(&setting.launch.attempt)?;
        specification::complete(&mut container, &bundle);
        if let Some(namespace) = setting.leash.and_then(Leash::namespace) {
            specification::join_pid_namespace(&mut container, &namespace.path());
        }
        bundle.write(SPECIFICATION, container.specification.to_string())?;
        container.files.iter().try_for_each(|(name, text)| bundle.add_file(name, text))?;
        let mut room = Room::default();
        room.make(setting.cgroup()?, RUNTIME_NEED)?;
        let runtime = Runtime::of(&container);
        // A new namespace has no copy of the vault's pin.
        let secrets = container.secrets.as_ref().map(|it| it.compartment.copy()).transpose()?;
        let set_stage =
            |bundle: &Bundle| stage::set_for_start(&container, secrets.as_ref(), bundle);
        let run = runtime.spawn(setting, bundle, set_stage, &["create"], stdio)?;
        let destinations = specification::destinations(&container);
        let devices = container.devices;
        Ok(Box::new(Self { runtime, run, room, devices, destinations, released: None }))
    }

    /// When to [`Self::advance`] if no child has exited by then.
    pub fn next_look(&self, now: Uptime) -> Option<Uptime> {
        let waited = now.since(self.released.as_ref()?.at);
        Some(now + (waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }

    /// It reaps the runtime, so until it is done the keeper must reap nothing.
    pub fn advance(
        mut self: Box<Self>,
        setting: &Setting<'_>,
        logs: &mut LogStreams,
    ) -> Result<Progress, StartError> {
        let released = match self.released.take() {
            Some(released) => released,
            None => match self.created(setting, logs)? {
                Some(pid) => self.release(setting, pid)?,
                None => return Ok(Progress::Waiting(self)),
            },
        };
        // In this order: what is read of a process after its end is final.
        let has_ended = has_ended(released.pid)?;
        if linux::has_executed(number_of(released.pid))? == Some(true) {
            let Self { runtime, run, room, .. } = *self;
            linux::files::remove_file(&run.bundle.state().join(FIFO))?;
            let contained =
                Contained { runtime, bundle: run.bundle, room, mounts: released.mounts };
            return Ok(Progress::Running(released.pid, contained));
        }
        if has_ended {
            return Err(last_words(logs, setting).into());
        }
        self.released = Some(released);
        Ok(Progress::Waiting(self))
    }

    /// The container's first process, once the runtime has left it to the keeper.
    fn created(
        &self,
        setting: &Setting<'_>,
        logs: &mut LogStreams,
    ) -> Result<Option<Pid>, StartError> {
        let reaped = waitpid(Some(self.run.child.pid), WaitOptions::NOHANG);
        let Some((_, status)) = reaped.context("wait for", "the runtime")? else { return Ok(None) };
        let (exit, home) = (exit_of(status), &setting.launch.home);
        Ok(Some(self.runtime.result(&self.run, exit, home, || logs.take_last_error())?))
    }

    fn release(&mut self, setting: &Setting<'_>, pid: Pid) -> Result<Released, StartError> {
        crash::reach(Point::ContainerCreated);
        if let Some(leash) = setting.leash {
            leash.name_main(pid);
        }
        if let Some(rules) = &self.devices {
            setting.cgroup()?.restrict_devices(rules).map_err(|error| Refusal::of_node(&error))?;
        }
        self.room.give_back_unused(LAST_STEPS);
        let mounts = MountWatch::new(number_of(pid), &self.destinations);
        let mounts = mounts.map_err(|error| Refusal::of_node(&error))?;
        let fifo = File::options().read(true).write(true).open(self.run.bundle.state().join(FIFO));
        let mut fifo = fifo.context("open the runtime's", FIFO)?;
        fifo.write_all(&[0]).context("write to the runtime's", FIFO)?;
        crash::reach(Point::ContainerReleased);
        Ok(Released { pid, at: linux::uptime(), mounts, _fifo: fifo })
    }
}

/// It also fails for a process that is not the keeper's child, whose pid is not safe to use.
fn has_ended(pid: Pid) -> linux::Result<bool> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    Ok(waitid(WaitId::Pid(pid), peek).context("wait for", "the container")?.is_some())
}

/// By now the runtime's log is closed, so a failed `exec` is reported on the task's own stream.
fn last_words(logs: &mut LogStreams, setting: &Setting<'_>) -> Refusal {
    let message = match logs.take_last_error() {
        Some(line) => format!("cannot run the container's program: {line}"),
        None => "the container ended before it could run its program".to_owned(),
    };
    Refusal::from_message(message, &setting.launch.home)
}
