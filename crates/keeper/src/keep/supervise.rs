//! The keeper's loop, from the creation of the task's process until nothing of the task is left.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use linux::process::{Namespace, Signals};
use model::{Signal, Uptime};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{WaitOptions, WaitStatus, kill_process, wait};

use super::failure::{StartError, reason_for};
use super::peers::Peers;
use super::recorder::Recorder;
use super::sweep::{self, Sweep};
use super::task::{Task, exit_of};
use crate::crash::{self, Point};
use crate::protocol::Request;
use crate::record::Entry;
use crate::{Ending, Event, Outcome, PROTOCOL_VERSION, Phase, State};

/// How long to rest when the host is out of memory or descriptors, so as not to spin.
const REST: Duration = Duration::from_millis(20);

pub(super) struct Supervisor<'a, 'b> {
    task: Task<'a>,
    recorder: &'a mut Recorder<'b>,
    peers: &'a mut Peers,
    state: State,
    /// Whether the main process has yet to say if it reached its program.
    awaiting_report: bool,
    /// Set when the main process is known to be finished, even if not yet reaped.
    outcome: Option<Outcome>,
    has_children: bool,
    oom_kills_at_stop: u64,
    sweep: Option<Sweep>,
}

/// What woke the loop.
#[derive(Clone, Copy)]
enum Source {
    Report,
    Mounts,
    Log(usize),
    Peer(usize),
    Listener,
    Signals,
}

impl<'a, 'b> Supervisor<'a, 'b> {
    pub fn new(task: Task<'a>, recorder: &'a mut Recorder<'b>, peers: &'a mut Peers) -> Self {
        Self {
            task,
            recorder,
            peers,
            state: State {
                protocol: PROTOCOL_VERSION,
                phase: Phase::Starting,
                stop_deadline: None,
            },
            awaiting_report: true,
            outcome: None,
            has_children: true,
            oom_kills_at_stop: 0,
            sweep: None,
        }
    }

    /// Returns how the task ended, and the deadline of its stop if one was asked for.
    pub fn run(mut self, signals: &Signals) -> (Outcome, Option<Uptime>) {
        let outcome = loop {
            for source in self.wait(signals) {
                match source {
                    Source::Report => self.read_report(),
                    Source::Mounts => self.check_volumes(),
                    Source::Log(index) => self.task.logs.copy(index),
                    Source::Peer(index) => self.serve(index),
                    Source::Listener => self.accept(),
                    Source::Signals => {
                        if signals.take() {
                            self.stop_as_launched();
                        }
                        self.reap();
                    }
                }
            }
            self.peers.drop_closed();
            if let Some(outcome) = self.finish_or_kill() {
                break outcome;
            }
        };
        crash::reach(Point::Emptied);
        self.task.logs.drain();
        crash::reach(Point::LogsDrained);
        (outcome, self.state.stop_deadline)
    }

    fn wait(&self, signals: &Signals) -> Vec<Source> {
        let input =
            |source, descriptor| (source, PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
        let report = self.awaiting_report.then(|| input(Source::Report, self.task.main.as_fd()));
        let mounts = self.task.namespace.as_ref().map(|it| (Source::Mounts, it.changes()));
        let logs = self.task.logs.pipes().map(|(index, pipe)| input(Source::Log(index), pipe));
        let peers = self.peers.watches().enumerate().map(|(index, fd)| (Source::Peer(index), fd));
        let rest = [
            input(Source::Listener, self.peers.listener()),
            input(Source::Signals, signals.as_fd()),
        ];
        let (sources, mut watches): (Vec<_>, Vec<_>) =
            report.into_iter().chain(mounts).chain(logs).chain(peers).chain(rest).unzip();

        let deadline = self.sweep.as_ref().map(Sweep::next_round).or(self.state.stop_deadline);
        let timeout = deadline.and_then(|at| Timespec::try_from(at.since(linux::uptime())).ok());
        if poll(&mut watches, timeout.as_ref()).is_err() {
            std::thread::sleep(REST);
        }
        let woken = sources.into_iter().zip(watches).filter(|(_, fd)| !fd.revents().is_empty());
        woken.map(|(source, _)| source).collect()
    }

    fn accept(&mut self) {
        if self.peers.accept(&Event::State(self.state.clone())).is_err() {
            std::thread::sleep(REST);
        }
    }

    fn read_report(&mut self) {
        if !std::mem::take(&mut self.awaiting_report) {
            return;
        }
        if let Some(error) = self.task.main.failure() {
            return self.conclude(StartError::from(error).into_ending(&self.task.launch.home));
        }
        match self.task.main.take_namespace() {
            Ok(namespace) => self.task.namespace = namespace,
            // Its volumes cannot be watched, so it must not run.
            Err(_) => self.interrupt(),
        }
        self.check_volumes();
        let pid = self.task.main.pid.as_raw_pid().unsigned_abs();
        let _ = self.recorder.token.append(&Entry::Running { pid });
        crash::reach(Point::RunningRecorded);
        self.state.phase = Phase::Running { pid, started_at: self.recorder.started_at };
        self.peers.tell_all(&Event::State(self.state.clone()));
        crash::reach(Point::RunningTold);
    }

    /// With a volume gone from its place, the task's next write there would go to the host's disk.
    fn check_volumes(&mut self) {
        if self.task.namespace.as_ref().is_some_and(Namespace::has_lost_a_bind) {
            self.interrupt();
        }
    }

    /// A stop with no time to shut down, which also cuts short one that has begun.
    fn interrupt(&mut self) {
        if self.outcome.is_some() || self.sweep.is_some() {
            return;
        }
        let now = linux::uptime();
        self.set_deadline(now);
        self.sweep.insert(Sweep::begin(now)).continue_if_due(self.task.launch.cgroup.as_ref(), now);
    }

    fn set_deadline(&mut self, deadline: Uptime) {
        self.state.stop_deadline = Some(deadline);
        self.oom_kills_at_stop = self.task.oom_kills();
        // Whatever fails from here on, the deadline still ends the task.
        let _ = self.recorder.token.append(&Entry::Stopping { deadline });
    }

    fn reap(&mut self) {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.task.main.pid && self.outcome.is_none() => {
                    self.main_exited(status);
                }
                Ok(Some((pid, status))) => self.peers.exec_exited(pid, exit_of(status)),
                Ok(None) => break,
                Err(_) => return self.has_children = false,
            }
        }
        if self.sweep.is_some() {
            // The children of those just reaped are now ours.
            sweep::kill_children();
        }
    }

    fn main_exited(&mut self, status: WaitStatus) {
        crash::reach(Point::Reaped);
        self.read_report();
        let mut exit = exit_of(status);
        exit.oom_killed = !exit.is_success() && self.task.oom_kills() > self.oom_kills_at_stop;
        self.conclude(Ending::Exited(exit));
    }

    /// The first ending stands, and is recorded before anything that may take time.
    fn conclude(&mut self, ending: Ending) {
        let stop_asked = self.state.stop_deadline.is_some();
        self.outcome.get_or_insert_with(|| self.recorder.record(ending, stop_asked));
    }

    /// Returns the outcome once nothing is left, and until then kills what is due to be killed.
    fn finish_or_kill(&mut self) -> Option<Outcome> {
        let cgroup = self.task.launch.cgroup.as_ref();
        let now = linux::uptime();
        if self.outcome.is_some() {
            let emptied = !self.has_children && cgroup.is_none_or(sweep::is_empty);
            // What cannot be killed stays in the cgroup for the agent to see, and need not hold up
            // the outcome. With no cgroup, only this process knows of it.
            let stuck = self.sweep.as_ref().is_some_and(|sweep| sweep.is_stuck(now));
            if emptied || (stuck && cgroup.is_some()) {
                return self.outcome.take();
            }
        }
        if self.outcome.is_some() || self.state.stop_deadline.is_some_and(|at| at <= now) {
            self.sweep.get_or_insert_with(|| Sweep::begin(now)).continue_if_due(cgroup, now);
        }
        if let Some(outcome) = &self.outcome
            && self.sweep.as_ref().is_some_and(|sweep| sweep.is_slow(now))
        {
            self.recorder.save_early(outcome);
        }
        None
    }

    fn serve(&mut self, peer: usize) {
        let Some(packet) = self.peers.receive(peer) else { return };
        let answer = match packet.parse() {
            Some(Request::Signal { signal }) => {
                self.signal(signal).map(|()| Some(Event::Signalled))
            }
            Some(Request::Stop) => Ok(self.stop_as_launched()),
            Some(Request::StopWith { signal, timeout }) => Ok(self.stop(signal, timeout)),
            Some(Request::Exec { program, args }) => {
                self.exec(peer, &program, &args, &packet.descriptors).map(|()| None)
            }
            None => Ok(Some(Event::Unsupported)),
        };
        if let Some(event) = answer.unwrap_or_else(|reason| Some(Event::Refused { reason })) {
            self.peers.tell(peer, &event);
        }
    }

    fn signal(&self, signal: Signal) -> Result<(), String> {
        if self.outcome.is_some() {
            return Err("the task has ended".to_owned());
        }
        // The pid is safe to use: it is our child's, which we have not reaped.
        kill_process(self.task.main.pid, linux::kernel_signal(signal))
            .map_err(|errno| format!("cannot send {signal}: {errno}"))
    }

    fn stop_as_launched(&mut self) -> Option<Event> {
        self.stop(self.task.launch.kill_signal, self.task.launch.kill_timeout)
    }

    /// Returns the answer for the peer that asked, unless all peers have just been told.
    fn stop(&mut self, signal: Signal, timeout: Duration) -> Option<Event> {
        if self.state.stop_deadline.is_some() || self.outcome.is_some() {
            return Some(Event::State(self.state.clone()));
        }
        crash::reach(Point::StopReceived);
        let launch = self.task.launch;
        self.set_deadline(linux::uptime() + timeout);
        crash::reach(Point::StopRecorded);
        let _ = self.signal(signal);
        crash::reach(Point::StopSignalled);
        // A frozen task could not use its time to shut down.
        if let Some(cgroup) = &launch.cgroup {
            let _ = cgroup.thaw();
        }
        self.peers.tell_all(&Event::State(self.state.clone()));
        None
    }

    fn exec(
        &mut self,
        peer: usize,
        program: &str,
        args: &[String],
        descriptors: &[OwnedFd],
    ) -> Result<(), String> {
        if self.awaiting_report || self.outcome.is_some() || self.sweep.is_some() {
            return Err("the task is not running".to_owned());
        }
        let slot = self.peers.exec_of(peer);
        if slot.is_some() {
            return Err("this connection is already running a command".to_owned());
        }
        *slot =
            Some(self.task.exec(program, args, descriptors).map_err(|error| reason_for(&error))?);
        Ok(())
    }
}
